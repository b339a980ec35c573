"""Writing a large JSON value as its changes from an earlier one.

A delta is one of these, and every list of `[start, count]` copies from the earlier value:

    {"set": VALUE}
    {"text": [[start, count] or STRING, ...]}
    {"list": [[start, count] or {"from": INDEX, "delta": DELTA} or {"set": VALUE}, ...]}
    {"dict": {KEY: DELTA, ...}, "keys": DELTA of the list of keys, if that changed}
"""

from __future__ import annotations

import itertools
import marshal
import re
from collections.abc import Hashable, Sequence
from typing import Any

import attrs

from forkenv.record.layout import dump

Delta = dict[str, Any]

# Below this, a value is written whole, and so can be read with the eye.
_WORTH_A_BASE_BYTES = 16 << 10
_WORTH_A_DELTA_BYTES = 256
_LONGEST_CHAIN = 250
# Pieces end at a delimiter, so that after an insertion they soon line up with the old ones again.
_PIECE = re.compile(r".{1,128}[^\n,>]{0,384}", re.DOTALL)


@attrs.define
class Series:
    """Decides, for each of a series of values, whether it is written whole or as a delta.

    A delta is from the last whole value, so that reading one takes two reads. With `may_chain`, a
    value that has grown becomes the next ones' base although it is a delta itself. So a
    conversation is not stored again at each of its turns.
    """

    may_chain: bool = False
    base_bytes: int = 0
    _base_step: int = 0
    _base: Any = None
    _spent_bytes: int = 0
    _chained: int = 0

    def delta_for(self, step: int, value: Any) -> tuple[int, Delta] | None:
        """The base's step and the change. None means that `value` is to be written whole."""
        if self.base_bytes >= _WORTH_A_BASE_BYTES:
            found = self._base_step, delta(self._base, value)
            size = len(dump(found[1]))
            if self.may_chain and size >= _WORTH_A_DELTA_BYTES and self._chained < _LONGEST_CHAIN:
                whole = len(dump(value))
                if whole - self.base_bytes > size / 2:
                    self._base_step, self._base, self.base_bytes = step, value, whole
                    self._chained += 1
                    return found
            self._spent_bytes += size
            if size < self.base_bytes / 2 and self._spent_bytes < self.base_bytes:
                return found
        self._base_step, self.base_bytes = step, len(dump(value))
        self._base, self._spent_bytes, self._chained = value, 0, 0
        return None


def delta(old: Any, new: Any) -> Delta:
    if isinstance(old, dict) and isinstance(new, dict):
        return _dict_delta(old, new)
    if isinstance(old, list) and isinstance(new, list):
        return _list_delta(old, new)
    if isinstance(old, str) and isinstance(new, str) and len(new) > _WORTH_A_DELTA_BYTES:
        return _text_delta(old, new)
    return {"set": new}


def apply(old: Any, change: Delta) -> Any:
    """The value from which `change` was made. It shares the unchanged parts with `old`."""
    if "set" in change:
        return change["set"]
    if "text" in change:
        return "".join(
            part if isinstance(part, str) else _copied(old, part) for part in change["text"]
        )
    if "list" in change:
        items = []
        for part in change["list"]:
            if isinstance(part, list):
                items += _copied(old, part)
            elif "set" in part:
                items.append(part["set"])
            else:
                items.append(apply(old[part["from"]], part["delta"]))
        return items
    changed = change["dict"]
    keys = apply(list(old), change["keys"]) if "keys" in change else old
    return {key: apply(old.get(key), changed[key]) if key in changed else old[key] for key in keys}


def _dict_delta(old: dict[str, Any], new: dict[str, Any]) -> Delta:
    changed = {
        key: delta(old.get(key), value)
        for key, value in new.items()
        if key not in old or old[key] != value or _identity(old[key]) != _identity(value)
    }
    if list(old) == list(new):
        return {"dict": changed}
    return {"dict": changed, "keys": _list_delta(list(old), list(new))}


def _list_delta(old: list[Any], new: list[Any]) -> Delta:
    identities = list(map(_identity, new))
    parts: list[Any] = []
    counterpart = 0  # The old item that a new one most likely takes the place of.
    for part in _align(list(map(_identity, old)), identities):
        if isinstance(part, list):
            parts.append(part)
            counterpart = sum(part)
            continue
        if counterpart < len(old) and len(identities[part]) > _WORTH_A_DELTA_BYTES:
            parts.append({"from": counterpart, "delta": delta(old[counterpart], new[part])})
        else:
            parts.append({"set": new[part]})
        counterpart += 1
    return {"list": parts}


def _text_delta(old: str, new: str) -> Delta:
    old_pieces, new_pieces = _PIECE.findall(old), _PIECE.findall(new)
    starts = [0, *itertools.accumulate(map(len, old_pieces))]
    parts: list[Any] = []
    for part in _align(old_pieces, new_pieces):
        if isinstance(part, list):
            start = starts[part[0]]
            parts.append([start, starts[sum(part)] - start])
        else:
            parts.append(new_pieces[part])
    return {"text": parts}


def _align(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[list[int] | int]:
    """`new` as runs `[start, count]` of `old`, and the indexes of the items that `old` lacks."""
    places = {item: place for place, item in reversed(list(enumerate(old)))}
    parts: list[list[int] | int] = []
    run: list[int] | None = None
    for index, item in enumerate(new):
        if run and sum(run) < len(old) and old[sum(run)] == item:
            run[1] += 1
        elif item in places:
            run = [places[item], 1]
            parts.append(run)
        else:
            run = None
            parts.append(index)
    return parts


def _copied(old: Any, run: list[int]) -> Any:
    start, count = run
    return old[start : start + count]


def _identity(value: Any) -> bytes:
    """Bytes that are equal only for the same JSON: `==` takes 1, 1.0 and True for each other."""
    return marshal.dumps(value, 2)  # Later versions depend on which objects are shared.
