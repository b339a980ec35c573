"""Which key makes which symbol. A symbol that the layout lacks is lent a spare key."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from Xlib import XK, X

from forkenv import DriverError
from forkenv_x11.connection import Connection

Slot = tuple[int, bool]
"""A keycode, and whether it needs Shift. They go together, since "<" can sit on two keys."""

# On our own server the multimedia keys from here on are spare too.
_FIRST_MULTIMEDIA_KEYCODE = 208
_UNICODE = 0x0100_0000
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
        return ord(key) if ord(key) < 0x100 else _UNICODE + ord(key)
    return int(XK.string_to_keysym(_NAMES.get(key, key.capitalize())))


class Keymap:
    """`barrier` returns once programs have read the keys sent so far."""

    def __init__(self, connection: Connection, owned: bool, barrier: Callable[[], object]) -> None:
        self._connection, self._owned, self._barrier = connection, owned, barrier
        self._slots: dict[int, Slot] = {}
        self._lent: dict[Slot, int] = {}
        """The least recently used first. They stay mapped, so that nothing races a program."""
        self._spare: list[Slot] = []
        self._outdated = True
        connection.on_event[X.MappingNotify] = self._forget

    def slot(self, keysym: int) -> Slot:
        return self._slots[keysym]

    def in_batches(self, keysyms: Sequence[int], held: Iterable[int] = ()) -> Iterator[list[int]]:
        """Split `keysyms` into runs, mapping all of a run's symbols before it is yielded."""
        self._connection.drain()
        if self._outdated:
            self._load()
        in_use = set(held)
        usable = [slot for slot in self._spare if slot[0] not in in_use]
        batch: list[int] = []
        borrowed: dict[int, None] = {}
        on_layout = self._slots.keys() - self._lent.values()
        for keysym in keysyms:
            if keysym not in on_layout and keysym not in borrowed:
                if not usable:
                    raise DriverError("the keyboard map has no spare key for a character it lacks")
                if len(borrowed) == len(usable):
                    self._lend(borrowed, usable)
                    yield batch
                    batch, borrowed = [], {}
                borrowed[keysym] = None
            batch.append(keysym)
        self._lend(borrowed, usable)
        yield batch

    def give_back(self) -> None:
        """Empty the lent keys again, for a display that is not ours."""
        keycodes = {keycode for keycode, _ in self._lent}
        self._lent.clear()
        self._write(keycodes)

    def _forget(self, event: Any) -> None:
        self._outdated = True

    def _load(self) -> None:
        self._slots, self._outdated = {}, False
        display = self._connection.display
        first, last = display.display.info.min_keycode, display.display.info.max_keycode
        rows = dict(enumerate(display.get_keyboard_mapping(first, last - first + 1), first))
        self._lent = {(k, up): sym for (k, up), sym in self._lent.items() if rows[k][up] == sym}
        modifiers = set(itertools.chain(*display.get_modifier_mapping()))
        lent = {keycode for keycode, _ in self._lent}
        spare = [
            keycode
            for keycode, row in rows.items()
            if keycode > first and keycode not in modifiers
            if keycode in lent
            or not any(row)
            or (self._owned and keycode >= _FIRST_MULTIMEDIA_KEYCODE)
        ]
        self._spare = [(keycode, shifted) for keycode in spare[::-1] for shifted in (False, True)]
        # The lowest keycode wins: the keys of a plain keyboard come first.
        for keycode in sorted(rows.keys() - spare, reverse=True):
            self._slots |= {rows[keycode][shifted]: (keycode, shifted) for shifted in (True, False)}
        self._slots |= {keysym: slot for slot, keysym in self._lent.items()}

    def _lend(self, keysyms: Iterable[int], usable: list[Slot]) -> None:
        missing = []
        for keysym in keysyms:
            if keysym in self._slots:
                self._lent[self._slots[keysym]] = self._lent.pop(self._slots[keysym])
            else:
                missing.append(keysym)
        free = [slot for slot in usable if slot not in self._lent]
        if len(missing) > len(free):
            # A program looks a key up when it reads the event, and would find the new symbol.
            self._barrier()
            free += [slot for slot in self._lent if slot in usable]
        for keysym, slot in zip(missing, free, strict=False):
            self._slots.pop(self._lent.pop(slot, X.NoSymbol), None)
            self._slots[keysym], self._lent[slot] = slot, keysym
        self._write({keycode for keycode, _ in free[: len(missing)]})

    def _write(self, keycodes: set[int]) -> None:
        def row(keycode: int) -> tuple[int, int]:
            # Both levels are always given, or the server would fill in a letter's other case.
            plain = self._lent.get((keycode, False), X.NoSymbol)
            return plain, self._lent.get((keycode, True), plain)

        for _, run in itertools.groupby(enumerate(sorted(keycodes)), lambda at: at[1] - at[0]):
            adjacent = [keycode for _, keycode in run]
            self._connection.display.change_keyboard_mapping(adjacent[0], list(map(row, adjacent)))
