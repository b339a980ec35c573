"""From keys and text to QEMU's key codes, for a guest with the US layout."""

from __future__ import annotations

import string
from collections.abc import Iterator

import attrs

from forkenv import Input, InvalidAction, Key, Text
from forkenv.actions import NAMED_KEYS, US_SHIFTED

Stroke = tuple[tuple[str, bool], ...]
"""Presses and releases that are sent as one, so that no delay between them makes a key repeat."""

_CODES = {name: name for name in (*NAMED_KEYS, *string.ascii_lowercase, *string.digits)} | {
    "meta": "meta_l",
    "enter": "ret",
    "escape": "esc",
    "space": "spc",
    "pageup": "pgup",
    "pagedown": "pgdn",
    "capslock": "caps_lock",
    "numlock": "num_lock",
    "scrolllock": "scroll_lock",
    "printscreen": "print",
    "menu": "compose",
    "\n": "ret",
    "\t": "tab",
    " ": "spc",
    "`": "grave_accent",
    "-": "minus",
    "=": "equal",
    "[": "bracket_left",
    "]": "bracket_right",
    "\\": "backslash",
    ";": "semicolon",
    "'": "apostrophe",
    ",": "comma",
    ".": "dot",
    "/": "slash",
}


def require_typeable(action: Input) -> None:
    for event in action.events:
        keys = (
            event.text if isinstance(event, Text) else [event.key] if isinstance(event, Key) else ()
        )
        for key in keys:
            if key not in _CODES and key not in US_SHIFTED:
                raise InvalidAction(
                    f"{key!r} (U+{ord(key):04X}) cannot be typed: the VM has a US keyboard, which"
                    " has the printable ASCII characters. Nothing was sent."
                )


@attrs.define
class Keyboard:
    """Knows of Shift and CapsLock from what it has sent, and is saved with a checkpoint."""

    shift: bool = False
    caps_lock: bool = False

    def key(self, event: Key) -> Stroke:
        if event.key == "shift":
            self.shift = event.down
        elif event.key == "capslock" and event.down:
            self.caps_lock = not self.caps_lock
        change = (_code(event.key), event.down)
        if event.key not in US_SHIFTED or self.shift:
            return (change,)
        return (("shift", True), change) if event.down else (change, ("shift", False))

    def text(self, text: str) -> Iterator[Stroke]:
        caps_lock = [_tap("caps_lock")] if self.caps_lock else []
        yield from caps_lock
        for character in text:
            stroke, shifted = _tap(_code(character)), character in US_SHIFTED
            if shifted != self.shift:
                stroke = (("shift", shifted), *stroke, ("shift", self.shift))
            yield stroke
        yield from caps_lock


def _code(key: str) -> str:
    return _CODES[US_SHIFTED.get(key, key)]


def _tap(code: str) -> Stroke:
    return (code, True), (code, False)
