"""The bytes that a terminal sends for keys."""

from __future__ import annotations

from collections.abc import Iterable

from forkenv import Key, Text
from forkenv.actions import US_SHIFTED

ESCAPE = "\x1b"
_MODIFIER_BITS = {"shift": 1, "alt": 2, "ctrl": 4}
_WITH_SHIFT = {plain: shifted for shifted, plain in US_SHIFTED.items()}
_CHARACTERS = {"enter": "\r", "tab": "\t", "space": " ", "backspace": "\x7f", "escape": ESCAPE}
_ARROWS = {"up": "A", "down": "B", "right": "C", "left": "D"}
_CURSOR_KEYS = _ARROWS | {"home": "H", "end": "F"}
_F1_TO_F4 = {"f1": "P", "f2": "Q", "f3": "R", "f4": "S"}
_NUMBERED = {"insert": 2, "delete": 3, "pageup": 5, "pagedown": 6, "f5": 15}
_NUMBERED |= {"f6": 17, "f7": 18, "f8": 19, "f9": 20, "f10": 21, "f11": 23, "f12": 24}


class Keyboard:
    """That of xterm."""

    TERM = "xterm-256color"

    def __init__(self) -> None:
        self._held: set[str] = set()

    def bytes_for(self, events: Iterable[object], application_keys: bool) -> bytes:
        typed = []
        for event in events:
            match event:
                case Text(text):
                    typed.append(text.replace("\n", "\r"))
                case Key(key, True) if key in _MODIFIER_BITS:
                    self._held.add(key)
                case Key(key, False):
                    self._held.discard(key)
                case Key(key, True):
                    typed.append(self._sequence(key, application_keys) or self._character(key))
        return "".join(typed).encode()

    def _sequence(self, key: str, application_keys: bool) -> str | None:
        bits = sum(_MODIFIER_BITS[modifier] for modifier in self._held)
        modifiers = f";{bits + 1}" if bits else ""
        if key in _NUMBERED:
            return f"{ESCAPE}[{_NUMBERED[key]}{modifiers}~"
        if letter := _CURSOR_KEYS.get(key) or _F1_TO_F4.get(key):
            if modifiers:
                return f"{ESCAPE}[1{modifiers}{letter}"
            return f"{ESCAPE}{'O' if application_keys or key in _F1_TO_F4 else '['}{letter}"
        return f"{ESCAPE}[Z" if key == "tab" and "shift" in self._held else None

    def _character(self, key: str) -> str:
        """Empty for a key that a terminal never hears of, such as CapsLock."""
        sent = key if len(key) == 1 else _CHARACTERS.get(key, "")
        if "shift" in self._held and len(key) == 1:
            sent = _WITH_SHIFT.get(key, key.upper())
        if "ctrl" in self._held and len(sent) == 1 and (sent == " " or "@" <= sent <= "~"):
            sent = chr(ord(sent) & 0x1F)
        return self._with_alt(sent)

    def _with_alt(self, sent: str) -> str:
        return ESCAPE + sent if "alt" in self._held and sent else sent


class LinuxConsoleKeyboard(Keyboard):
    """Runs of formats 1 and 2 were recorded on this kind of terminal, and are replayed on it."""

    TERM = "linux"

    def _sequence(self, key: str, application_keys: bool) -> str | None:
        if key in _ARROWS:
            return f"{ESCAPE}{'O' if application_keys else '['}{_ARROWS[key]}"
        endings = {name: f"{n}~" for name, n in (_NUMBERED | {"home": 1, "end": 4}).items()}
        endings |= {f"f{number}": f"[{letter}" for number, letter in enumerate("ABCDE", 1)}
        return self._with_alt(f"{ESCAPE}[{endings[key]}") if key in endings else None
