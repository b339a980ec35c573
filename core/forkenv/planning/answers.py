"""Whether an answer in a person's words gives the expected number, amount, date or name."""

from __future__ import annotations

import datetime
import re
import unicodedata
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from forkenv.planning.mentions import MONTHS, Finder, Mention, dates, numbers, versions, without
from forkenv.plumbing.errors import InputError, brief

Sayable = str | int | float | datetime.date

_CURRENCIES = {
    "EUR": r"€|(?<![a-z])eur(?:os?)?(?![a-z])",
    "USD": r"\$|(?<![a-z])(?:usd|dollars?)(?![a-z])",
    "GBP": r"£|(?<![a-z])(?:gbp|pounds?)(?![a-z])",
    "JPY": r"¥|(?<![a-z])(?:jpy|yen)(?![a-z])",
    "CHF": r"(?<![a-z])(?:chf|francs?)(?![a-z])",
}
_PLAIN_MARKS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "*": "", "`": ""})
_DENIED = re.compile(r"(?:\bnot|n't|\binstead of|\brather than)(?: the| on| by)? \W{0,3}$")
_NO_NAMES = "answer the it a an i on in by of at from and monday tuesday wednesday thursday friday"
_NOT_IN_A_NAME = {*_NO_NAMES.split(), "saturday", "sunday", *MONTHS}


def says(text: str, expected: Sayable, question: str = "") -> bool:
    """Whether `text` gives `expected`, alone or in a sentence, and no rival of its kind.

    "Seven", "401,02 €" and "It was on Jan 5th" give 7, 401.02 and a date. "7 or 8" gives neither.
    What the text denies ("not 8"), or repeats from `question`, is no rival.
    """
    if isinstance(expected, bool) or not isinstance(expected, Sayable) or not str(expected).strip():
        raise InputError(f"says takes a number, a date or some text, not {brief(expected)}")
    if isinstance(expected, datetime.date):
        expected = expected.isoformat()[:10]
    elif not isinstance(expected, str):
        expected = f"{Decimal(str(expected)):f}"
    wanted, answer, asked = (_plain(one).lower() for one in (expected, text, question))
    if day := _all_of(wanted, dates):
        return _only(dates, answer, asked, lambda found: any(_is_day(found, one) for one in day))
    if version := _all_of(wanted, versions):
        return _only(versions, answer, asked, version.__contains__)
    if amount := _all_of(re.sub("|".join(_CURRENCIES.values()), "", wanted).strip(" %"), numbers):
        if len(amount) > 1:  # The task's own "1.234" or "1,234" is read as in English.
            amount = frozenset([min(amount) if "." in wanted else max(amount)])
        currency = _currencies_in(wanted)
        is_foreign = currency and not currency.issuperset(_currencies_in(answer))
        return not is_foreign and _only(_counts, answer, asked, amount.__contains__)
    return _names(_plain(text), wanted, asked)


def _plain(text: str) -> str:
    """Without accents and Markdown's emphasis, and with one kind of space."""
    letters = unicodedata.normalize("NFKD", text.translate(_PLAIN_MARKS))
    bare = "".join(one for one in letters if not "\u0300" <= one <= "\u036f")
    return " ".join(re.sub(r"\s*\n\s*", "; ", bare.strip()).replace("ß", "ss").split())


def _all_of(text: str, find: Finder) -> frozenset[Any]:
    """What the text means, if it is one mention and nothing else."""
    whole = [one for one in find(text) if (one.start, one.end) == (0, len(text))]
    return whole[0].readings if whole else frozenset()


def _only(find: Finder, answer: str, asked: str, is_right: Callable[[Any], bool]) -> bool:
    repeatable, is_given = [one.readings for one in find(asked)], False
    for mention in find(answer):
        if _is_denied(answer, mention):
            continue
        if _is_offered(answer, mention):
            return False
        if any(map(is_right, mention.readings)):
            is_given = is_given or not _is_quoted(answer, mention, asked)
        elif mention.readings in repeatable:
            repeatable.remove(mention.readings)
        else:
            return False
    return is_given


def _is_denied(text: str, mention: Mention) -> bool:
    return bool(_DENIED.search(_before(text, mention)))


def _is_quoted(text: str, mention: Mention, asked: str) -> bool:
    """Whether the question has it too, after the same word."""
    word = re.search(r"\w+ $", _before(text, mention))
    return word is not None and word[0] + text[mention.start : mention.end] in asked


def _is_offered(text: str, mention: Mention) -> bool:
    """Whether it is one side of an "or"."""
    follows = re.search(r"\bor \W?$", _before(text, mention))
    return bool(follows or re.match(r"\W{0,3} or\b", text[mention.end : mention.end + 9]))


def _before(text: str, mention: Mention) -> str:
    return text[max(mention.start - 24, 0) : mention.start]


def _counts(text: str) -> list[Mention]:
    """Beside another number, or in "no one", the words "one" and "none" count nothing."""
    found = numbers(text)

    def is_filler(mention: Mention) -> bool:
        if text[mention.start : mention.end] not in ("one", "none") or _is_offered(text, mention):
            return False
        is_pronoun = re.search(r"\b(?:no|which|this|that|the)[ -]$", _before(text, mention))
        return bool(is_pronoun) or len(found) > 1

    return [one for one in found if not is_filler(one)]


def _is_day(found: tuple[int | None, int, int], wanted: tuple[int | None, int, int]) -> bool:
    return found[1:] == wanted[1:] and (found[0] == wanted[0] or None in (found[0], wanted[0]))


def _currencies_in(text: str) -> set[str]:
    return {code for code, pattern in _CURRENCIES.items() if re.search(pattern, text)}


def _names(text: str, wanted: str, asked: str) -> bool:
    """A rival is another name of several capitalised words."""
    first, _, last = wanted.rpartition(" ")
    spellings = [_spelling(wanted), *([f"{_spelling(last)}, {_spelling(first)}"] if first else [])]
    pattern = re.compile(rf"(?<!\w)(?:{'|'.join(spellings)})(?![\w+#]|-\w)", re.IGNORECASE)
    found = [Mention(frozenset(), *match.span()) for match in pattern.finditer(text)]
    lowered = text.lower()
    if all(_is_denied(lowered, one) for one in found):
        return False
    if any(_is_offered(lowered, one) for one in found):
        return False
    rest = re.sub(r"\w+", lambda word: _unless_usual(word[0]), without(text, found))
    others = re.finditer(r"\b[A-Z][a-z]+(?: [A-Z][a-z]+)+", rest) if first else ()
    return all(
        other[0].lower() in asked or _is_denied(lowered, Mention(frozenset(), *other.span()))
        for other in others
    )


def _spelling(name: str) -> str:
    """A pattern for its words, with any punctuation between them."""
    return r"\W{1,3}".join(map(re.escape, re.findall(r"\w+[+#]*", name) or [name]))


def _unless_usual(word: str) -> str:
    return word.lower() if word.lower() in _NOT_IN_A_NAME else word
