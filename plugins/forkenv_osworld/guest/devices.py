"""Pointer and keyboard, through pyautogui where it is right and its X library where it is not."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pyautogui
from Xlib import X, display

from forkenv.kit import SpareKeys, XPointer

# Multimedia keys, on which no task depends. At two levels each they hold 96 characters.
_SPARE_KEYCODES = range(208, 256)


def main(calls: list[list[Any]], foreign: str, held: list[str]) -> None:
    """`foreign` is each character that a US keyboard lacks, and `held` the buttons now down."""
    pyautogui.FAILSAFE, pyautogui.PAUSE = False, 0
    x = display.Display()
    keyboard = Keyboard(x, foreign)
    pointer = XPointer(x.xtest_fake_input, lambda: x.screen().root.query_pointer().mask, held)
    ours: dict[str, Any] = {"type": keyboard.type, "symbol": keyboard.symbol}
    for name, *arguments in calls:
        if name in ("move", "button", "scroll"):
            getattr(pointer, name)(*arguments)
        else:
            x.sync()  # pyautogui has a connection of its own, which must not overtake ours.
            (ours.get(name) or getattr(pyautogui, name))(*arguments)
    x.sync()


class Keyboard:
    def __init__(self, x: display.Display, foreign: str) -> None:
        self._x = x
        self._slots = self._bind(foreign) if foreign else {}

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

    def _bind(self, characters: str) -> dict[str, tuple[int, int]]:
        """Put the characters on spare keys and leave them there, since programs read keys late."""
        spare, first = SpareKeys(_SPARE_KEYCODES), _SPARE_KEYCODES[0]
        rows = [row[:2] for row in self._x.get_keyboard_mapping(first, len(_SPARE_KEYCODES))]
        for slot in spare.slots:  # What earlier actions have bound.
            keysym = rows[slot.keycode - first][slot.shifted]
            if spare.character_of(keysym):
                spare.bound.setdefault(keysym, slot)
        if changed := spare.bind(map(spare.keysym_of, characters)).rows:
            rows = [changed.get(keycode, row) for keycode, row in enumerate(rows, first)]
            self._x.change_keyboard_mapping(first, rows)
            self._x.sync()
        return {character: spare.bound[spare.keysym_of(character)] for character in characters}
