"""Reading the file in which runsc saves its kernel's objects (gVisor's pkg/state)."""

from __future__ import annotations

import datetime
import json
from typing import Any, NamedTuple

_MAGIC_BYTES, _LENGTH_BYTES = 8, 8
BOOL, INT, UINT, _FLOAT32, _FLOAT64, _NIL, REF, _STRING, _SLICE, _ARRAY, MAP, STRUCT = range(12)
_NO_FIELDS, FIELDS, _INTERFACE, _COMPLEX64, _COMPLEX128, TYPE = range(12, 18)


def saved_at(state: bytes) -> datetime.datetime:
    """The sandbox's own time, just after its programs were stopped for the save."""
    start = _MAGIC_BYTES + _LENGTH_BYTES
    header = json.loads(state[start : start + int.from_bytes(state[_MAGIC_BYTES:start])])
    return datetime.datetime.fromisoformat(
        header["_timestamp"].removesuffix(" UTC").replace(" +", "+")
    )


def encoded(*numbers: int) -> bytes:
    """As release 20240729 writes them: seven bits to a byte, and each byte after its length."""
    written = bytearray()
    for number in numbers:
        while number >= 0x80:
            written += bytes([0, 0, 0, 1, number & 0x7F | 0x80])
            number >>= 7
        written += bytes([0, 0, 0, 1, number])
    return bytes(written)


class Type(NamedTuple):
    name: str
    fields: list[str]


class Reader:
    """Reads values of release 20240729 from the position `at` on.

    A whole state has too many to read in Python, so a caller searches for those that it wants.
    """

    def __init__(self, state: bytes, at: int) -> None:
        self._state, self.at = state, at

    def number(self) -> int:
        number = shift = 0
        while True:
            byte = self._state[self.at + 4]
            self.at += 5
            number |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return number

    def types(self) -> list[Type]:
        """The table that comes before the objects. An object names its type by place, from 1."""
        types = []
        while self.number() == TYPE:
            name = self._text(self.number())
            types.append(Type(name, [self._text(self.number()) for _ in range(self.number())]))
        return types

    def value(self, kind: int | None = None) -> Any:
        """A pointer is the number of its object, a struct its fields, and a map its pairs."""
        kind = self.number() if kind is None else kind
        if kind in (BOOL, INT, UINT):
            return self.number()
        if kind in (_NIL, _NO_FIELDS):
            return None
        if kind == REF:
            return self._pointer()
        if kind == STRUCT:
            self.number()
            return self.value()
        if kind == FIELDS:
            return [self.value() for _ in range(self.number())]
        if kind == _INTERFACE:
            self._skip_type()
            return self.value()
        if kind == _ARRAY:
            return self._rows(1)
        if kind == MAP:
            return self._rows(2)
        raise ValueError(f"a value of kind {kind} was not expected")

    def _rows(self, width: int) -> list[list[Any]]:
        """Only the first row says of which kinds its values are."""
        kinds: list[int] = []
        rows: list[list[Any]] = []
        for _ in range(self.number()):
            rows.append([])
            for column in range(width):
                if len(kinds) == column:
                    kinds.append(self.number())
                rows[-1].append(self.value(kinds[column]))
        return rows

    def _pointer(self) -> int:
        target, steps = self.number(), self.number()
        for _ in range(steps):  # Into the object: an even number is an index, an odd one a name.
            if (step := self.number()) & 1:
                self._text((step >> 1) + 1)
        if steps:
            self._skip_type()
        return target

    def _skip_type(self) -> None:
        numbers, types = ((1, 0), (0, 1), (1, 1), (0, 1), (0, 2), (0, 0))[self.number()]
        for _ in range(numbers):
            self.number()
        for _ in range(types):
            self._skip_type()

    def _text(self, length: int) -> str:
        self.at += 4 + length
        return self._state[self.at - length : self.at].decode()
