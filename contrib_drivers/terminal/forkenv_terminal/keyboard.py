"""The bytes that the Linux console sends for keys."""

from __future__ import annotations

from collections.abc import Iterable

from forkenv import Key, Text
from forkenv.actions import US_SHIFTED

ESCAPE = "\x1b"
_MODIFIERS = ("ctrl", "alt", "shift")
_WITH_SHIFT = {plain: shifted for shifted, plain in US_SHIFTED.items()}
_ARROWS = {"up": "A", "down": "B", "right": "C", "left": "D"}
_NUMBERED = {"home": 1, "insert": 2, "delete": 3, "end": 4, "pageup": 5, "pagedown": 6}
_NUMBERED |= {"f6": 17, "f7": 18, "f8": 19, "f9": 20, "f10": 21, "f11": 23, "f12": 24}
_SEQUENCES = {
    "enter": "\r",
    "tab": "\t",
    "space": " ",
    "backspace": "\x7f",
    "escape": ESCAPE,
    **{name: f"{ESCAPE}[{number}~" for name, number in _NUMBERED.items()},
    **{f"f{number}": f"{ESCAPE}[[{letter}" for number, letter in enumerate("ABCDE", 1)},
}


class Keyboard:
    def __init__(self) -> None:
        self._held: set[str] = set()

    def bytes_for(self, events: Iterable[object], application_keys: bool) -> bytes:
        typed = []
        for event in events:
            match event:
                case Text(text):
                    typed.append(text.replace("\n", "\r"))
                case Key(key, True) if key in _MODIFIERS:
                    self._held.add(key)
                case Key(key, False):
                    self._held.discard(key)
                case Key(key, True):
                    typed.append(self._sequence(key, application_keys))
        return "".join(typed).encode()

    def _sequence(self, key: str, application_keys: bool) -> str:
        """Empty for a key that a terminal never hears of, such as CapsLock."""
        if key in _ARROWS:
            return f"{ESCAPE}{'O' if application_keys else '['}{_ARROWS[key]}"
        sent = key if len(key) == 1 else _SEQUENCES.get(key, "")
        if "shift" in self._held and len(key) == 1:
            sent = _WITH_SHIFT.get(key, key.upper())
        if "ctrl" in self._held and len(sent) == 1 and (sent == " " or "@" <= sent <= "~"):
            sent = chr(ord(sent) & 0x1F)
        return ESCAPE + sent if "alt" in self._held and sent else sent
