"""From keys and text to QEMU's key codes: those of a US keyboard, or of a spare key."""

from __future__ import annotations

import string
from collections.abc import Iterable, Iterator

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


def is_on_us_keyboard(key: str) -> bool:
    return key in _CODES or key in US_SHIFTED


def keys_of(action: Input) -> Iterator[str]:
    """Each character that is typed, and each key that is pressed."""
    for event in action.events:
        if isinstance(event, Text):
            yield from event.text
        elif isinstance(event, Key) and event.down:
            yield event.key


def require_typeable(action: Input) -> None:
    for key in keys_of(action):
        if not is_on_us_keyboard(key):
            raise InvalidAction(
                f"{key!r} (U+{ord(key):04X}) cannot be typed: the VM has a US keyboard, which has"
                " the printable ASCII characters. Only an image from `forkenv qemu build-image`"
                " takes any text. Nothing was sent."
            )


@attrs.frozen
class KeyPosition:
    """Where a character is: QEMU's code for its key, and whether it needs Shift."""

    code: str
    shifted: bool


def us_position(key: str) -> KeyPosition:
    return KeyPosition(_CODES[US_SHIFTED.get(key, key)], key in US_SHIFTED)


@attrs.define
class Keyboard:
    """Knows of Shift and CapsLock from what it has sent, and is saved with a checkpoint."""

    shift: bool = False
    caps_lock: bool = False
    held: dict[str, KeyPosition] = attrs.field(factory=dict)

    def press(self, key: str, place: KeyPosition) -> Stroke:
        if key == "shift":
            self.shift = True
        elif key == "capslock":
            self.caps_lock = not self.caps_lock
        self.held[key] = place
        if place.shifted and not self.shift:
            return ("shift", True), (place.code, True)
        return ((place.code, True),)

    def release(self, key: str) -> Stroke:
        if key == "shift":
            self.shift = False
        if key not in self.held and not is_on_us_keyboard(key):
            return ()
        place = self.held.pop(key, None) or us_position(key)
        if place.shifted and not self.shift:
            return (place.code, False), ("shift", False)
        return ((place.code, False),)

    def text(self, places: Iterable[KeyPosition]) -> Iterator[Stroke]:
        caps_lock = [_tap("caps_lock")] if self.caps_lock else []
        yield from caps_lock
        for place in places:
            if place.shifted == self.shift:
                yield _tap(place.code)
            else:
                yield ("shift", place.shifted), *_tap(place.code), ("shift", self.shift)
        yield from caps_lock


def _tap(code: str) -> Stroke:
    return (code, True), (code, False)
