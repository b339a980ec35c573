"""Making a recorded edit of a response again, on a body that has changed a little since."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator, Sequence

import attrs

# A tag or a line at first, so that the slow comparison of words has only small stretches to do.
_STRETCH = re.compile(rb"[^\n>;,]*[\n>;,]|[^\n>;,]+")
_WORD = re.compile(rb"[\w\x80-\xff]+|.", re.DOTALL)


@attrs.frozen(order=True)
class _Change:
    """`text` takes the place of the original's bytes from `start` up to `end`."""

    start: int
    end: int
    text: bytes


def merged(original: bytes, edited: bytes, fresh: bytes) -> bytes | None:
    """`fresh` with the changes that made `edited` of `original`. None if both changed one word."""
    ours, theirs = set(_changes(original, edited)), set(_changes(original, fresh))
    parts, position = [], 0
    previous = None
    for change in sorted(ours | theirs):
        if previous and (change.start < position or change.start == previous.start):
            return None
        parts += [original[position : change.start], change.text]
        position, previous = change.end, change
    return b"".join([*parts, original[position:]])


def _changes(old: bytes, new: bytes) -> Iterator[_Change]:
    for coarse in _differing(_STRETCH.findall(old), _STRETCH.findall(new), 0):
        words = _WORD.findall(old[coarse.start : coarse.end])
        yield from _differing(words, _WORD.findall(coarse.text), coarse.start)


def _differing(old: Sequence[bytes], new: Sequence[bytes], position: int) -> Iterator[_Change]:
    for kind, old_from, old_to, new_from, new_to in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        end = position + sum(map(len, old[old_from:old_to]))
        if kind != "equal":
            yield _Change(position, end, b"".join(new[new_from:new_to]))
        position = end
