"""Typing a character that an X keyboard lacks, by binding it to a key that nothing else needs.

This decides which key gets which character. The caller writes that to the X server, in its own way.
"""

from collections.abc import Collection, Iterable
from typing import NamedTuple

_UNICODE = 0x0100_0000
_NO_SYMBOL = 0


class KeySlot(NamedTuple):
    """A key, and whether Shift is needed."""

    keycode: int
    shifted: bool


class Remapping(NamedTuple):
    """A change to the server's keyboard map."""

    rows: dict[int, tuple[int, int]]
    """For each keycode that changes, its keysym without Shift and with it."""
    reuses_keys: bool
    """If so, first wait until programs have read the keys sent so far. They look a key up only
    when they read its event, and would find the new character."""


class SpareKeys:
    """Each key holds two keysyms. They stay bound after use, until all the keys are taken."""

    def __init__(self, keycodes: Iterable[int]) -> None:
        self.slots = [KeySlot(key, shifted) for key in keycodes for shifted in (False, True)]
        self.bound: dict[int, KeySlot] = {}
        """The slot of each keysym that has one."""

    @staticmethod
    def keysym_of(character: str) -> int:
        return ord(character) if ord(character) < 0x100 else _UNICODE + ord(character)

    @staticmethod
    def character_of(keysym: int) -> str | None:
        """None for a keysym that `keysym_of` never gives, such as a volume key's."""
        is_character = 0 < keysym < 0x100 or keysym & ~0xFF_FFFF == _UNICODE
        return chr(keysym & ~_UNICODE) if is_character else None

    def bind(self, keysyms: Iterable[int], held: Collection[int] = ()) -> Remapping:
        """Bind as many of the first keysyms as fit. Keycodes that are `held` down do not change."""
        usable = [slot for slot in self.slots if slot.keycode not in held]
        needed: dict[int, None] = {}
        for keysym in keysyms:
            if len(needed) == len(usable):
                break
            needed[keysym] = None
        before = dict(self.bound)
        taken = set(before.values())
        free = [slot for slot in usable if slot not in taken]
        reuses_keys = len(needed.keys() - before.keys()) > len(free)
        if reuses_keys:  # All at once, so that the next characters need no wait.
            self.bound = {keysym: slot for keysym, slot in before.items() if slot.keycode in held}
            free = usable
        missing = [keysym for keysym in needed if keysym not in self.bound]
        self.bound.update(zip(missing, free, strict=False))
        return Remapping(self._rows_changed_since(before), reuses_keys)

    def unbind_all(self) -> Remapping:
        before, self.bound = self.bound, {}
        return Remapping(self._rows_changed_since(before), reuses_keys=bool(before))

    def _rows_changed_since(self, before: dict[int, KeySlot]) -> dict[int, tuple[int, int]]:
        keysyms = {slot: keysym for keysym, slot in self.bound.items()}
        rows = {}
        for keycode in sorted({slot.keycode for _, slot in before.items() ^ self.bound.items()}):
            # Both levels are always given, or the server would fill in a letter's other case.
            plain = keysyms.get(KeySlot(keycode, False), _NO_SYMBOL)
            rows[keycode] = plain, keysyms.get(KeySlot(keycode, True), plain)
        return rows
