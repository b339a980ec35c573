"""Our recorded actions in Gym Anything's forms, which its verifiers look for in `traj`."""

from __future__ import annotations

import re

from forkenv_gym_anything.specs import Table

_CLICKS = {2: "double_click", 3: "triple_click"}
_KEY_ACTIONS = {"key": "keys", "key_down": "keys_down", "key_up": "keys_up"}


def in_both_forms(action: Table) -> Table:
    """Our keys, and beside them theirs, such as "mouse" or "keyboard"."""
    return action | _theirs(action)


def _theirs(action: Table) -> Table:
    kind = action["type"]
    if kind == "type":
        return {"keyboard": {"text": action["text"]}}
    if kind in _KEY_ACTIONS:
        return {"keyboard": {_KEY_ACTIONS[kind]: _key_names(action["keys"])}}
    if kind == "wait":
        return {"action": "wait", "time": action["seconds"]}
    mouse = _mouse(action)
    return {"mouse": mouse} if mouse else {}


def _mouse(action: Table) -> Table:
    point = [action.get("x"), action.get("y")]
    move = {"move": point} if "x" in action else {}
    match action["type"]:
        case "move":
            return move
        case "click" if action["button"] == "left" and action["count"] in _CLICKS:
            return {_CLICKS[action["count"]]: point}
        case "click":
            return {f"{action['button']}_click": point}
        case "drag":
            return {f"{action['button']}_click_drag": action["path"]}
        case "scroll":
            return move | {"scroll": action["dy"]}
        case "mouse_down":
            return move | {"buttons": {f"{action['button']}_down": True}}
        case "mouse_up":
            return move | {"buttons": {f"{action['button']}_up": True}}
    return {}


def _key_names(keys: str | list[str]) -> list[str]:
    if isinstance(keys, str):
        return re.split(r"(?<=[^+])\+", keys)  # So that "ctrl++" ends with the plus key.
    return keys
