"""Reading the objects that are on the screen. Calls go out together, to save round trips."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Iterable

from forkenv import DriverError
from forkenv_x11.accessibility.bus import DESKTOP, Bus, Ref
from forkenv_x11.accessibility.nodes import Node, State, box_of, name_of, states_of, text_of
from forkenv_x11.accessibility.outline import ROLES_WITH_A_NUMBER, is_layout
from forkenv_x11.accessibility.tables import Table, objects_down

_ANSWER_TIMEOUT_S = 20
_MANY_CHILDREN = 500
# A program is free to describe a tree that has no end.
_MOST_NODES, _DEEPEST = 50_000, 100
_LABELLED_BY = 2
_log = logging.getLogger(__name__)


async def read_windows(bus: Bus) -> list[Node]:
    """Every program's windows, in an order that does not depend on which started first."""
    programs = await bus.call(DESKTOP, "Accessible.GetChildren")
    if programs is None:
        raise DriverError("the desktop's accessibility registry does not answer")
    reader = _Reader(bus)
    read = await asyncio.gather(*(reader.program(Ref(*program)) for program in programs))
    read.sort(key=lambda program: (program.name, [window.name for window in program.children]))
    return [window for program in read for window in program.children]


class _Reader:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._nodes_left = _MOST_NODES

    async def program(self, ref: Ref) -> Node:
        program = Node(ref, "application")
        try:
            async with asyncio.timeout(_ANSWER_TIMEOUT_S):
                program.name = await name_of(self._bus, ref)
                program.children = await self._all(await self._children(program), depth=0)
        except TimeoutError:
            note = f"(a program did not describe its windows within {_ANSWER_TIMEOUT_S} s)"
            _log.warning("The accessibility tree is incomplete: %s %s", program.name, note)
            program.children = [Node(ref, "note", note)]
        return program

    async def _all(self, refs: Iterable[Ref], depth: int) -> list[Node]:
        nodes = await asyncio.gather(*(self._node(ref, depth) for ref in refs))
        return [node for node in nodes if node]

    async def _node(self, ref: Ref, depth: int) -> Node | None:
        bus, states = self._bus, await states_of(self._bus, ref)
        if State.SHOWING not in states:
            return None
        self._nodes_left -= 1
        if self._nodes_left < 0 or depth > _DEEPEST:
            raise DriverError("a program's accessibility tree is too large, or contains itself")
        role, name, box, interfaces = await asyncio.gather(
            bus.call(ref, "Accessible.GetRoleName"),
            name_of(bus, ref),
            box_of(bus, ref),
            bus.call(ref, "Accessible.GetInterfaces"),
        )
        if role == "menu bar" and box is None:  # LibreOffice keeps a hidden one beside GTK's.
            return None
        node = Node(ref, role or "unknown", name, states, box)
        offers = {interface.rpartition(".")[2] for interface in interfaces or ()}
        if node.role in ROLES_WITH_A_NUMBER and "Value" in offers:
            number = await bus.get(ref, "Value.CurrentValue")
            node.value = None if number is None else f"{number:.10g}"
        elif "Text" in offers:
            node.value = await text_of(bus, ref)
        if not node.name and not is_layout(node):
            node.name = await self._other_name(ref)
        if "Table" in offers and box:
            node.children = await self._rows(node, depth + 1)
        else:
            node.children = await self._all(await self._children(node), depth + 1)
        return node

    async def _children(self, node: Node) -> list[Ref]:
        count = await self._bus.get(node.ref, "Accessible.ChildCount") or 0
        if count > _MANY_CHILDREN:
            return await objects_down(self._bus, node.ref, node.box) if node.box else []
        children = await self._bus.call(node.ref, "Accessible.GetChildren") if count else None
        return [Ref(*child) for child in children or ()]

    async def _rows(self, node: Node, depth: int) -> list[Node]:
        assert node.box
        rows = await self._bus.get(node.ref, "Table.NRows") or 0
        columns = await self._bus.get(node.ref, "Table.NColumns") or 0
        visible = await Table(self._bus, node.ref, node.box, rows, columns).visible_rows()
        grid = await asyncio.gather(*(self._all(row, depth) for row in visible))
        if columns == 1:
            return [cell for cells in grid for cell in cells]
        return [
            Node(cells[0].ref, "table row", "", box=cells[0].box, children=cells)
            for cells in grid
            if cells
        ]

    async def _other_name(self, ref: Ref) -> str:
        """Its label's text, or else its tooltip."""
        for kind, targets in await self._bus.call(ref, "Accessible.GetRelationSet") or ():
            if kind == _LABELLED_BY and targets:
                return await name_of(self._bus, Ref(*targets[0]))
        return str(await self._bus.get(ref, "Accessible.Description") or "")
