"""A step's actions, and where they happened, for the page and the GIF to draw."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from forkenv import Step
from forkenv.kit import action_text, jsonable

Point = tuple[int, int]

_POINTING = ("click", "move", "scroll", "mouse_down", "mouse_up")
# A robot's actions are recorded with these factors, which change nothing while they are 1.
_NEUTRAL = [("speed", 1), ("extension", 1), ("repeat", 1)]
_OUTLINE_LINE = re.compile(r'^ *\[([^\]\s]+)\] (\S+(?: "(?:[^"\\]|\\.)*")?)', re.MULTILINE)


@attrs.frozen
class Element:
    """What an element action reached, as far as the record tells."""

    name: str | None
    """As in `button "Save"`."""
    row: str | None
    """The text that tells it from its look-alikes."""
    id: str | None
    """Its id in the outline."""
    box: Sequence[float] | None
    """[x, y, width, height] on the screen."""


def action_words(action: Mapping[str, Any]) -> str:
    """The whole action, less the fields that say nothing."""
    fields = {key: value for key, value in jsonable(action).items() if value is not None}
    if all(key in fields for key, _ in _NEUTRAL):
        fields = {key: value for key, value in fields.items() if (key, value) not in _NEUTRAL}
    return action_text(fields, sys.maxsize)


def marks_of(actions: Sequence[Mapping[str, Any]]) -> list[list[Point]]:
    """One path for each pointer action. Most have a single point."""
    paths = [_path_of(action) for action in actions]
    return [path for path in paths if path]


def elements_of(step: Step, outline: Any = None) -> list[Element]:
    """`outline` is the accessibility outline that was observed before the step, if any."""
    elements = []
    for action, target in zip(step.executed, step.targets, strict=True):
        described = target if isinstance(target, Mapping) else {}
        if described or "selector" in action:
            elements.append(_element(action, described, outline))
    return [element for element in elements if element.name or element.box]


def _element(action: Mapping[str, Any], target: Mapping[str, Any], outline: Any) -> Element:
    names = dict(_OUTLINE_LINE.findall(outline)) if isinstance(outline, str) else {}
    name = target.get("kind") or target.get("role")
    if name and target.get("name"):
        name = f"{name} {json.dumps(str(target['name']), ensure_ascii=False)}"
    given = target.get("id", action.get("id"))
    candidates = [id_ for id_ in names if names[id_] == name] if given is None else [str(given)]
    id_ = candidates[0] if len(candidates) == 1 else None
    box, row = target.get("box"), target.get("row")
    return Element(
        name=str(name) if name else names.get(id_),
        row=str(row) if row else None,
        id=id_,
        box=box if _are_numbers(box, 4) else None,
    )


def _path_of(action: Mapping[str, Any]) -> list[Point]:
    points = []
    if action["type"] == "drag" and isinstance(action.get("path"), list | tuple):
        points = list(action["path"])
    elif action["type"] in _POINTING:
        points = [(action.get("x"), action.get("y"))]
    # A driver may have an action of the same name that means something else.
    return [(point[0], point[1]) for point in points if _are_numbers(point, 2)]


def _are_numbers(value: Any, count: int) -> bool:
    if not isinstance(value, list | tuple) or len(value) != count:
        return False
    return all(type(item) in (int, float) for item in value)
