"""The screen as the model sees it.

A provider shrinks a picture that is too large without saying so, and the model then gives positions
in the smaller picture. So we shrink it first, and scale positions both ways.

The limit goes by the model's name. Claude's is 1.15 megapixels and 1,568 pixels on the long side,
OpenAI's 768 on the short side and 2,048 on the long, and Gemini's 3,072. Newer models take more:
set `most_pixels` and `longest_side`. A dialect that counts in pixels gets sides that are multiples
of 28, which its server leaves as they are.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs
from PIL import Image

from forkenv.kit import Size

POINTER_ACTIONS = frozenset({"click", "move", "drag", "scroll", "mouse_down", "mouse_up"})


@attrs.frozen
class Limits:
    """The largest picture that reaches the model as it is, in pixels."""

    long_side: float = math.inf
    short_side: float = math.inf
    area: float = math.inf
    multiple: int = 1
    """What the model needs each side to be a multiple of."""

    @classmethod
    def of_model(cls, provider: str, name: str) -> Limits:
        """The strictest that its maker documents. The name counts too, for the sake of gateways."""
        if provider == "anthropic" or "claude" in name:
            return cls(long_side=1568, area=1_150_000)
        if re.search(r"(^|/)(gpt-|o\d|computer-use)", name):
            return cls(long_side=2048, short_side=768)
        if "gemini" in name:
            return cls(long_side=3072)
        return cls()

    def fit(self, size: Size) -> Size:
        width, height = size
        factor = min(
            1.0,
            self.long_side / max(size),
            self.short_side / min(size),
            math.sqrt(self.area / (width * height)),
        )
        # Rounded down to stay inside the limit, but 767.9999999 is 768.
        across, down = (max(1, int(side * factor + 1e-6) // self.multiple) for side in size)
        return across * self.multiple, down * self.multiple

    def shrink(self, picture: Image.Image) -> Image.Image:
        return picture.resize(self.fit(picture.size), Image.Resampling.LANCZOS)


@attrs.frozen
class Display:
    """A screen's true size, and that in which the model counts: its picture's, or a grid's."""

    screen_size: Size
    shown_size: Size

    def to_screen(self, action: Mapping[str, Any]) -> dict[str, Any]:
        return _scaled(action, self.shown_size, self.screen_size)

    def to_shown(self, action: Mapping[str, Any]) -> dict[str, Any]:
        return _scaled(action, self.screen_size, self.shown_size)

    def point_on_screen(self, x: int, y: int) -> list[int]:
        return _rescaled([x, y], self.shown_size, self.screen_size)

    def shown_point(self, x: int, y: int) -> list[int]:
        return _rescaled([x, y], self.screen_size, self.shown_size)


def pointer_after(actions: Iterable[Mapping[str, Any]], before: Size | None) -> Size | None:
    """Where these valid actions leave the pointer. None means that nothing has moved it yet."""
    pointer = before
    for action in actions:
        if action["type"] == "drag":
            pointer = action["path"][-1][0], action["path"][-1][1]
        elif action["type"] in POINTER_ACTIONS and action.get("x") is not None:
            pointer = action["x"], action["y"]
    return pointer


def from_the_pointer(
    actions: Iterable[dict[str, Any]], pointer: Size | None
) -> list[dict[str, Any]]:
    """Complete each click that has no position, and each drag that has only its end."""
    completed = []
    for action in actions:
        is_click = action["type"] == "click" and "x" not in action
        if action["type"] == "drag" and not all(len(point) == 2 for point in action["path"]):
            raise ValueError("a drag needs a position to end at")
        if is_click or (action["type"] == "drag" and len(action["path"]) == 1):
            if pointer is None:
                raise ValueError("the pointer has not been moved yet, so say where to start")
            x, y = pointer
            action = action | (
                {"x": x, "y": y} if is_click else {"path": [[x, y], *action["path"]]}
            )
        pointer = pointer_after([action], pointer)
        completed.append(action)
    return completed


def _scaled(action: Mapping[str, Any], source: Size, target: Size) -> dict[str, Any]:
    """What is malformed is left as it is, for the environment to explain."""
    scaled = dict(action)
    if not isinstance(action.get("type"), str) or action["type"] not in POINTER_ACTIONS:
        return scaled
    if "x" in action and "y" in action:
        scaled["x"], scaled["y"] = _scaled_point([action["x"], action["y"]], source, target)
    if isinstance(action.get("path"), list | tuple):
        scaled["path"] = [_scaled_point(point, source, target) for point in action["path"]]
    return scaled


def _scaled_point(point: Any, source: Size, target: Size) -> Any:
    if not isinstance(point, list | tuple) or [type(n) for n in point] != [int, int]:
        return point
    return _rescaled(point, source, target)


def _rescaled(point: Sequence[int], source: Size, target: Size) -> list[int]:
    """The far edge, which a grid from 0 to 1000 includes, is the last pixel."""
    sides = zip(point, source, target, strict=True)
    return [new - 1 if n == old != new else n * new // old for n, old, new in sides]
