"""Finding the numbers and dates in a text, as people write them in English."""

from __future__ import annotations

import contextlib
import datetime
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import attrs

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
    " sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: number for number, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * number for number, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SHORT_SCALES = {"k": 10**3, "bn": 10**9}
# Not the calendar module's names, which follow the locale.
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
MONTHS = _MONTH_NAMES.split()
_A_LEAP_YEAR = 2000

_SCALE = "|".join(_SCALES)
_BELOW_100 = (
    rf"(?:(?:{'|'.join(_TENS.split())})(?:[ -](?:{'|'.join(_SMALL.split()[1:10])})\b)?"
    rf"|{'|'.join(reversed(_SMALL.split()))})\b"
)
_NUMBER = re.compile(
    # Digits inside a name, as in INV-2031 or A4, are no number. After "EUR" or an "x" they are.
    r"(?:(?<![\w.,])(?<![a-z]-)|(?<=\bx)|(?<=\beur|\busd|\bgbp|\bchf)|(?<=[a-z][.,]))"
    r"(?P<minus>(?<![\w%€$£])-[€$£]?|minus )?"
    r"(?:(?P<digits>[0-9]{1,3}(?:[ '][0-9]{3})+(?![0-9])(?:[.,][0-9]+)?|[0-9]+(?:[.,][0-9]+)*"
    r"|\.[0-9]+)"
    rf"(?P<scale>(?:k|bn| (?:{_SCALE}))\b)?"
    rf"|(?P<words>(?:{_BELOW_100}|a(?= (?:{_SCALE})\b))"
    rf"(?: (?:{_SCALE})\b(?:,?(?: and)? {_BELOW_100})?)*|none\b))"
)
_MONTH = rf"(?P<month>{'|'.join(MONTHS)}|sept|{'|'.join(name[:3] for name in MONTHS)})\b\.?"
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>[0-9]{4})\b"
_DATES = [
    re.compile(rf"(?<![\w.]){pattern}")
    for pattern in (
        r"(?P<year>[0-9]{4})[-/.](?P<month>[0-9]{1,2})[-/.](?P<day>[0-9]{1,2})(?![0-9])",
        rf"(?P<day>[0-9]{{1,2}})(?P<mark>[-/.]) ?(?P<month>[0-9]{{1,2}})(?P=mark) ?{_YEAR}",
        rf"{_DAY}\.?(?: of)?[ -]{_MONTH}(?:,?[ -]{_YEAR})?",
        rf"{_MONTH} (?:the )?{_DAY}(?![.,:][0-9]{{1,3}}\b)(?:,? {_YEAR})?",
    )
]
_VERSION = re.compile(r"(?<![\w.])v?([0-9]+(?:\.[0-9]+){2,})(-?[a-z]+[.0-9]*[0-9])?")


@attrs.frozen
class Mention:
    readings: frozenset[Any]
    """All that it can mean: "1,234" is a thousand and more in London, and little in Berlin."""
    start: int
    end: int


Finder = Callable[[str], list[Mention]]
"""It takes text in lower case, with single spaces."""


def dates(text: str) -> list[Mention]:
    """Each reading is (year, month, day), where the year is None if it was left out."""
    found: list[Mention] = []
    for pattern in _DATES:
        for match in pattern.finditer(without(text, found)):
            if readings := frozenset(_days(match.groupdict())):
                found.append(Mention(readings, *match.span()))
    return found


def versions(text: str) -> list[Mention]:
    """Numbers of three or more parts, unless the dots only set off thousands."""
    return [
        Mention(frozenset([match[0].removeprefix("v")]), *match.span())
        for match in _VERSION.finditer(without(text, dates(text)))
        if not any(_values(match[1]))
    ]


def numbers(text: str) -> list[Mention]:
    """Those in dates and versions are left out."""
    found = []
    for match in _NUMBER.finditer(without(text, dates(text) + versions(text))):
        scale = (_SCALES | _SHORT_SCALES).get((match["scale"] or "").strip(), 1)
        values = _values(match["digits"]) if match["digits"] else [_spelled(match["words"])]
        sign = -1 if match["minus"] else 1
        readings = frozenset(one if sign * scale == 1 else sign * scale * one for one in values)
        found.append(Mention(readings, *match.span()))
    return found


def without(text: str, mentions: list[Mention]) -> str:
    """The text with these struck out, and all else in its place."""
    characters = list(text)
    for one in mentions:
        characters[one.start : one.end] = "|" * (one.end - one.start)
    return "".join(characters)


def _days(parts: dict[str, Any]) -> Iterator[tuple[int | None, int, int]]:
    year = int(parts["year"]) if parts["year"] else None
    day, name = int(parts["day"]), parts["month"]
    month = int(name) if name.isdigit() else [one[:3] for one in MONTHS].index(name[:3]) + 1
    # With dots the day is first everywhere. With slashes, it depends on the country.
    is_ambiguous = parts.get("mark") in ("/", "-")
    for its_month, its_day in [(month, day), *([(day, month)] if is_ambiguous else [])]:
        with contextlib.suppress(ValueError):
            datetime.date(year or _A_LEAP_YEAR, its_month, its_day)
            yield year, its_month, its_day


def _values(digits: str) -> Iterator[Decimal]:
    for point, comma in (".,", ",."):
        whole, _, fraction = digits.partition(point)
        is_grouped = re.fullmatch(rf"[1-9][0-9]{{0,2}}(?:[{comma} '][0-9]{{3}})+", whole)
        if (is_grouped or whole.isdigit() or not whole) and (fraction.isdigit() or not fraction):
            yield Decimal(f"{re.sub('[^0-9]', '', whole) or 0}.{fraction or 0}")


def _spelled(words: str) -> Decimal:
    total = group = 0
    for word in re.findall("[a-z]+", words):
        if word == "hundred":
            group *= 100
        elif word in _SCALES:
            total, group = total + group * _SCALES[word], 0
        else:
            group += (_WORDS | {"a": 1}).get(word, 0)
    return Decimal(total + group)
