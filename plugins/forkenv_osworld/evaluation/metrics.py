"""OSWorld's rule metrics, under its names. Each takes what the getters fetched, and scores it."""

from __future__ import annotations

import ast
import csv
import difflib
import functools
import json
import operator
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Rules = dict[str, Any]
Metric = Callable[..., float]
METRICS: dict[str, Metric] = {}
RULE_KEYS = {
    "check_csv": ("expect", "unexpect"),
    "check_include_exclude": ("include", "exclude"),
    "check_json": ("expect", "unexpect"),
    "check_json_settings": ("expected",),
    "check_list": ("expect", "unexpect"),
    "compare_config": ("expected",),
    "file_contains": ("expected",),
    "match_in_list": ("expected",),
}
"""For each metric that takes empty rules without an error, the keys that say what to check."""
_ABSENT = object()


def _metric(function: Metric) -> Metric:
    METRICS[function.__name__] = function
    return function


def _file_metric(function: Metric) -> Metric:
    """A metric of a file's text. A file that is missing scores 0."""

    @functools.wraps(function)
    def score(path: str | None, *others: Any, **options: Any) -> float:
        return function(_text(path), *others, **options) if path else 0.0

    return _metric(score)


def _text(path: str) -> str:
    return Path(path).read_text(encoding="utf-8", errors="replace")


@_metric
def exact_match(result: Any, rules: Rules) -> float:
    return bool(result == rules["expected"])


@_metric
def compare_answer(result: Any, rules: Rules) -> float:
    return bool(result) and exact_match(result, rules)


@_metric
def match_in_list(result: Any, rules: Rules) -> float:
    return result in rules["expected"]


@_metric
def is_in_list(result: Any, rules: Rules) -> float:
    return result is not None and rules["expected"] in result


@_metric
def check_include_exclude(result: str | None, rules: Rules) -> float:
    return result is not None and _fits(
        lambda part: part in result, rules.get("include", ()), rules.get("exclude", ())
    )


@_metric
def literal_match(
    result: Any, expected: Any, type: str = "str", ignore_case: bool = False
) -> float:
    if type not in ("str", "list"):
        raise ValueError(f'the type of literal_match is "str" or "list", not {type!r}')
    sides = [[result], [expected]] if type == "str" else [result, expected]
    if not all(isinstance(side, list | tuple) for side in sides):
        return False
    ours, theirs = ([str(v).lower() if ignore_case else str(v) for v in side] for side in sides)
    return ours == theirs


@_metric
def check_gnome_favorite_apps(listing: str, rules: Rules) -> float:
    try:
        return sorted(ast.literal_eval(listing.strip())) == sorted(rules["expected"])
    except (SyntaxError, ValueError):  # An empty list is printed as "@as []".
        return False


@_metric
def check_text_enlarged(factor: str) -> float:
    return float(factor) > 1


@_metric
def is_utc_0(timedatectl: str) -> float:
    return timedatectl.split("\n")[3].endswith("+0000)")


@_file_metric
def file_contains(text: str, rules: Rules) -> float:
    return all(part in text for part in rules["expected"])


@_file_metric
def compare_config(text: str, rules: Rules, containment_ok: bool = True) -> float:
    """The file may hold more than is expected: other keys if both are JSON, else other text."""
    expected = rules.get("expected")
    if not expected:
        return False
    found, wanted = _json(text), _json(expected)
    if found is _ABSENT or wanted is _ABSENT:
        return expected.strip() in text if containment_ok else bool(text == expected)
    return _contains(found, wanted) if containment_ok else bool(found == wanted)


def _contains(found: Any, wanted: Any) -> bool:
    if not (isinstance(found, dict) and isinstance(wanted, dict)):
        return bool(found == wanted)
    return all(key in found and _contains(found[key], value) for key, value in wanted.items())


@_file_metric
def compare_text_file(
    text: str, expected: str, ignore_blanks: bool = False, ignore_case: bool = False
) -> float:
    def plain(text: str) -> str:
        text = " ".join(text.split()) if ignore_blanks else text
        return text.lower() if ignore_case else text

    return plain(text) == plain(_text(expected))


@_file_metric
def diff_text_file(text: str, expected: str) -> float:
    return difflib.SequenceMatcher(None, text.splitlines(), _text(expected).splitlines()).ratio()


@_file_metric
def check_list(text: str, rules: Rules) -> float:
    lines = re.findall(r".*\n|.+", text)
    return _expected(lambda pattern: any(re.search(pattern, line) for line in lines), rules)


@_file_metric
def check_csv(text: str, rules: Rules) -> float:
    rows = list(csv.DictReader(text.splitlines(keepends=True)))
    return _expected(lambda cells: any(_has(row, cells) for row in rows), rules)


@_file_metric
def check_json_settings(text: str, rules: Rules) -> float:
    settings = _json(text)
    return isinstance(settings, dict) and _has(settings, rules["expected"])


@_file_metric
def check_json(text: str, rules: Rules) -> float:
    document = _json(text)

    def at(rule: Rules) -> Any:
        try:
            return functools.reduce(operator.getitem, rule["key"], document)
        except (LookupError, TypeError):
            return _ABSENT

    if document is _ABSENT or any(at(rule) is _ABSENT for rule in rules.get("expect", ())):
        return False

    def holds(rule: Rules) -> bool:
        value = at(rule)
        return _obeys(None if value is _ABSENT else value, rule)

    try:
        return _expected(holds, rules)
    except TypeError:  # The value is not of the kind that a rule compares.
        return False


def _obeys(value: Any, rule: Rules) -> bool:
    method, reference = rule["method"], rule["ref"]
    name, *flags = method.split(":" if ":" in method else ".")  # "approx:0.5", or "re.I.M"
    if name == "re":
        return bool(re.search(reference, value, sum({re.RegexFlag[flag] for flag in flags})))
    if name in ("eq", "ne", "lt", "le", "gt", "ge"):
        return bool(getattr(operator, name)(value, reference))
    if name == "range":
        low, high = (operator.le if end == "e" else operator.lt for end in flags[0])
        return bool(low(reference[0], value) and high(value, reference[1]))
    if name == "approx":
        try:
            return bool(abs(float(value) - reference) <= float(flags[0]))
        except (TypeError, ValueError):
            return False
    if name in ("str_list_eq", "str_set_eq"):
        items = str.strip(value, "\"'").split(",")
        return items == reference if name == "str_list_eq" else set(items) == set(reference)
    raise ValueError(f'unknown method "{method}" in a rule')


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return _ABSENT


def _has(table: dict[str, Any], entries: dict[str, Any]) -> bool:
    return all(table.get(key, _ABSENT) == value for key, value in entries.items())


def _expected(holds: Callable[[Any], bool], rules: Rules) -> bool:
    return _fits(holds, rules.get("expect", ()), rules.get("unexpect", ()))


def _fits(holds: Callable[[Any], bool], wanted: Iterable[Any], unwanted: Iterable[Any]) -> bool:
    return all(map(holds, wanted)) and not any(map(holds, unwanted))
