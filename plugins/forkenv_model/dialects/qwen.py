"""Qwen's VL models: calls of the one tool `computer_use`, between <tool_call> tags."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from forkenv.kit import Size
from forkenv_model.dialects.calls import Actions, apply, terminate, wheel
from forkenv_model.dialects.contract import Dialect
from forkenv_model.text_actions import find_actions

_TOOL = "computer_use"
_PARAMETERS = {
    "coordinate": {"type": "array", "description": "[x, y], for the pointer. A drag ends there."},
    "keys": {"type": "array", "description": "For key: the keys to press together."},
    "text": {"type": "string", "description": "For type and answer."},
    "pixels": {"type": "number", "description": "For scroll, positive up; for hscroll, right."},
    "time": {"type": "number", "description": "For wait, in seconds."},
    "status": {"type": "string", "enum": ["success", "failure"], "description": "For terminate."},
}


class Qwen(Dialect):
    models: ClassVar = {r"qwen-?2\.5-?vl": 0, r"qwen-?3-?vl|qwen-?3\.[5-9]|gui-owl-1\.5": 1000}
    picture_multiple = 28

    def guide(self, size: Size) -> str:
        properties = {"action": {"type": "string", "enum": list(_FUNCTIONS)}, **_PARAMETERS}
        function = {
            "name": _TOOL,
            "description": "Work the mouse and keyboard. The screen's resolution is {}x{}.".format(
                *size
            ),
            "parameters": {"type": "object", "properties": properties, "required": ["action"]},
        }
        tool = json.dumps({"type": "function", "function": function})
        return (
            f"# Tools\n\n<tools>\n{tool}\n</tools>"
            "\n\nTo act, write a call like this. End the task with terminate, or with answer.\n"
            f'<tool_call>\n{{"name": "{_TOOL}", "arguments": {{"action": "..."}}}}\n</tool_call>'
        )

    def parse(self, text: str, size: Size) -> Actions:
        blocks = [part.partition("</tool_call>")[0] for part in text.split("<tool_call>")[1:]]
        calls = [call for block in blocks or [text] for call in _calls_in(block)]
        if not calls:
            raise ValueError(f"the reply holds no call of {_TOOL}")
        actions: Actions = []
        for call in calls:
            if call.pop("type") != _TOOL:
                raise ValueError(f"the only tool is {_TOOL}")
            given = {key: value for key, value in call.items() if value is not None}
            actions += apply(given.pop("action", None), _FUNCTIONS, [], given)
        return actions


def _calls_in(block: str) -> Actions:
    """As JSON or, from Qwen3.5 on, as <function=NAME><parameter=KEY>VALUE</parameter>."""
    function = re.match(r"\s*<function=(\w+)>", block)
    if not function:
        return find_actions(block)
    call: dict[str, Any] = {}
    for parameter in block.split("<parameter=")[1:]:
        key, _, rest = parameter.partition(">")
        call[key] = rest.partition("</parameter>")[0].removeprefix("\n").removesuffix("\n")
        if key != "text":
            with contextlib.suppress(ValueError, RecursionError):  # A bare word stays as it is.
                call[key] = json.loads(call[key])
    return [call | {"type": function[1]}]


def _place(coordinate: Sequence[float] | None) -> dict[str, int]:
    if coordinate is None:
        return {}
    x, y = coordinate
    return {"x": round(x), "y": round(y)}


def _pointing(kind: str, **fields: object) -> Callable[..., Actions]:
    return lambda coordinate=None: [{"type": kind, **_place(coordinate), **fields}]


def _scrolling(axis: str, sign: int) -> Callable[..., Actions]:
    return lambda pixels, coordinate=None: [
        {"type": "scroll", **_place(coordinate), axis: sign * wheel(pixels)}
    ]


def _drag(coordinate: Sequence[float], start_coordinate: Sequence[float] | None = None) -> Actions:
    points = [start_coordinate, coordinate] if start_coordinate else [coordinate]
    return [{"type": "drag", "path": [list(_place(point).values()) for point in points]}]


def _wait(time: float = 1) -> Actions:
    return [{"type": "wait", "seconds": time}]


_FUNCTIONS: dict[str, Callable[..., Actions]] = {
    "key": lambda keys: [{"type": "key", "keys": keys}],
    "type": lambda text: [{"type": "type", "text": text}],
    "mouse_move": _pointing("move"),
    "left_click": _pointing("click"),
    "left_click_drag": _drag,
    "right_click": _pointing("click", button="right"),
    "middle_click": _pointing("click", button="middle"),
    "double_click": _pointing("click", count=2),
    "triple_click": _pointing("click", count=3),
    "scroll": _scrolling("dy", -1),
    "hscroll": _scrolling("dx", 1),
    "wait": _wait,
    "terminate": terminate,
    "answer": lambda text: [{"type": "done", "answer": text}],
}
