"""The providers' computer-use tool, translated to the core's pointer and keyboard."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import attrs
from PIL import Image
from pydantic import TypeAdapter
from pydantic_ai import ToolCallPart, ToolDefinition
from pydantic_ai import computer_use as use

ARGUMENTS = TypeAdapter(use.ComputerArgs)
DEFINITION = ToolDefinition(
    name="computer",
    description="Use the mouse and the keyboard, and see the screen.",
    parameters_json_schema=ARGUMENTS.json_schema(),
    tool_kind=use.COMPUTER_KIND,
)
COVERED = {
    "click",
    "move",
    "drag",
    "scroll",
    "mouse_down",
    "mouse_up",
    "type",
    "key",
    "key_down",
    "key_up",
    "wait",
}
_DIRECTIONS = {"up": ("dy", -1), "down": ("dy", 1), "left": ("dx", -1), "right": ("dx", 1)}
_MOST_REPEATS = 1000


def approval_needed(call: ToolCallPart) -> str | None:
    """Why the provider wants a person to approve this call, if it does."""
    details = call.provider_details or {}
    # pydantic-ai passes OpenAI's checks on only inside the raw item.
    checks = details.get("computer_call", {}).get("pending_safety_checks")
    reason = details.get("confirmation", checks or None)
    return None if reason is None else str(reason)


@attrs.define
class Computer:
    """Providers shrink a large screenshot, and their positions with it, so we shrink it first."""

    screen_size: tuple[int, int]
    longest_side: int
    pointer: tuple[int, int] = (0, 0)
    """As the model counts."""

    @property
    def _scale(self) -> float:
        return max(1.0, max(self.screen_size) / self.longest_side)

    @property
    def display_size(self) -> tuple[int, int]:
        width, height = (max(1, round(side / self._scale)) for side in self.screen_size)
        return width, height

    def shrunk(self, screen: Image.Image) -> Image.Image:
        return screen.resize(self.display_size, Image.Resampling.LANCZOS)

    def translate(self, action: use.ComputerToolAction) -> Iterator[dict[str, Any]]:
        held = list(getattr(action, "modifiers", ()))
        yield from [{"type": "key_down", "keys": held}] * bool(held)
        yield from self._plain(action)
        yield from [{"type": "key_up", "keys": held}] * bool(held)

    def answers(
        self, action: use.ComputerToolAction, screen: Image.Image
    ) -> list[str | Image.Image]:
        """What an action that only looks has found."""
        if isinstance(action, use.CursorPosition):
            return [f"The pointer is at {self.pointer}."]
        if isinstance(action, use.Zoom):
            box = action.region
            left, top, right, bottom = (
                n * self._scale for n in (box.left, box.top, box.right, box.bottom)
            )
            return [screen.crop((left, top, min(right, screen.width), min(bottom, screen.height)))]
        return []

    def _plain(self, action: use.ComputerToolAction) -> Iterator[dict[str, Any]]:
        match action:
            case use.Click():
                yield {
                    "type": "click",
                    **self._at(action),
                    "button": action.button,
                    "count": action.count,
                }
            case use.MouseMove():
                yield {"type": "move", **self._at(action)}
            case use.Drag():
                yield {"type": "drag", "path": [list(self._at(p).values()) for p in action.path]}
            case use.MouseDown() | use.MouseUp():
                yield {"type": action.type, "button": action.button}
            case use.Scroll():
                axis, sign = _DIRECTIONS[action.direction]
                yield {"type": "scroll", **self._at(action), axis: sign * action.amount}
            case use.TypeText():
                yield {"type": "type", "text": action.text}
            case use.PressKeys():
                if action.repeat > _MOST_REPEATS:
                    raise ValueError(f"repeat must be at most {_MOST_REPEATS}")
                yield from [{"type": "key", "keys": list(action.keys)}] * action.repeat
            case use.HoldKeys():
                yield {"type": "key_down", "keys": list(action.keys)}
                yield {"type": "wait", "seconds": action.seconds}
                yield {"type": "key_up", "keys": list(action.keys)}
            case use.Wait():
                yield {"type": "wait", "seconds": action.seconds}
            case use.Zoom() if (
                action.region.left >= self.display_size[0]
                or action.region.top >= self.display_size[1]
            ):
                raise ValueError("the region is outside the screen")

    def _at(self, place: Any) -> dict[str, int]:
        if place.x is not None:
            self.pointer = place.x, place.y
        return {axis: int(n * self._scale) for axis, n in zip("xy", self.pointer, strict=True)}
