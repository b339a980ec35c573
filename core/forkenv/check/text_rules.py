"""Regular expressions that cover how two texts differ, and little else."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence

_STRETCH = re.compile(r"[^\n>]*[\n>]|[^\n>]+")
_WORD = re.compile(r"[\w:.+/=~%-]+|.", re.DOTALL)
_TIME_OR_DATE = re.compile(r"\d:\d\d|\d{4}[-/]\d\d[-/]\d\d")
_PART = re.compile(r"[^\W_]+|.")
# The first that fits both values is used. Those with a length are tokens, which keep theirs.
_KINDS = (r"\d+", r"-?\d+\.\d+", "[0-9a-f]{%d}", "[0-9a-f-]{%d}", r"[\w-]{%d}", r"[\w+/=-]{%d}")
# Anything shorter could stand for other text too, and so is tied to the words beside it.
_TELLING_LENGTH = 16
_CONTEXT_CHARACTERS = 24


def patterns_for(old: str, new: str) -> Iterator[str]:
    """One for each place that differs. The caller checks that they do cover it."""
    old_stretches, new_stretches = _STRETCH.findall(old), _STRETCH.findall(new)
    for was, now in _differing(old_stretches, new_stretches):
        old_words = _WORD.findall("".join(old_stretches[was]))
        new_words = _WORD.findall("".join(new_stretches[now]))
        for ours, theirs in _differing(old_words, new_words):
            before = "".join(
                [*old_stretches[max(was.start - 1, 0) : was.start], *old_words[: ours.start]]
            )
            after = "".join([*old_words[ours.stop :], *old_stretches[was.stop : was.stop + 1]])
            yield _pattern("".join(old_words[ours]), "".join(new_words[theirs]), before, after)


def _differing(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[slice, slice]]:
    if len(old) == len(new):  # Item by item, where a search could pair a value with another's.
        pairs = enumerate(zip(old, new, strict=True))
        places = [index for index, (was, now) in pairs if was != now]
        if len(places) <= max(len(old) // 2, 2):
            yield from ((slice(index, index + 1), slice(index, index + 1)) for index in places)
            return
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new).get_opcodes():
        if kind != "equal":
            yield slice(a, b), slice(c, d)


def _pattern(old: str, new: str, before: str, after: str) -> str:
    if _TIME_OR_DATE.search(old) and _any_number(old) == _any_number(new):
        return _any_number(old)
    head, old, new, tail = _without_common_ends(old, new)
    middle = _kind_of(old, new)
    if middle and "{" in middle and len(old) >= _TELLING_LENGTH:
        return rf"(?<![\w-]){middle}(?![\w-])" if not (head or tail) else _tied(head, middle, tail)
    before, after = _last_words(before + head), _first_words(tail + after)
    if middle and any(map(str.isalpha, before)):
        return _tied(before, middle, "")
    return _tied(before, middle or ".*?", after)


def _tied(before: str, middle: str, after: str) -> str:
    return f"{_any_number(before)}{middle}{_any_number(after)}"


def _kind_of(old: str, new: str) -> str | None:
    for kind in _KINDS:
        pattern = kind % len(old) if "%d" in kind else kind
        if re.fullmatch(pattern, old) and re.fullmatch(pattern, new):
            return pattern
    return r"[\w-]+" if re.fullmatch(r"[\w-]+", old) and re.fullmatch(r"[\w-]+", new) else None


def _without_common_ends(old: str, new: str) -> tuple[str, str, str, str]:
    """What both begin with, the rest of each, and what both end with. No number or token is cut."""
    if _kind_of(old, new) == _KINDS[1]:
        return "", old, new, ""
    was, now = _PART.findall(old), _PART.findall(new)
    head, tail = "", ""
    while was and now and was[0] == now[0]:
        head += was.pop(0)
        now.pop(0)
    while was and now and was[-1] == now[-1]:
        tail = was.pop() + tail
        now.pop()
    return head, "".join(was), "".join(now), tail


def _last_words(text: str) -> str:
    """The last word of a line, with what follows it."""
    found = re.search(
        r"[^\W\d]+[^\w\n]*$|[^\w\n]*$", text[-_CONTEXT_CHARACTERS:].rpartition("\n")[2]
    )
    return found[0] if found else ""


def _first_words(text: str) -> str:
    found = re.match(r"[^\w\n]*[^\W\d]+|[^\w\n]*\n?", text[:_CONTEXT_CHARACTERS])
    return found[0] if found else ""


def _any_number(text: str) -> str:
    """A pattern for this text with any digits in place of its own."""
    escaped = re.sub(r"[][.^$*+?{}()|\\]", r"\\\g<0>", text).replace("\n", r"\n")
    return re.sub(r"\d+", r"\\d+", escaped)
