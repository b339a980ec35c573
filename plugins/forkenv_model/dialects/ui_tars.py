"""UI-TARS: "Thought: ..." and then "Action: click(point='<point>x y</point>')"."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import ClassVar

from forkenv.kit import Size
from forkenv_model.dialects.calls import Actions, read_calls
from forkenv_model.dialects.contract import Dialect

_GUIDE = """\
Reply in this form, with one action:
Thought: your plan, in a few sentences
Action: the action

## Action Space
click(point='<point>x1 y1</point>')
left_double(point='<point>x1 y1</point>')
right_single(point='<point>x1 y1</point>')
drag(start_point='<point>x1 y1</point>', end_point='<point>x2 y2</point>')
hotkey(key='ctrl c') # Keys are in lower case, with spaces between them.
type(content='text') # Escape quotes as in Python. A final \\n submits.
scroll(point='<point>x1 y1</point>', direction='down') # Or up, left or right.
wait() # For five seconds.
finished(content='the answer, if one is asked for')"""
_DIRECTIONS = {"up": {"dy": -5}, "down": {"dy": 5}, "left": {"dx": -5}, "right": {"dx": 5}}


class UiTars(Dialect):
    models: ClassVar = {r"doubao.*ui-?tars": 1000, r"ui-?tars-?1\.5": 0, r"ui-?tars": 1000}
    picture_multiple = 28

    def guide(self, size: Size) -> str:
        return _GUIDE

    def parse(self, text: str, size: Size) -> Actions:
        # The last one, since a thought may quote an action. Typed text may hold the word too.
        starts = list(re.finditer(r"(?m)^\s*Action:", text)) or list(re.finditer("Action:", text))
        if not starts:
            raise ValueError('the reply holds no "Action:"')
        code = text[starts[-1].end() :].strip().strip("`")
        # It writes real line breaks inside its quotes, and a blank line between two actions.
        calls = (one.replace("\n", "\\n") for one in re.split(r"(?<=\))\n+(?=\w+\()", code.strip()))
        return read_calls("\n".join(calls), _FUNCTIONS)


def _point(text: str) -> list[int]:
    """From "<point>x y</point>", "(x,y)" or the centre of a box of four numbers."""
    numbers = [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", str(text))]
    if len(numbers) not in (2, 4):
        raise ValueError("a point is written as '<point>x y</point>'")
    return [round((numbers[axis] + numbers[axis - 2]) / 2) for axis in (0, 1)]


def _pointing(kind: str, **fields: object) -> Callable[..., Actions]:
    def action(point: str = "", start_box: str = "") -> Actions:
        x, y = _point(point or start_box)
        return [{"type": kind, "x": x, "y": y, **fields}]

    return action


def _drag(
    start_point: str = "", end_point: str = "", start_box: str = "", end_box: str = ""
) -> Actions:
    path = [_point(start_point or start_box), _point(end_point or end_box)]
    return [{"type": "drag", "path": path}]


def _scroll(point: str = "", direction: str = "", start_box: str = "") -> Actions:
    if direction not in _DIRECTIONS:
        raise ValueError("the direction is up, down, left or right")
    if point or start_box:
        return _pointing("scroll", **_DIRECTIONS[direction])(point, start_box)
    return [{"type": "scroll", **_DIRECTIONS[direction]}]


def _keys(kind: str) -> Callable[..., Actions]:
    return lambda key: [{"type": kind, "keys": re.sub(r"page (up|down)", r"page\1", key).split()}]


_FUNCTIONS: dict[str, Callable[..., Actions]] = {
    "click": _pointing("click"),
    "left_single": _pointing("click"),
    "left_double": _pointing("click", count=2),
    "right_single": _pointing("click", button="right"),
    "hover": _pointing("move"),
    "drag": _drag,
    "select": _drag,
    "scroll": _scroll,
    "hotkey": _keys("key"),
    "press": _keys("key_down"),
    "release": _keys("key_up"),
    "type": lambda content: [{"type": "type", "text": content}],
    "wait": lambda: [{"type": "wait", "seconds": 5}],
    "finished": lambda content=None: [{"type": "done", "answer": content or None}],
    "call_user": lambda: [{"type": "done", "success": False}],
}
