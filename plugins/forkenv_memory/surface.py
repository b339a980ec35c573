"""Pointer and keyboard over widgets: what the in-memory desktop and browser share."""

from __future__ import annotations

import abc
from collections.abc import Iterator
from typing import Any

import attrs

from forkenv import ActionResult, Button, Input, Key, Move, Scroll, Text
from forkenv.actions import US_SHIFTED
from forkenv_memory.base import InMemory
from forkenv_memory.widgets import FOCUSABLE, ROW_HEIGHT, Placed

_WITH_SHIFT = {key: character for character, key in US_SHIFTED.items()}
_TYPED_KEYS = {"\n": "enter", "\t": "tab"}
Results = Iterator[ActionResult]


@attrs.define(eq=False, kw_only=True)
class Surface(InMemory, abc.ABC):
    """The state's key "ui" holds the pointer, the focus and what is held down."""

    def __attrs_post_init__(self) -> None:
        if taken := self._initial_ui().keys() & self.initial.keys():
            raise ValueError(f"state cannot have the key {', '.join(taken)}: the driver uses it")

    @abc.abstractmethod
    def _layout(self) -> tuple[Placed, ...]:
        """The widgets that are there now, the topmost last."""

    def _activate(self, placed: Placed) -> ActionResult:
        return self._store.run(placed.widget)

    def _shortcut(self, chord: frozenset[str]) -> ActionResult | None:
        return None

    def _scroll_page(self, notches: int) -> None:
        """A desktop has no page."""

    def _initial_ui(self) -> dict[str, Any]:
        unset = dict.fromkeys(("focus", "pressed"))
        return {"ui": {**unset, "pointer": [0, 0], "held": [], "selected": False, "scrolled": {}}}

    @property
    def _hands(self) -> dict[str, Any]:
        hands: dict[str, Any] = self._ui["ui"]
        return hands

    def _deliver(self, action: Input) -> ActionResult:
        results = [result for event in action.events for result in self._event(event)]
        rewards = [result.reward for result in results if result.reward is not None]
        error = next((result.error for result in results if not result.ok), None)
        return ActionResult(
            ok=error is None,
            error=error,
            reward=sum(rewards) if rewards else None,
            terminated=any(result.terminated for result in results),
        )

    def _event(self, event: Move | Button | Scroll | Key | Text) -> Results:
        hands = self._hands
        match event:
            case Move(x, y):
                hands["pointer"] = [x, y]
            case Button("left", True):
                target = self._under_pointer()
                hands["pressed"] = target.id if target else None
            case Button("left", False, count):
                target, pressed = self._under_pointer(), hands["pressed"]
                hands["pressed"] = None
                if target is None or target.id == pressed:
                    yield from self._click(target, hands["pointer"][1])
                    hands["selected"] = count > 1
            case Scroll(_, notches):
                self._scroll(notches)
            case Key(key, True):
                hands["held"] = sorted({*hands["held"], key})
                yield from self._press(key)
            case Key(key, False):
                hands["held"] = [held for held in hands["held"] if held != key]
            case Text(text):
                for character in text:
                    if character in _TYPED_KEYS:
                        yield from self._press(_TYPED_KEYS[character])
                    else:
                        self._insert(character)

    def _under_pointer(self) -> Placed | None:
        return next((p for p in self._layout()[::-1] if p.covers(*self._hands["pointer"])), None)

    def _focused(self) -> Placed | None:
        return next((placed for placed in self._layout() if placed.focused), None)

    def _click(self, target: Placed | None, y: int | None = None) -> Results:
        self._hands["focus"] = target.id if target and target.kind in FOCUSABLE else None
        if target and target.kind == "list" and y is not None:
            yield from self._choose(target, target.first_row + (y - target.box[1]) // ROW_HEIGHT)
        elif target and target.kind not in ("field", "list"):
            if target.kind == "checkbox":
                self._bind(target, not target.value)
            yield self._activate(target)

    def _choose(self, target: Placed, row: int) -> Results:
        if 0 <= row < len(target.items):
            self._bind(target, target.items[row])
            yield self._activate(target)

    def _scroll(self, notches: int) -> None:
        target = self._under_pointer()
        if target and (hidden := len(target.items) - target.box[3] // ROW_HEIGHT) > 0:
            self._hands["scrolled"][target.id] = min(max(target.first_row + notches, 0), hidden)
        else:
            self._scroll_page(notches)

    def _press(self, key: str) -> Results:
        hands, focused = self._hands, self._focused()
        chord = frozenset([*hands["held"], key])
        if result := self._shortcut(chord):
            yield result
        elif chord & {"ctrl", "alt", "meta"}:
            if chord == {"ctrl", "a"}:
                hands["selected"] = True
        elif key == "tab":
            self._move_focus(-1 if "shift" in chord else 1)
        elif focused and focused.kind == "field":
            yield from self._edit(focused, _WITH_SHIFT.get(key, key) if "shift" in chord else key)
        elif focused and focused.kind == "list":
            row = focused.items.index(focused.value) if focused.value in focused.items else -1
            if key in ("up", "down"):
                yield from self._choose(focused, row + (1 if key == "down" else -1))
        elif focused and key in ("enter", "space"):
            yield from self._click(focused)

    def _edit(self, field: Placed, key: str) -> Results:
        if key == "enter":
            yield self._activate(field)
        elif key == "backspace" or (key == "delete" and self._hands["selected"]):
            self._bind(field, "" if self._hands["selected"] else str(field.value)[:-1])
        elif key == "space" or len(key) == 1:
            self._insert(" " if key == "space" else key)

    def _insert(self, character: str) -> None:
        field = self._focused()
        if field and field.kind == "field":
            self._bind(field, ("" if self._hands["selected"] else str(field.value)) + character)

    def _move_focus(self, direction: int) -> None:
        names = [placed.id for placed in self._layout() if placed.kind in FOCUSABLE][::direction]
        if names:
            focus = self._hands["focus"]
            following = names.index(focus) + 1 if focus in names else 0
            self._hands.update(focus=names[following % len(names)], selected=False)

    def _bind(self, placed: Placed, value: Any) -> None:
        self._store.put(str(placed.widget.bind), value)
        self._hands["selected"] = False
