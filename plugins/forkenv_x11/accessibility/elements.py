"""The accessibility outline of a desktop, and `click_element` and `fill` on what it lists.

Both actions use the real pointer and keys, so that a program cannot tell them from a person's.
"""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Coroutine, Iterator
from typing import Any, TypeVar

import attrs

from forkenv import (
    ActionResult,
    Button,
    Covered,
    DriverError,
    Forfeit,
    Input,
    Key,
    Move,
    RestoreDiverged,
    Volatile,
    actions,
)
from forkenv.kit import Event, LoopThread, Region, describe
from forkenv_x11.accessibility.bus import Bus, start_daemon
from forkenv_x11.accessibility.nodes import State, box_of, name_of, states_of
from forkenv_x11.accessibility.outline import Element, Outline
from forkenv_x11.accessibility.tree import read_windows
from forkenv_x11.desktop import Desktop
from forkenv_x11.windows import TopWindow

T = TypeVar("T")

_TIMEOUT_S = 60
# A popup's window is larger than what it shows by at most this many pixels.
_SHADOW = 32
# The target of an action that pressed nothing. Its replay must press nothing either.
_REFUSED = {"found": False}
_SELECT_ALL = Key("ctrl", True), Key("a", True), Key("a", False), Key("ctrl", False)


@attrs.frozen
class ClickElement(actions.ClickElement):
    """Click an element. `selector` is the start of its line in the outline, as in `button "OK"`."""


@attrs.frozen
class Fill(actions.Fill):
    """Replace the text of a field or a cell. `selector` is the start of its line in the outline."""

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        actions.TypeText(self.text)  # It refuses what cannot be typed.


class _Refusal(Exception):
    """Why the action cannot be done, in words for the agent."""


class Elements:
    """Construct it before the desktop's programs start. Then `connect`, and `close` in any case."""

    def __init__(self, desktop: Desktop) -> None:
        self._desktop = desktop
        self._loop = LoopThread("forkenv-accessibility")
        self._bus: Bus | None = None
        self._shown: Outline | None = None
        """The outline that was last observed, whose ids an agent gives."""

    def connect(self, timeout: float) -> None:
        address = start_daemon(self._desktop.supervisor, timeout)
        self._desktop.windows.announce("AT_SPI_BUS", address)
        self._bus = self._run(Bus.connect(self._desktop.supervisor))
        self.read()  # This starts the registry, which programs must find when they start.

    def nudge_pointer(self) -> None:
        """Call this once the programs have started, for the reason that `_aim_at` gives."""
        x, y = self._desktop.windows.pointer()
        self._desktop.send(Input((Move(x + 1, y), Move(x, y))))

    def read(self) -> Outline:
        assert self._bus
        return Outline(self._run(read_windows(self._bus)))

    def observe(self) -> str:
        self._shown = self.read()
        return self._shown.text

    def act(self, action: ClickElement | Fill, target: Any, hurried: bool) -> ActionResult:
        """`target` is what a run recorded of the action's element, if this is a replay."""
        if target == _REFUSED:
            return ActionResult(ok=False, error="the run's action was refused", target=_REFUSED)
        try:
            element, target = self._recorded(target) if target else self._named(action)
            if element.node.is_disabled:
                raise _Refusal(f"{element.words} cannot be used")
            keys = _keys_to_fill(element, action.text) if isinstance(action, Fill) else []
            point = self._aim_at(element)
        except _Refusal as refusal:
            return ActionResult(ok=False, error=str(refusal), target=_REFUSED)
        for events in [(point, Button("left", True), Button("left", False)), *keys]:
            self._desktop.send(Input(events), hurried)
        # The id and the box are for a viewer. A replay does not go by them.
        return ActionResult(target={**target, "id": element.id, "box": element.node.box})

    def locate(self, rules: tuple[Volatile, ...]) -> Covered:
        outline = self.read()
        selected = [
            element.node
            for element in outline.elements
            if any(rule.selector and selects(rule.selector, element) for rule in rules)
        ]
        with_the_text = [
            node
            for _, node in outline.lines
            if any(rule.text and re.search(rule.text, node.value or node.name) for rule in rules)
        ]
        regions = tuple(_on_screen(node.box) for node in selected + with_the_text if node.box)
        if not any(rule.selector for rule in rules):
            return Covered(regions)
        for node in selected:
            node.name, node.value, node.states, node.children = "…", None, frozenset(), []
        return Covered(regions, {"accessibility": Outline(outline.windows).text})

    def close(self) -> None:
        if self._bus:
            with contextlib.suppress(DriverError, Forfeit):  # The daemon has gone already.
                self._run(self._bus.close())
        self._loop.close()

    def _recorded(self, target: dict[str, Any]) -> tuple[Element, dict[str, Any]]:
        element = self.read().find(target)
        if element is None:
            row = f' in "{target["row"]}"' if "row" in target else ""
            raise RestoreDiverged(
                f'the replay cannot find {target["role"]} "{target["name"]}"{row} (number'
                f" {target['number']} of {target['of']}), on which the run acted"
            )
        return element, target

    def _named(self, action: ClickElement | Fill) -> tuple[Element, dict[str, Any]]:
        if action.selector is not None:
            outline = self.read()
            element = _selected(outline, action.selector)
            return element, outline.describe(element)
        outline = self._shown or self.read()
        by_id = {str(element.id): element for element in outline.elements}
        if str(action.id) not in by_id:
            raise _Refusal(f"the last outline has no element [{action.id}]")
        element = by_id[str(action.id)]
        target = outline.describe(element)
        if self._run(self._is_as_it_was(element)):
            return element, target
        moved = self.read().find(target)
        if moved is None:
            raise _Refusal(f"[{action.id}] {element.words} is no longer on the screen")
        return moved, target

    async def _is_as_it_was(self, element: Element) -> bool:
        bus, node = self._bus, element.node
        assert bus
        found = await asyncio.gather(
            states_of(bus, node.ref), box_of(bus, node.ref), name_of(bus, node.ref)
        )
        return tuple(found) == (node.states, node.box, node.name)

    def _aim_at(self, element: Element) -> Move:
        """Point at it and then measure again: LibreOffice's places are stale until a motion."""
        assert self._bus
        self._desktop.send(Input((self._uncovered_point(element),)))
        self._desktop.await_input_read()
        box = self._run(box_of(self._bus, element.node.ref))
        if box is None:
            raise _Refusal(f"{element.words} is no longer on the screen")
        return self._uncovered_point(
            attrs.evolve(element, node=attrs.evolve(element.node, box=box))
        )

    def _uncovered_point(self, element: Element) -> Move:
        windows, (width, height) = self._desktop.top_windows(), self._desktop.screen.size
        for x, y in _points(element):
            on_top = next((window for window in windows if _holds(window.box, x, y)), None)
            if 0 <= x < width and 0 <= y < height and on_top and _belongs(element, on_top, windows):
                return Move(x, y)
        raise _Refusal(f"{element.words} is covered by another window, or is off the screen")

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        try:
            return self._loop.run(work, _TIMEOUT_S)
        except (OSError, EOFError) as error:
            self._desktop.check_servers(wait_s=1)
            raise DriverError(f"the accessibility bus failed: {describe(error)}") from error


def selects(selector: str, element: Element) -> bool:
    return f"{element.words} ".startswith(f"{selector.strip()} ")


def _selected(outline: Outline, selector: str) -> Element:
    found = [element for element in outline.elements if selects(selector, element)]
    if not found:
        raise _Refusal(f"no line of the outline starts with {selector!r}")
    if len(found) > 1:
        raise _Refusal(f"{len(found)} lines of the outline start with {selector!r}; give an id")
    return found[0]


def _keys_to_fill(element: Element, text: str) -> list[tuple[Event, ...]]:
    states = element.node.states
    if State.EDITABLE not in states or State.READ_ONLY in states:
        raise _Refusal(f"{element.words} takes no text")
    typed = tuple(actions.TypeText(text).events())
    is_one_line = element.role == "cell" or State.MULTI_LINE not in states
    if is_one_line and not {"\n", "\r", "\t"}.isdisjoint(text):
        raise _Refusal(f"{element.words} takes one line, without tabs")
    delete = Key("delete", True), Key("delete", False)
    if element.role != "cell":
        return [_SELECT_ALL, typed if text else delete]
    if not text:
        return [delete]
    # Delete drops the completion that a spreadsheet suggests, and Enter ends the edit.
    return [typed, delete, (Key("enter", True), Key("enter", False))]


def _points(element: Element) -> Iterator[tuple[int, int]]:
    """Where to click, the best place first."""
    assert element.node.box
    x, y, width, height = element.node.box
    if element.role in ("checkbox", "radio"):  # It may be far wider than its box and its label.
        yield x + min(width, height) // 2, y + height // 2
    for down in (0.5, 0.1, 0.9):
        for across in (0.5, 0.1, 0.9):
            yield x + int(width * across), y + int(height * down)


def _on_screen(box: Region) -> Region:
    x, y, width, height = box
    return max(x, 0), max(y, 0), max(width + min(x, 0), 1), max(height + min(y, 0), 1)


def _holds(box: Region, x: int, y: int) -> bool:
    left, top, width, height = box
    return left <= x < left + width and top <= y < top + height


def _belongs(element: Element, window: TopWindow, windows: list[TopWindow]) -> bool:
    """Whether it is in `window`. AT-SPI does not say, so windows are matched by title and place."""
    line = (*element.ancestors, element.node)
    if window.is_popup:
        is_inside = any(node.box and _distance(node.box, window.box) <= _SHADOW for node in line)
        return is_inside or element.role.startswith("menu")
    top = line[0]

    def mismatch(other: TopWindow) -> tuple[bool, int]:
        return top.name not in other.titles, _distance(top.box, other.box) if top.box else 0

    return window == min(windows, key=mismatch)


def _distance(one: Region, other: Region) -> int:
    return max(abs(ours - theirs) for ours, theirs in zip(one, other, strict=True))
