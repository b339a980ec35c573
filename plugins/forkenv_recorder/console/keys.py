"""What a terminal sends for its keys, as actions."""

from __future__ import annotations

import re
from collections.abc import Iterator

from forkenv_recorder.console.person import Action

_PIECE = re.compile(
    r"(?P<text>[^\0-\x1f\x7f]+)"
    r"|\x1b[\[O](?P<number>\d*)(?:;(?P<held>\d+))?[0-?]*(?P<last>[@-~])"
    r"|(?P<alt>\x1b(?!\x1b))?(?P<key>.)",
    re.DOTALL,
)
_CONTROLS = {"\r": "enter", "\n": "enter", "\t": "tab", "\x7f": "backspace", "\x1b": "escape"}
_CONTROLS |= {"\0": "ctrl+space", " ": "space"}
_BY_LETTER = {"A": "up", "B": "down", "C": "right", "D": "left", "H": "home", "F": "end"}
_BY_LETTER |= {"P": "f1", "Q": "f2", "R": "f3", "S": "f4", "Z": "shift+tab"}
_BY_NUMBER = {1: "home", 2: "insert", 3: "delete", 4: "end", 5: "pageup", 6: "pagedown"}
_BY_NUMBER |= {code: f"f{n}" for n, code in enumerate((15, 17, 18, 19, 20, 21, 23, 24), 5)}
_MODIFIERS = ((4, "ctrl"), (2, "alt"), (1, "shift"))


def actions_for(typed: str) -> Iterator[Action]:
    """A sequence that names no key, as a report of the mouse does, gives nothing."""
    for piece in _PIECE.finditer(typed):
        if piece["text"]:
            yield {"type": "type", "text": piece["text"]}
        elif keys := _chord(piece):
            yield {"type": "key", "keys": keys}


def _chord(piece: re.Match[str]) -> str | None:
    if key := piece["key"]:
        name = _CONTROLS.get(key) or (f"ctrl+{chr(ord(key) + 64).lower()}" if key < " " else key)
        return f"alt+{name}" if piece["alt"] else name
    is_numbered = piece["last"] == "~"
    found = _BY_NUMBER.get(int(piece["number"] or 0)) if is_numbered else None
    held = int(piece["held"] or 1) - 1
    if named := found or _BY_LETTER.get(piece["last"]):
        return "+".join([*(name for bit, name in _MODIFIERS if held & bit), named])
    return None
