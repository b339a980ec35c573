"""Start states: a booted guest, and the same after a set-up that always comes out alike.

One serves while the image, the options and QEMU's version stay the same. It is checked for damage
before use, and made again if need be. `vmgenid` tells each restored guest that it is a copy.
"""

from __future__ import annotations

import hashlib
from pathlib import Path

import attrs

from forkenv.kit import StartCache
from forkenv_qemu.images.image import Image
from forkenv_qemu.options import Options
from forkenv_qemu.process.host import choose_accelerator, find_qemu, version
from forkenv_qemu.vm import VmState

STARTS = StartCache("qemu", most_bytes=32 << 30)  # One can hold gigabytes of memory.
_FORMAT = 3
# The image counts by its content and the accelerator by what was chosen; the rest shape no guest.
_NOT_IN_KEY = {
    *("image", "kernel", "initrd", "build", "accelerator"),
    *("display", "cache", "quiet_s", "timer_s"),
}


@attrs.frozen
class Start:
    """A start state in a driver's own folder, where pruning the cache cannot reach it."""

    key: str
    state: VmState
    directory: Path


def start_key(options: Options, *more: object) -> str:
    """`more` is whatever else shapes the guest."""
    shaping = {
        name: getattr(options, name)
        for name in attrs.fields_dict(Options)
        if name not in _NOT_IN_KEY and not name.endswith("timeout_s")
    }
    host = version(find_qemu()), choose_accelerator(options.accelerator)
    kind = type(options).__qualname__  # A subclass may add hardware, or boot further.
    identity = _FORMAT, kind, Image.of(options).digests(), bool(options.image), shaping, host, more
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:20]
