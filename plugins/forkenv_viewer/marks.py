"""Where on the screen a step's actions happened, for the page and the GIF to draw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

_POINTING = ("click", "move", "scroll", "mouse_down", "mouse_up")


def marks_of(actions: Sequence[Mapping[str, Any]]) -> list[list[tuple[int, int]]]:
    """One path for each pointer action. Most have a single point."""
    marks = []
    for action in actions:
        if action["type"] == "drag":
            points = action.get("path", ())
        else:
            points = [(action.get("x"), action.get("y"))] * (action["type"] in _POINTING)
        # A driver may have an action of the same name that means something else.
        if path := [
            (p[0], p[1])
            for p in points
            if isinstance(p, list | tuple) and [*map(type, p)] == [int, int]
        ]:
            marks.append(path)
    return marks
