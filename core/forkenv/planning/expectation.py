"""Holding the value that a verifier read against what its table expects."""

from __future__ import annotations

import datetime
import functools
import itertools
import json
import math
import operator
import re
import sys
from collections.abc import Callable, Collection
from typing import Annotated, Any

import attrs

from forkenv.contract.equality import same
from forkenv.contract.values import Verdict
from forkenv.contract.verifier import Absent, Uncompared
from forkenv.planning.answers import says
from forkenv.plumbing import patterns
from forkenv.plumbing.codec import Codec, is_numpy
from forkenv.plumbing.errors import InputError, VerifierError, brief
from forkenv.plumbing.secrets import hide
from forkenv.plumbing.structuring import Regex

_CONTEXT = 40
_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")


def _check_sayable(expected: Any) -> None:
    try:
        if expected is not None:
            says("", expected)
    except InputError as error:
        raise ValueError(str(error)) from None


@attrs.frozen
class Expectation:
    """The keys that every `[[task.verify]]` may have. All that are given must hold."""

    name: str | None = None
    actor: str | None = None
    equals: Any = None
    contains: Any = None
    says: Annotated[Any, _check_sayable] = None
    matches: Regex | None = None
    at_least: float | None = None
    at_most: float | None = None

    @property
    def compares(self) -> bool:
        return bool(self._wanted())

    def judge(
        self, value: Any, uncompared: Uncompared, codec: Codec, question: str = ""
    ) -> Verdict:
        if isinstance(value, Absent):
            return Verdict(False, detail=value.why)
        if isinstance(value, Verdict):
            if not self.compares:
                return value
            value = value.score
        if not self.compares and uncompared == "verdict":
            return _as_verdict(value)
        if not self.compares and uncompared == "explicit":
            if not isinstance(value, bool):
                raise VerifierError(
                    f"a verifier without a comparison gave {brief(value)}. Let it return a Verdict"
                    " or a bool, or give its table a comparison, such as equals or at_least."
                )
            return Verdict(value)
        tests = _TESTS | {"says": functools.partial(_says, question=question)}
        for test, wanted in self._wanted().items():
            if not tests[test](_as_toml(value), wanted):
                both = codec.hide(wanted), codec.hide(value)
                expected, found = _where_they_part(*both) if test == "equals" else map(brief, both)
                return Verdict(False, detail=f"expected {test} {expected}, found {found}")
        return Verdict(True, detail=f"found {brief(codec.hide(value))}")

    def _wanted(self) -> dict[str, Any]:
        return {test: getattr(self, test) for test in _TESTS if getattr(self, test) is not None}


def _where_they_part(*both: Any) -> list[str]:
    """Long values that begin alike are given from shortly before their first difference."""
    are_texts = all(isinstance(one, str) for one in both)
    texts = [hide(one) if are_texts else brief(one, sys.maxsize) for one in both]
    alike = sum(itertools.takewhile(bool, map(operator.eq, *texts)))
    if alike <= 2 * _CONTEXT:
        return list(map(brief, both))
    rests = [text[alike - _CONTEXT :] for text in texts]
    if are_texts:
        return [f"...{brief(rest)}" for rest in rests]
    return [f"...{rest[: 3 * _CONTEXT]}{'...' * (len(rest) > 3 * _CONTEXT)}" for rest in rests]


def _as_verdict(value: Any) -> Verdict:
    value = _as_toml(value)
    if isinstance(value, bool):
        return Verdict(value)
    if isinstance(value, int | float) and 0 <= value <= 1:
        return Verdict(value == 1, value)
    raise VerifierError(
        f"a verifier without a comparison gave {brief(value)}; it must give true or false, a score"
        " from 0 to 1, or a Verdict"
    )


def _as_toml(value: Any) -> Any:
    """TOML has only lists and string keys, so the value is brought to those."""
    if is_numpy(value):
        return value.tolist()
    if isinstance(value, dict):
        return {str(key): _as_toml(item) for key, item in value.items()}
    return [_as_toml(item) for item in value] if isinstance(value, list | tuple) else value


def _equals(value: Any, wanted: Any) -> bool:
    if not isinstance(value, str):
        return same(value, wanted)
    if isinstance(wanted, str):
        return value.rstrip("\n") == wanted.rstrip("\n")
    return same(_read_as(wanted, value.strip()), wanted)


def _read_as(wanted: Any, text: str) -> Any:
    """An answer, a file and an output are always text, so it is read as the type that is wanted."""
    try:
        if isinstance(wanted, bool):
            return json.loads(text.lower())
        if isinstance(wanted, int | float):
            return _number(text)
        if isinstance(wanted, datetime.date | datetime.time):
            return type(wanted).fromisoformat(text)
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def _contains(value: Any, wanted: Any) -> bool:
    if isinstance(value, str) and isinstance(wanted, list | dict):
        value = _read_as(wanted, value)
    if isinstance(value, str):
        return _text_contains(value, wanted)
    if isinstance(value, dict) and isinstance(wanted, dict):
        return all(key in value and same(value[key], item) for key, item in wanted.items())
    return isinstance(value, Collection) and any(same(item, wanted) for item in value)


def _text_contains(text: str, wanted: Any) -> bool:
    if isinstance(wanted, bool):
        return str(wanted).lower() in re.findall(r"\w+", text.lower())
    if isinstance(wanted, int | float):  # As a whole number: 420 does not contain 42.
        return any(_number(found) == wanted for found in _NUMBER.findall(text))
    return str(wanted) in text


def _says(value: Any, wanted: Any, question: str = "") -> bool:
    return value is not None and says(str(value), wanted, question)


def _number(value: Any) -> float:
    """A command prints its number as text. What is no number, as "inf" is, meets no bound."""
    if not isinstance(value, str):
        return value if isinstance(value, int | float) else math.nan
    if not _NUMBER.fullmatch(text := value.strip()):
        return math.nan
    if text.lstrip("+-").isdigit() and len(text) < 300:
        return int(text)  # A float would take two long numbers for the same.
    return number if math.isfinite(number := float(text)) else math.nan


_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "equals": _equals,
    "contains": _contains,
    "says": _says,
    "matches": lambda value, pattern: patterns.search(pattern, str(value)),
    "at_least": lambda value, bound: _number(value) >= bound,
    "at_most": lambda value, bound: _number(value) <= bound,
}
