"""The core's input events, sent through XTest as one acknowledged batch."""

from __future__ import annotations

from Xlib import X

from forkenv import Button, Input, Key, Move, Scroll, Text
from forkenv_x11.connection import Connection
from forkenv_x11.keymap import Keymap, keysym_of

_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_WHEEL_UP, _WHEEL_DOWN, _WHEEL_LEFT, _WHEEL_RIGHT = 4, 5, 6, 7
_SHIFT, _CAPS_LOCK = keysym_of("shift"), keysym_of("capslock")
# python-xlib joins its queue in quadratic time, so a long text is passed on in pieces.
_FLUSH_EVERY = 512


class Devices:
    def __init__(self, connection: Connection, keymap: Keymap) -> None:
        self._connection, self._keymap = connection, keymap
        self._keycodes: set[int] = set()
        self._buttons: set[int] = set()
        self._shifted_for: set[int] = set()
        """The held keys for which we pressed Shift ourselves."""
        self._sent = 0

    def send(self, action: Input) -> None:
        for event in action.events:
            match event:
                case Move(x, y):
                    self._fake(X.MotionNotify, 0, x=x, y=y)
                case Button(button, down):
                    self._button(_BUTTONS[button], down)
                case Scroll(dx, dy):
                    self._wheel(_WHEEL_DOWN if dy > 0 else _WHEEL_UP, abs(dy))
                    self._wheel(_WHEEL_RIGHT if dx > 0 else _WHEEL_LEFT, abs(dx))
                case Key(key, down):
                    self._named_key(keysym_of(key), down)
                case Text(text):
                    self._type(text)
        self._connection.sync()

    def release_all(self) -> None:
        for keycode in list(self._keycodes):
            self._key(keycode, False)
        for button in list(self._buttons):
            self._button(button, False)
        self._shifted_for.clear()

    def _named_key(self, keysym: int, down: bool) -> None:
        list(self._keymap.in_batches([keysym], self._keycodes if down else ()))
        (keycode, shifted), (shift, _) = self._keymap.slot(keysym), self._keymap.slot(_SHIFT)
        if down and shifted and shift not in self._keycodes:
            self._shifted_for.add(keycode)
            self._key(shift, True)
        self._key(keycode, down)
        if not down and keycode in self._shifted_for:
            self._shifted_for.remove(keycode)
            self._key(shift, False)

    def _type(self, text: str) -> None:
        locked = self._connection.modifiers() & X.LockMask
        keysyms = [_CAPS_LOCK] * bool(locked)
        keysyms = keysyms + [keysym_of(character) for character in text] + keysyms
        for batch in self._keymap.in_batches(keysyms, self._keycodes):
            shift, _ = self._keymap.slot(_SHIFT)
            was_shifted = shift in self._keycodes
            for keycode, shifted in map(self._keymap.slot, batch):
                self._hold(shift, shifted)
                self._key(keycode, True)
                self._key(keycode, False)
            self._hold(shift, was_shifted)

    def _hold(self, keycode: int, down: bool) -> None:
        if down != (keycode in self._keycodes):
            self._key(keycode, down)

    def _key(self, keycode: int, down: bool) -> None:
        (self._keycodes.add if down else self._keycodes.discard)(keycode)
        self._fake(X.KeyPress if down else X.KeyRelease, keycode)

    def _button(self, button: int, down: bool) -> None:
        (self._buttons.add if down else self._buttons.discard)(button)
        self._fake(X.ButtonPress if down else X.ButtonRelease, button)

    def _wheel(self, button: int, notches: int) -> None:
        for down in (True, False) * notches:
            self._button(button, down)

    def _fake(self, kind: int, detail: int, **position: int) -> None:
        self._connection.display.xtest_fake_input(kind, detail, **position)
        self._sent += 1
        if self._sent % _FLUSH_EVERY == 0:
            self._connection.display.flush()
