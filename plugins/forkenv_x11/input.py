"""The core's input events, sent through XTest as one acknowledged batch."""

from __future__ import annotations

from Xlib import X

from forkenv import Button, Input, Key, Move, Scroll, Text
from forkenv.kit import XPointer
from forkenv_x11.connection import Connection
from forkenv_x11.keymap import Keymap, keysym_of

_CAPS_LOCK = keysym_of("capslock")
_SHORTCUT_KEYS = {"ctrl", "alt", "meta"}
# The bits of the keyboard's state in which XKB gives the number of the current layout.
_LAYOUT_MASK = 0x6000
# python-xlib joins its queue in quadratic time, so a long text is passed on in pieces.
_FLUSH_EVERY = 512


class Devices:
    def __init__(self, connection: Connection, keymap: Keymap) -> None:
        self._connection, self._keymap = connection, keymap
        self._keycodes: set[int] = set()
        self._pointer = XPointer(self._fake, connection.keyboard_state)
        self._held_keys: dict[str, list[int]] = {}
        """For each key that is down, its keycode, after that of Shift if it needed that."""
        self._sent = 0

    def send(self, action: Input) -> None:
        for event in action.events:
            match event:
                case Move(x, y):
                    self._pointer.move(x, y)
                case Button(button, down, count):
                    self._pointer.button(button, down, count)
                case Scroll(dx, dy):
                    self._pointer.scroll(dx, dy)
                case Key(key, down=True):
                    self._press(key)
                case Key(key, down=False):
                    for keycode in reversed(self._held_keys.pop(key, [])):
                        self._key(keycode, False)
                case Text(text):
                    self._type(text)
        self._connection.sync()

    def release_all(self) -> None:
        for keycode in list(self._keycodes):
            self._key(keycode, False)
        self._pointer.release_all()
        self._held_keys.clear()

    def _press(self, key: str) -> None:
        if key in self._held_keys:
            return
        # Programs find a shortcut by its key's place in the first layout, whichever is current.
        by_place = len(key) > 1 or not _SHORTCUT_KEYS.isdisjoint(self._held_keys)
        on_first_layout = by_place or not self._connection.keyboard_state() & _LAYOUT_MASK
        (slot,) = self._keymap.slots([keysym_of(key)], self._keycodes, on_first_layout)
        keycodes, shift = [slot.keycode], self._keymap.shift_keycode()
        if slot.shifted and shift not in self._keycodes:
            keycodes.insert(0, shift)
        self._held_keys[key] = keycodes
        for keycode in keycodes:
            self._key(keycode, True)

    def _type(self, text: str) -> None:
        state = self._connection.keyboard_state()
        keysyms = [keysym_of(character) for character in text]
        if state & X.LockMask:
            keysyms = [_CAPS_LOCK, *keysyms, _CAPS_LOCK]
        held = set(self._keycodes)
        for slot in self._keymap.slots(keysyms, held, not state & _LAYOUT_MASK):
            self._set_shift(slot.shifted)
            self._key(slot.keycode, True)
            self._key(slot.keycode, False)
        self._set_shift(self._keymap.shift_keycode() in held)

    def _set_shift(self, down: bool) -> None:
        shift = self._keymap.shift_keycode()
        if down != (shift in self._keycodes):
            self._key(shift, down)

    def _key(self, keycode: int, down: bool) -> None:
        if down:
            self._keycodes.add(keycode)
        else:
            self._keycodes.discard(keycode)
        self._fake(X.KeyPress if down else X.KeyRelease, keycode)

    def _fake(self, kind: int, detail: int, **position: int) -> None:
        self._connection.display.xtest_fake_input(kind, detail, **position)
        self._sent += 1
        if self._sent % _FLUSH_EVERY == 0:
            self._connection.display.flush()
