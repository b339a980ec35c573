"""Typing any character in a built image, whatever layout its X server has.

A character that the layout may lack is bound to a key that no action can name, such as a volume
key. `xmodmap` in the guest changes what that key types, in every layout.

Under `fast_io`, a layout that the agent itself has set is learned only at the next settled step
that types.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

import attrs

from forkenv import DriverError
from forkenv.kit import SpareKeys
from forkenv_qemu.guest_agent.shell import Shell
from forkenv_qemu.input.keyboard import KeyPosition, is_on_us_keyboard, us_position
from forkenv_qemu.process.monitor import QemuProcess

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
_TIMEOUT_S = 120


@attrs.define
class KeyBindings:
    """What is known of the guest's keyboard map. It is saved with a checkpoint."""

    characters: str = ""
    """Those that have a spare key, in the order of the keys."""
    layout_log: str = ""


class KeyRemapper:
    """`barrier` returns once the guest's programs have read the keys sent so far."""

    def __init__(
        self, qemu: QemuProcess, shell: Shell, bindings: KeyBindings, barrier: Callable[[], object]
    ) -> None:
        self._qemu = qemu
        self._shell, self._bindings, self._barrier = shell, bindings, barrier

    def read_layout(self) -> None:
        try:
            log = self._shell.read_file(_LAYOUT_LOG).decode(errors="replace")
        except FileNotFoundError:  # An image from before the log was kept.
            log = ""
        if not log or log != self._bindings.layout_log:  # A new layout replaces the whole map.
            self._bindings.characters, self._bindings.layout_log = "", log

    def prepare(self, keys: Iterable[str]) -> None:
        """Bind as many of these as there is room for, with one command."""
        spare = SpareKeys(_SPARE_KEYS.values())
        spare.bound.update(
            zip(map(spare.keysym_of, self._bindings.characters), spare.slots, strict=False)
        )
        rows = spare.bind(map(spare.keysym_of, filter(self._needs_a_spare_key, keys))).rows
        if not rows:
            return
        self._barrier()  # Even for a free key, since the command could overtake earlier input.
        edits = (
            f"-e 'keycode {key} = {plain:#x} {shifted:#x}'"
            for key, (plain, shifted) in rows.items()
        )
        ran = self._shell.execute(f"xmodmap {' '.join(edits)}", _TIMEOUT_S)
        if "unable to open display" in ran.stderr:
            raise self._qemu.broken_inside("the guest's X server was ended")
        if ran.returncode:
            raise DriverError(f"the guest could not bind a spare key: {ran.failure()}")
        self._bindings.characters = "".join(filter(None, map(spare.character_of, spare.bound)))

    def places(self, keys: str | list[str]) -> Iterator[KeyPosition]:
        """Press each before asking for the next, which may take its key."""
        for index, key in enumerate(keys):
            if not self._needs_a_spare_key(key):
                yield us_position(key)
                continue
            if key not in self._bindings.characters:
                self.prepare(keys[index:])
            yield _PLACES[self._bindings.characters.index(key)]

    def _needs_a_spare_key(self, key: str) -> bool:
        if len(key) > 1 or key in " \n\t":
            return False
        log = self._bindings.layout_log.strip()
        is_plain_us = "=" not in log or _PLAIN_US.search(log)
        return not (is_plain_us and is_on_us_keyboard(key))
