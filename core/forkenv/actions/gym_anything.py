"""Gym Anything's action dicts, translated to ours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import attrs

from forkenv.plumbing.structuring import structure

Point = tuple[int, int]
Names = str | tuple[str, ...]
Transition = Literal["left_down", "left_up", "middle_down", "middle_up", "right_down", "right_up"]


@attrs.frozen
class _Mouse:
    move: Point | None = None
    left_click: Point | None = None
    right_click: Point | None = None
    middle_click: Point | None = None
    double_click: Point | None = None
    triple_click: Point | None = None
    left_click_drag: tuple[Point, ...] | None = None
    right_click_drag: tuple[Point, ...] | None = None
    buttons: dict[Transition, bool] = attrs.field(factory=dict)
    scroll: int | None = None

    def actions(self) -> Iterator[dict[str, Any]]:
        if self.move:
            yield {"type": "move", "x": self.move[0], "y": self.move[1]}
        for point, button, count in (
            (self.left_click, "left", 1),
            (self.right_click, "right", 1),
            (self.middle_click, "middle", 1),
            (self.double_click, "left", 2),
            (self.triple_click, "left", 3),
        ):
            if point:
                x, y = point
                yield {"type": "click", "x": x, "y": y, "button": button, "count": count}
        for path, button in ((self.left_click_drag, "left"), (self.right_click_drag, "right")):
            if path is not None:
                yield {"type": "drag", "path": path, "button": button}
        for transition in sorted(name for name, wanted in self.buttons.items() if wanted):
            button, _, direction = transition.partition("_")
            yield {"type": f"mouse_{direction}", "button": button}
        if self.scroll is not None:
            yield {"type": "scroll", "dy": self.scroll}


@attrs.frozen
class _Keyboard:
    keys_down: Names | None = None
    text: Names | None = None
    keys: Names | None = None
    keys_up: Names | None = None

    def actions(self) -> Iterator[dict[str, Any]]:
        if self.keys_down is not None:
            yield {"type": "key_down", "keys": self.keys_down}
        if self.text is not None:
            yield {"type": "type", "text": "".join(self.text)}
        if self.keys is not None:
            yield {"type": "key", "keys": self.keys}
        if self.keys_up is not None:
            yield {"type": "key_up", "keys": self.keys_up}


@attrs.frozen
class _Devices:
    mouse: _Mouse = _Mouse()
    keyboard: _Keyboard = _Keyboard()


def translate(raw: Mapping[str, Any]) -> list[Mapping[str, Any]] | None:
    """Our dicts for one of Gym Anything's, or None if `raw` is not in one of its forms."""
    if "type" not in raw and ("mouse" in raw or "keyboard" in raw):
        devices = structure(raw, _Devices)
        return [*devices.mouse.actions(), *devices.keyboard.actions()]
    name = raw.get("type", raw.get("action"))
    if name == "screenshot":
        return []  # Every step observes.
    if name == "wait":
        renamed = {"action": "type", "time": "seconds"}
        return [{renamed.get(key, key): value for key, value in raw.items()}]
    return None
