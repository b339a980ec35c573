"""Typing any character in a built image, whatever layout its X server has.

A character that the layout may lack is lent one of the keys that no action can name, such as the
volume keys. `xmodmap` in the guest changes what that key types, in every layout.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator

import attrs

from forkenv import DriverError
from forkenv_qemu.guest_agent.shell import Shell
from forkenv_qemu.input.keyboard import KeyPosition, is_on_us_keyboard, us_position

# The image's init writes a line here each time that the layouts are set.
_LAYOUT_LOG = "/run/keyboard-layouts"
_PLAIN_US = re.compile(r'"evdev", "[^"]*", "us", "", "[^"]*"$')
# QEMU's code for each, and X's. Both the virtio and the PS/2 keyboard have them.
_SPARE_KEYS = {
    "ro": 97,
    "henkan": 100,
    "katakanahiragana": 101,
    "muhenkan": 102,
    "audiomute": 121,
    "volumedown": 122,
    "volumeup": 123,
    "kp_comma": 129,
    "yen": 132,
    "stop": 136,
    "calculator": 148,
    "mail": 163,
    "ac_bookmarks": 164,
    "computer": 165,
    "ac_back": 166,
    "ac_forward": 167,
    "audionext": 171,
    "audioplay": 172,
    "audioprev": 173,
    "audiostop": 174,
    "ac_home": 180,
    "ac_refresh": 181,
}
_PLACES = [KeyPosition(code, shifted) for code in _SPARE_KEYS for shifted in (False, True)]
_UNICODE = 0x0100_0000
_TIMEOUT_S = 120


@attrs.define
class KeyBindings:
    """What is known of the guest's keyboard map. It is saved with a checkpoint."""

    characters: str = ""
    """Those that have a spare key, in the order of the keys."""
    layout_log: str = ""


class KeyRemapper:
    """`barrier` returns once the guest's programs have read the keys sent so far."""

    def __init__(self, shell: Shell, loans: KeyBindings, barrier: Callable[[], object]) -> None:
        self._shell, self._loans, self._barrier = shell, loans, barrier

    def read_layout(self) -> None:
        try:
            log = self._shell.read_file(_LAYOUT_LOG).decode(errors="replace")
        except FileNotFoundError:  # An image from before the log was kept.
            log = ""
        if not log or log != self._loans.layout_log:  # A new layout replaces the whole map.
            self._loans.characters, self._loans.layout_log = "", log

    def prepare(self, keys: Iterable[str]) -> None:
        """Lend as many of these as there is room for, with one command."""
        needed = list(dict.fromkeys(filter(self._needs_a_loan, keys)))[: len(_PLACES)]
        missing = [key for key in needed if key not in self._loans.characters]
        if not missing:
            return
        if len(self._loans.characters) + len(missing) <= len(_PLACES):
            characters = self._loans.characters + "".join(missing)
        else:
            characters = "".join(needed)
        # A program looks a key up when it reads the event, and would find the new character.
        self._barrier()
        ran = self._shell.execute(f"xmodmap {_expressions(characters)}", _TIMEOUT_S)
        if ran.returncode:
            raise DriverError(f"the guest could not lend a key to {missing[0]!r}: {ran.failure()}")
        self._loans.characters = characters

    def places(self, keys: str | list[str]) -> Iterator[KeyPosition]:
        """Press each before asking for the next, which may take its key."""
        for index, key in enumerate(keys):
            if not self._needs_a_loan(key):
                yield us_position(key)
                continue
            if key not in self._loans.characters:
                self.prepare(keys[index:])
            yield _PLACES[self._loans.characters.index(key)]

    def _needs_a_loan(self, key: str) -> bool:
        if len(key) > 1 or key in " \n\t":
            return False
        log = self._loans.layout_log.strip()
        is_plain_us = "=" not in log or _PLAIN_US.search(log)
        return not (is_plain_us and is_on_us_keyboard(key))


def _expressions(characters: str) -> str:
    keysyms = [hex(ord(c) if ord(c) < 0x100 else _UNICODE + ord(c)) for c in characters]
    # Both levels are always given, or the server would fill in a letter's other case.
    pairs = itertools.zip_longest(keysyms[::2], keysyms[1::2], fillvalue=keysyms[-1])
    return " ".join(
        f"-e 'keycode {keycode} = {plain} {shifted}'"
        for keycode, (plain, shifted) in zip(_SPARE_KEYS.values(), pairs, strict=False)
    )
