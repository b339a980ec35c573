"""What AT-SPI says of one object, and the questions that every reader of the tree asks."""

from __future__ import annotations

import enum

import attrs

from forkenv.kit import Region
from forkenv_x11.accessibility.bus import Bus, Ref

_SCREEN_COORDINATES = 0
LONGEST_TEXT = 20_000


class State(enum.IntEnum):
    """The members of AtspiStateType that we use."""

    ACTIVE = 1
    CHECKED = 4
    EDITABLE = 7
    ENABLED = 8
    EXPANDABLE = 9
    EXPANDED = 10
    FOCUSED = 12
    MODAL = 16
    MULTI_LINE = 17
    PRESSED = 20
    SELECTED = 23
    SENSITIVE = 24
    SHOWING = 25
    REQUIRED = 33
    READ_ONLY = 43


_USABLE = {State.ENABLED, State.SENSITIVE}


@attrs.define
class Node:
    ref: Ref
    role: str
    """AT-SPI's name for it, such as "push button"."""
    name: str = ""
    states: frozenset[State] = frozenset()
    box: Region | None = None
    """None if it takes up no room on the screen."""
    value: str | None = None
    children: list[Node] = attrs.field(factory=list)

    @property
    def is_disabled(self) -> bool:
        return State.SHOWING in self.states and self.states.isdisjoint(_USABLE)


async def states_of(bus: Bus, ref: Ref) -> frozenset[State]:
    low, high = await bus.call(ref, "Accessible.GetState") or (0, 0)
    bits = low | high << 32
    return frozenset(state for state in State if bits >> state & 1)


async def box_of(bus: Bus, ref: Ref) -> Region | None:
    extents = await bus.call(ref, "Component.GetExtents", "u", _SCREEN_COORDINATES)
    x, y, width, height = extents or (0, 0, 0, 0)
    # GTK gives a widget that has no place a size of one pixel.
    return (x, y, width, height) if width > 1 and height > 1 else None


async def name_of(bus: Bus, ref: Ref) -> str:
    return str(await bus.get(ref, "Accessible.Name") or "")


async def object_at(bus: Bus, parent: Ref, x: int, y: int) -> Ref | None:
    method = "Component.GetAccessibleAtPoint"
    return await bus.find(parent, method, "iiu", x, y, _SCREEN_COORDINATES)


async def text_of(bus: Bus, ref: Ref) -> str:
    """All of it, or else the part around the caret, with a note of what was left out."""
    count = await bus.get(ref, "Text.CharacterCount") or 0
    if count <= LONGEST_TEXT:
        return str(await bus.call(ref, "Text.GetText", "ii", 0, count) or "") if count else ""
    caret = await bus.get(ref, "Text.CaretOffset") or 0
    start = max(0, min(caret - LONGEST_TEXT // 2, count - LONGEST_TEXT))
    end = start + LONGEST_TEXT
    part = await bus.call(ref, "Text.GetText", "ii", start, end) or ""
    return f"(characters {start + 1} to {end} of {count}) {part}"
