"""Finding the part of a table or a long list that is on the screen.

A spreadsheet has billions of cells, and AT-SPI has no way to ask for the visible ones. So we ask
which cell lies under points along a line, and read only those rows and columns.

A spreadsheet has its visible cells up to one row and one column past the last text, and the cell
with the cursor.
"""

from __future__ import annotations

import asyncio
import itertools
import re
from collections.abc import Iterable

from forkenv.kit import Region
from forkenv_x11.accessibility.bus import Bus, Ref
from forkenv_x11.accessibility.nodes import State, name_of, object_at, states_of

_PIXELS_BETWEEN_POINTS = 10
# The second is for a table whose rows begin with a header.
_INSETS = (4, 64)
_FEW = 32
_LARGEST_INDEX = 2**31 - 1


class Table:
    def __init__(self, bus: Bus, ref: Ref, box: Region, rows: int, columns: int) -> None:
        self._bus, self._ref, self._box = bus, ref, box
        self._rows, self._columns = rows, columns
        self.is_spreadsheet = rows * columns > _LARGEST_INDEX

    async def visible_rows(self) -> list[list[Ref]]:
        """Column headers, and then cells. Some may be just out of sight."""
        rows, columns = list(range(min(self._rows, _FEW))), list(range(min(self._columns, _FEW)))
        if self._rows > _FEW:
            places = await self._places(await objects_down(self._bus, self._ref, self._box))
            rows = _with_gaps_filled(row for row, _ in places)
        if self._columns > _FEW:
            places = await self._places(await _objects_across(self._bus, self._ref, self._box))
            columns = _with_gaps_filled(column for _, column in places)
        grid = await asyncio.gather(*(self._cells(row, columns) for row in rows))
        if self.is_spreadsheet:
            return await self._used_part(grid)
        headers = await asyncio.gather(
            *(self._bus.find(self._ref, "Table.GetColumnHeader", "i", column) for column in columns)
        )
        return [[cell for cell in row if cell] for row in (headers, *grid)]

    async def _cells(self, row: int, columns: list[int]) -> list[Ref | None]:
        method = "Table.GetAccessibleAt"
        return await asyncio.gather(
            *(self._bus.find(self._ref, method, "ii", row, column) for column in columns)
        )

    async def _places(self, cells: list[Ref]) -> list[tuple[int, int]]:
        places = await asyncio.gather(*map(self._place, cells))
        return [place for place in places if place]

    async def _place(self, cell: Ref) -> tuple[int, int] | None:
        """A cell's row and column."""
        if self.is_spreadsheet:  # Its index would overflow, but its name is its address.
            return _address(await name_of(self._bus, cell))
        index = await self._bus.call(cell, "Accessible.GetIndexInParent")
        if index is None:
            return None
        row = await self._bus.call(self._ref, "Table.GetRowAtIndex", "i", index)
        column = await self._bus.call(self._ref, "Table.GetColumnAtIndex", "i", index)
        if row is None or column is None or min(row, column) < 0:
            return None
        return row, column

    async def _used_part(self, grid: list[list[Ref | None]]) -> list[list[Ref]]:
        """The cells up to one row and one column past the last text, and the one with the focus."""
        cells = {
            (down, across): cell
            for down, row in enumerate(grid)
            for across, cell in enumerate(row)
            if cell
        }
        counts, states = await asyncio.gather(
            asyncio.gather(*(self._bus.get(c, "Text.CharacterCount") for c in cells.values())),
            asyncio.gather(*(states_of(self._bus, cell) for cell in cells.values())),
        )
        filled = list(itertools.compress(cells, counts))
        last_down = max((down + 1 for down, _ in filled), default=0)
        last_across = max((across + 1 for _, across in filled), default=0)
        rows: list[list[Ref]] = [[] for _ in grid]
        for ((down, across), cell), state in zip(cells.items(), states, strict=True):
            if (down <= last_down and across <= last_across) or State.FOCUSED in state:
                rows[down].append(cell)
        return rows


async def objects_down(bus: Bus, parent: Ref, box: Region) -> list[Ref]:
    """The children that lie along the left edge of `box`, from the top."""
    x, y, _, height = box
    points = [
        (x + inset, down)
        for inset in _INSETS
        for down in range(y + 1, y + height, _PIXELS_BETWEEN_POINTS)
    ]
    return await _objects_at(bus, parent, points)


async def _objects_across(bus: Bus, parent: Ref, box: Region) -> list[Ref]:
    x, y, width, _ = box
    points = [
        (across, y + inset)
        for inset in _INSETS
        for across in range(x + 1, x + width, _PIXELS_BETWEEN_POINTS)
    ]
    return await _objects_at(bus, parent, points)


async def _objects_at(bus: Bus, parent: Ref, points: list[tuple[int, int]]) -> list[Ref]:
    found = await asyncio.gather(*(object_at(bus, parent, x, y) for x, y in points))
    return [ref for ref in dict.fromkeys(found) if ref and ref != parent]


def _with_gaps_filled(numbers: Iterable[int]) -> list[int]:
    """A merged cell hides the numbers that it spans. A wide gap is of rows that are hidden."""
    found = sorted(set(numbers))
    filled = found[:1]
    for before, after in itertools.pairwise(found):
        filled += range(before + 1, after + 1) if after - before <= _FEW else [after]
    return filled


def _address(name: str) -> tuple[int, int] | None:
    """The row and the column of a name such as "B3", from 0."""
    found = re.search(r"\b([A-Z]+)(\d+)\b", name)
    if not found:
        return None
    column = 0
    for letter in found[1]:
        column = column * 26 + ord(letter) - ord("A") + 1
    return int(found[2]) - 1, column - 1
