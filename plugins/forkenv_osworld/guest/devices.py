"""Pointer and keyboard, through pyautogui where it is right and its X library where it is not."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pyautogui
from Xlib import X, display

# Multimedia keys, on which no task depends. At two levels each they hold 96 characters.
_SPARE_KEYCODES = range(208, 256)
_UNICODE = 0x0100_0000


def main(calls: list[list[Any]], foreign: str) -> None:
    """`foreign` is each character of the action that a US keyboard lacks."""
    pyautogui.FAILSAFE, pyautogui.PAUSE = False, 0
    keyboard = Keyboard(foreign)
    ours: dict[str, Any] = {"type": keyboard.type, "symbol": keyboard.symbol}
    for name, *arguments in calls:
        (ours.get(name) or getattr(pyautogui, name))(*arguments)


class Keyboard:
    def __init__(self, foreign: str) -> None:
        self._x = display.Display()
        self._slots = self._lend(foreign) if foreign else {}

    def type(self, text: str) -> None:
        with self._plain_modifiers():
            for character in text:
                if character in self._slots:
                    self.symbol(character, True)
                    self.symbol(character, False)
                elif character == "<":  # pyautogui finds it on another key, and types ">".
                    pyautogui.hotkey("shift", ",")
                else:
                    pyautogui.write(character)

    def symbol(self, character: str, down: bool) -> None:
        keycode, shifted = self._slots[character]
        if shifted and down:
            pyautogui.keyDown("shift")
        self._x.xtest_fake_input(X.KeyPress if down else X.KeyRelease, keycode)
        self._x.sync()
        if shifted and not down:
            pyautogui.keyUp("shift")

    @contextlib.contextmanager
    def _plain_modifiers(self) -> Iterator[None]:
        held = self._x.screen().root.query_pointer().mask
        with contextlib.ExitStack() as afterwards:
            if held & X.ShiftMask:
                pyautogui.keyUp("shift")
                afterwards.callback(pyautogui.keyDown, "shift")
            if held & X.LockMask:
                pyautogui.press("capslock")
                afterwards.callback(pyautogui.press, "capslock")
            yield

    def _lend(self, characters: str) -> dict[str, tuple[int, int]]:
        """Put the characters on spare keys and leave them there, since programs read keys late."""
        first = _SPARE_KEYCODES[0]
        mapping = self._x.get_keyboard_mapping(first, len(_SPARE_KEYCODES))
        held = {(k, level): mapping[k - first][level] for k in _SPARE_KEYCODES for level in (1, 0)}
        wanted = {c: ord(c) if ord(c) < 0x100 else _UNICODE + ord(c) for c in characters}
        slot_of = {keysym: slot for slot, keysym in held.items() if keysym in wanted.values()}
        free = [slot for slot in held if slot not in slot_of.values()]
        # Keys that were lent before are taken last.
        free.sort(key=lambda s: _is_character(held[s]) and (not s[1] or held[s] != held[s[0], 0]))
        missing = [keysym for keysym in wanted.values() if keysym not in slot_of]
        for keysym, slot in zip(missing, free, strict=False):
            held[slot], slot_of[keysym] = keysym, slot
        if missing:
            # Both levels are always given, or the server would fill in a letter's other case.
            rows = [(held[k, 0] or held[k, 1], held[k, 1] or held[k, 0]) for k in _SPARE_KEYCODES]
            self._x.change_keyboard_mapping(first, rows)
            self._x.sync()
        return {character: slot_of[keysym] for character, keysym in wanted.items()}


def _is_character(keysym: int) -> bool:
    return 0 < keysym < 0x100 or keysym >> 24 == 1
