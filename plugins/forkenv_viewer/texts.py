"""A run's texts as the page stores them: whole, with what repeats from step to step kept once."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterator
from typing import Any

from forkenv.kit import jsonable

_LONG = 2000
_LINES_IN_A_PIECE = 32


class Texts:
    """Numbers each text. A long one is stored as the numbers of its pieces."""

    def __init__(self) -> None:
        self.stored: list[str | tuple[int, ...]] = []
        self._numbers: dict[str | tuple[int, ...], int] = {}

    def add(self, text: str) -> int:
        if len(text) < _LONG:
            return self._number(text)
        return self._number(tuple(self._number(piece) for piece in _pieces(text)))

    def add_json(self, value: Any) -> int:
        return self.add(json.dumps(jsonable(value), separators=(",\n", ":"), ensure_ascii=False))

    def _number(self, item: str | tuple[int, ...]) -> int:
        if item not in self._numbers:
            self._numbers[item] = len(self.stored)
            self.stored.append(item)
        return self._numbers[item]


def _pieces(text: str) -> Iterator[str]:
    """A line's content decides whether a piece ends there, so an insertion changes one piece."""
    piece = []
    for line in text.splitlines(keepends=True):
        piece.append(line)
        if zlib.crc32(line.encode(errors="replace")) % _LINES_IN_A_PIECE == 0:
            yield "".join(piece)
            piece = []
    yield "".join(piece)
