"""The providers' computer-use tool, translated to the core's pointer and keyboard."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from PIL import Image
from pydantic import TypeAdapter
from pydantic_ai import ToolCallPart, ToolDefinition, computer_use as use

from forkenv.actions import parse_keys
from forkenv.kit import Size
from forkenv_model.display import POINTER_ACTIONS, Display

ARGUMENTS = TypeAdapter(use.ComputerArgs)
DEFINITION = ToolDefinition(
    name="computer",
    description="Use the mouse and the keyboard, and see the screen.",
    parameters_json_schema=ARGUMENTS.json_schema(),
    tool_kind=use.COMPUTER_KIND,
)
COVERED = POINTER_ACTIONS | {"type", "key", "key_down", "key_up", "wait"}
_DIRECTIONS = {"up": ("dy", -1), "down": ("dy", 1), "left": ("dx", -1), "right": ("dx", 1)}
_MOST_REPEATS = 1000
LOOKS = (use.Screenshot, use.Zoom)


def is_call(call: ToolCallPart) -> bool:
    return call.tool_kind == DEFINITION.tool_kind


def asked_by(call: ToolCallPart) -> list[use.ComputerToolAction]:
    """Its actions, with every spelling of a key that the core knows. Raises `ValueError`."""
    arguments = call.args_as_dict(raise_if_invalid=True)
    if isinstance(arguments.get("actions"), list):
        arguments = {"actions": [_respelled(action) for action in arguments["actions"]]}
    return ARGUMENTS.validate_python(arguments)["actions"]


def _respelled(action: Any) -> Any:
    for field in ("keys", "modifiers") if isinstance(action, dict) else ():
        keys = action.get(field)
        if keys and isinstance(keys, list | tuple) and all(isinstance(key, str) for key in keys):
            spelled = ["super" if key == "meta" else key for key in parse_keys(keys)]
            action = action | {field: spelled}
    return action


def step_length(action: use.ComputerToolAction) -> int:
    """How many of the core's actions it became."""
    if isinstance(action, LOOKS):
        return 0
    return sum(1 for _ in translate(action, Display((1, 1), (1, 1)), (0, 0)))


def outcome(call: ToolCallPart, results: Sequence[Mapping[str, Any]]) -> use.ComputerResult:
    """How far a call got, given the results of the core's actions that it became."""
    asked, start = asked_by(call), 0
    for performed, action in enumerate(asked):
        own = results[start : (start := start + step_length(action))]
        if errors := [result["error"] for result in own if not result["ok"]]:
            return {"performed": performed, "error": str(errors[0])}
    return {"performed": len(asked)}


def approval_needed(call: ToolCallPart) -> str | None:
    """Why the provider wants a person to approve this call, if it does."""
    details = call.provider_details or {}
    if "confirmation" in details:
        return str(details["confirmation"])
    # pydantic-ai passes OpenAI's checks on only inside the raw item.
    checks = details.get("computer_call", {}).get("pending_safety_checks")
    return str(checks) if checks else None


def translate(
    action: use.ComputerToolAction, display: Display, pointer: Size | None
) -> Iterator[dict[str, Any]]:
    """The core's actions for one of the tool's. Like `pointer`, they count in screen pixels."""
    held = list(getattr(action, "modifiers", ()))
    if held:
        yield {"type": "key_down", "keys": held}
    yield from _without_modifiers(action, display, pointer)
    if held:
        yield {"type": "key_up", "keys": held}


def answer(
    action: use.ComputerToolAction, screen: Image.Image, display: Display, pointer: Size | None
) -> str | Image.Image | None:
    """What an action that only looks has found."""
    if isinstance(action, use.CursorPosition):
        if pointer is None:
            return "The pointer has not been moved yet."
        return f"The pointer is at {tuple(display.shown_point(*pointer))}."
    if isinstance(action, use.Zoom):
        left, top = display.point_on_screen(action.region.left, action.region.top)
        right, bottom = display.point_on_screen(action.region.right, action.region.bottom)
        if left >= screen.width or top >= screen.height:
            return "The region is outside the screen."
        return screen.crop((left, top, min(right, screen.width), min(bottom, screen.height)))
    return None


def _without_modifiers(
    action: use.ComputerToolAction, display: Display, pointer: Size | None
) -> Iterator[dict[str, Any]]:
    match action:
        case use.Click():
            place = _place(action, display, pointer)
            if not place:
                raise ValueError("the pointer has not been moved yet, so give the click a position")
            yield {"type": "click", **place, "button": action.button, "count": action.count}
        case use.MouseMove():
            yield {"type": "move", **_place(action, display, pointer)}
        case use.Drag():
            yield {"type": "drag", "path": [display.point_on_screen(p.x, p.y) for p in action.path]}
        case use.MouseDown() | use.MouseUp():
            yield {"type": action.type, "button": action.button}
        case use.Scroll():
            axis, sign = _DIRECTIONS[action.direction]
            yield {"type": "scroll", **_place(action, display, pointer), axis: sign * action.amount}
        case use.TypeText():
            yield {"type": "type", "text": action.text}
        case use.PressKeys():
            if action.repeat > _MOST_REPEATS:
                raise ValueError(f"repeat must be at most {_MOST_REPEATS}")
            for _ in range(action.repeat):
                yield {"type": "key", "keys": list(action.keys)}
        case use.HoldKeys():
            yield {"type": "key_down", "keys": list(action.keys)}
            yield {"type": "wait", "seconds": action.seconds}
            yield {"type": "key_up", "keys": list(action.keys)}
        case use.Wait():
            yield {"type": "wait", "seconds": action.seconds}
        case use.Zoom():
            width, height = display.shown_size
            if action.region.left >= width or action.region.top >= height:
                raise ValueError("the region is outside the screen")


def _place(
    action: use.Click | use.MouseMove | use.Scroll, display: Display, pointer: Size | None
) -> dict[str, int]:
    """The action's own position, or else the pointer's if that is known."""
    if action.x is not None and action.y is not None:
        x, y = display.point_on_screen(action.x, action.y)
        return {"x": x, "y": y}
    return {"x": pointer[0], "y": pointer[1]} if pointer else {}
