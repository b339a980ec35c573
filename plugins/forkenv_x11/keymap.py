"""Which key makes which symbol. A symbol that the layout lacks is bound to a spare key.

There are over 100 spare keys. When a text needs more, typing waits for programs to catch up before
it reuses one. An attached display gets its keys back at close.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from Xlib import XK, X

from forkenv import DriverError
from forkenv.kit import KeySlot, Remapping, SpareKeys
from forkenv_x11.connection import Connection

# On our own server the multimedia keys from here on are spare too.
_FIRST_MULTIMEDIA_KEYCODE = 208
# Enter, Shift, the arrows and the like, which every layout has in the same places.
_FUNCTION_KEYSYMS = range(0xFF00, 0x1_0000)
_NAMES = {
    "ctrl": "Control_L",
    "shift": "Shift_L",
    "alt": "Alt_L",
    "meta": "Super_L",
    "enter": "Return",
    "\n": "Return",
    "\t": "Tab",
    "space": "space",
    "backspace": "BackSpace",
    "pageup": "Prior",
    "pagedown": "Next",
    "capslock": "Caps_Lock",
    "numlock": "Num_Lock",
    "scrolllock": "Scroll_Lock",
    "printscreen": "Print",
}


def keysym_of(key: str) -> int:
    """The keysym of a character, or of one of the core's named keys."""
    if len(key) == 1 and key not in _NAMES:
        return SpareKeys.keysym_of(key)
    return int(XK.string_to_keysym(_NAMES.get(key, key.capitalize())))


class Keymap:
    """`barrier` returns once programs have read the keys sent so far."""

    def __init__(self, connection: Connection, owned: bool, barrier: Callable[[], object]) -> None:
        self._connection, self._owned, self._barrier = connection, owned, barrier
        self._first_layout: dict[int, KeySlot] = {}
        self._every_layout: dict[int, KeySlot] = {}
        self._spare = SpareKeys(())
        self._outdated = True
        connection.listen(X.MappingNotify, self._forget)

    def slots(
        self, keysyms: Sequence[int], held: Collection[int], on_first_layout: bool
    ) -> Iterator[KeySlot]:
        """The slot of each symbol. Press it before asking for the next, which may take its key.

        A keyboard can switch between several layouts. A spare key is the same in all of them, so
        on any but the first, every character is bound to one.
        """
        self._connection.drain()
        if self._outdated:
            self._load()
        layout = self._first_layout if on_first_layout else self._every_layout
        for index, keysym in enumerate(keysyms):
            if keysym not in layout and keysym not in self._spare.bound:
                lacking = (one for one in keysyms[index:] if one not in layout)
                remapping = self._spare.bind(lacking, held)
                if keysym not in self._spare.bound:
                    raise DriverError("the keyboard map has no spare key for a character it lacks")
                if remapping.reuses_keys:
                    self._barrier()
                self._write(remapping)
            yield layout.get(keysym) or self._spare.bound[keysym]

    def shift_keycode(self) -> int:
        return self._first_layout[XK.XK_Shift_L].keycode

    def restore(self) -> None:
        """Empty the spare keys again, for a display that is not ours."""
        self._write(self._spare.unbind_all())

    def _forget(self, event: Any) -> None:
        self._outdated = True

    def _load(self) -> None:
        self._outdated = False
        display = self._connection.display
        first, last = display.display.info.min_keycode, display.display.info.max_keycode
        rows = dict(enumerate(display.get_keyboard_mapping(first, last - first + 1), first))
        bound = {
            keysym: slot
            for keysym, slot in self._spare.bound.items()
            if rows[slot.keycode][slot.shifted] == keysym
        }
        modifiers = set(itertools.chain(*display.get_modifier_mapping()))
        in_use = {slot.keycode for slot in bound.values()}
        spare = [
            keycode
            for keycode, row in rows.items()
            if keycode > first and keycode not in modifiers
            if keycode in in_use
            or not any(row)
            or (self._owned and keycode >= _FIRST_MULTIMEDIA_KEYCODE)
        ]
        self._spare = SpareKeys(reversed(spare))
        self._spare.bound = bound
        self._first_layout = {}
        # The lowest keycode wins: the keys of a plain keyboard come first.
        for keycode in sorted(rows.keys() - spare):
            for shifted in (False, True):
                self._first_layout.setdefault(rows[keycode][shifted], KeySlot(keycode, shifted))
        self._every_layout = {
            keysym: slot
            for keysym, slot in self._first_layout.items()
            if keysym in _FUNCTION_KEYSYMS or keysym == XK.XK_space
        }

    def _write(self, remapping: Remapping) -> None:
        # One request for each run of adjacent keys, since every program reloads the map after each.
        keycodes = enumerate(remapping.rows)
        for _, adjacent in itertools.groupby(keycodes, lambda pair: pair[1] - pair[0]):
            run = [keycode for _, keycode in adjacent]
            rows = [remapping.rows[keycode] for keycode in run]
            self._connection.display.change_keyboard_mapping(run[0], rows)
