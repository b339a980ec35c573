"""Which key makes which symbol. A symbol that the layout lacks is lent a spare key."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from Xlib import XK, X

from forkenv import DriverError
from forkenv_x11.connection import Connection

# On our own server the multimedia keys from here on are spare too.
_FIRST_MULTIMEDIA_KEYCODE = 208
_UNICODE = 0x0100_0000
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


class Slot(NamedTuple):
    """A key, and whether Shift is needed. They go together, since "<" can sit on two keys."""

    keycode: int
    shifted: bool


def keysym_of(key: str) -> int:
    """The keysym of a character, or of one of the core's named keys."""
    if len(key) == 1 and key not in _NAMES:
        return ord(key) if ord(key) < 0x100 else _UNICODE + ord(key)
    return int(XK.string_to_keysym(_NAMES.get(key, key.capitalize())))


class Keymap:
    """`barrier` returns once programs have read the keys sent so far."""

    def __init__(self, connection: Connection, owned: bool, barrier: Callable[[], object]) -> None:
        self._connection, self._owned, self._barrier = connection, owned, barrier
        self._first_layout: dict[int, Slot] = {}
        self._every_layout: dict[int, Slot] = {}
        self._lent: dict[int, Slot] = {}
        """The least recently used first. They stay mapped, so that nothing races a program."""
        self._spare: list[Slot] = []
        self._outdated = True
        connection.listen(X.MappingNotify, self._forget)

    def slots(
        self, keysyms: Sequence[int], held: Collection[int], on_first_layout: bool
    ) -> Iterator[Slot]:
        """The slot of each symbol. Press it before asking for the next, which may take its key.

        A keyboard can switch between several layouts. A lent key is the same in all of them, so
        on any but the first, every character is lent one.
        """
        self._connection.drain()
        if self._outdated:
            self._load()
        layout = self._first_layout if on_first_layout else self._every_layout
        usable = [slot for slot in self._spare if slot.keycode not in held]
        for run, borrowed in _runs(keysyms, layout, len(usable)):
            self._lend(borrowed, usable)
            yield from (layout.get(keysym) or self._lent[keysym] for keysym in run)

    def shift_keycode(self) -> int:
        return self._first_layout[XK.XK_Shift_L].keycode

    def give_back(self) -> None:
        """Empty the lent keys again, for a display that is not ours."""
        keycodes = {slot.keycode for slot in self._lent.values()}
        self._lent.clear()
        self._write(keycodes)

    def _forget(self, event: Any) -> None:
        self._outdated = True

    def _load(self) -> None:
        self._outdated = False
        display = self._connection.display
        first, last = display.display.info.min_keycode, display.display.info.max_keycode
        rows = dict(enumerate(display.get_keyboard_mapping(first, last - first + 1), first))
        self._lent = {
            keysym: slot
            for keysym, slot in self._lent.items()
            if rows[slot.keycode][slot.shifted] == keysym
        }
        modifiers = set(itertools.chain(*display.get_modifier_mapping()))
        lent = {slot.keycode for slot in self._lent.values()}
        spare = [
            keycode
            for keycode, row in rows.items()
            if keycode > first and keycode not in modifiers
            if keycode in lent
            or not any(row)
            or (self._owned and keycode >= _FIRST_MULTIMEDIA_KEYCODE)
        ]
        self._spare = [Slot(key, shifted) for key in reversed(spare) for shifted in (False, True)]
        self._first_layout = {}
        # The lowest keycode wins: the keys of a plain keyboard come first.
        for keycode in sorted(rows.keys() - spare):
            for shifted in (False, True):
                self._first_layout.setdefault(rows[keycode][shifted], Slot(keycode, shifted))
        self._every_layout = {
            keysym: slot
            for keysym, slot in self._first_layout.items()
            if keysym in _FUNCTION_KEYSYMS or keysym == XK.XK_space
        }

    def _lend(self, keysyms: Iterable[int], usable: list[Slot]) -> None:
        missing = []
        for keysym in keysyms:
            if keysym in self._lent:
                self._lent[keysym] = self._lent.pop(keysym)  # Now the most recently used.
            else:
                missing.append(keysym)
        if not missing:
            return
        taken = set(self._lent.values())
        free = [slot for slot in usable if slot not in taken]
        if len(missing) > len(free):
            # A program looks a key up when it reads the event, and would find the new symbol.
            self._barrier()
            oldest = [keysym for keysym, slot in self._lent.items() if slot in usable]
            free += [self._lent.pop(keysym) for keysym in oldest[: len(missing) - len(free)]]
        self._lent.update(zip(missing, free, strict=False))
        self._write({self._lent[keysym].keycode for keysym in missing})

    def _write(self, keycodes: set[int]) -> None:
        keysyms = {slot: keysym for keysym, slot in self._lent.items()}

        def row(keycode: int) -> tuple[int, int]:
            # Both levels are always given, or the server would fill in a letter's other case.
            plain = keysyms.get(Slot(keycode, False), X.NoSymbol)
            return plain, keysyms.get(Slot(keycode, True), plain)

        # One request for each run of adjacent keys, since every program reloads the map after each.
        runs: list[list[int]] = []
        for keycode in sorted(keycodes):
            if runs and runs[-1][-1] == keycode - 1:
                runs[-1].append(keycode)
            else:
                runs.append([keycode])
        for run in runs:
            self._connection.display.change_keyboard_mapping(run[0], [row(key) for key in run])


def _runs(
    keysyms: Sequence[int], layout: Collection[int], room: int
) -> Iterator[tuple[list[int], list[int]]]:
    """Split `keysyms` so that no run needs more than `room` slots. Yield each with its needs."""
    run: list[int] = []
    borrowed: list[int] = []
    for keysym in keysyms:
        if keysym not in layout and keysym not in borrowed:
            if not room:
                raise DriverError("the keyboard map has no spare key for a character it lacks")
            if len(borrowed) == room:
                yield run, borrowed
                run, borrowed = [], []
            borrowed.append(keysym)
        run.append(keysym)
    yield run, borrowed
