"""A checkpoint unpacked, as runsc reads it."""

from __future__ import annotations

import contextlib
import datetime
import os
import struct
import threading
from collections.abc import Iterator
from pathlib import Path

import xxhash
import zstandard

from forkenv import DriverError
from forkenv.kit import light_scratch
from forkenv_gvisor.checkpoints import pages
from forkenv_gvisor.checkpoints.epoll import without_deleted_registrations
from forkenv_gvisor.checkpoints.kernel_state import saved_at

KERNEL, PAGES, PAGES_META = "checkpoint.img", "pages.img", "pages_meta.img"
_DAMAGED = "the sandbox's checkpoint is damaged"
# A sound file gets this time, so that any write to it shows. Cleaners of /tmp spare the future.
_NEVER_A_WRITES_TIME = (2**31 - 1) * 10**9


def digest_of(checkpoint: Path) -> str:
    digest = xxhash.xxh3_128(pages.summary(checkpoint))
    for name in (KERNEL, PAGES_META):
        digest.update((checkpoint / f"{name}.zst").read_bytes())
    return digest.hexdigest()


class RawCheckpoint:
    """runsc's three files in a temporary folder, for any number of restores at once.

    What is unpacked is checked, since forks and later steps share packs, and damage would spread.
    """

    saved_at: datetime.datetime
    """The sandbox's own time, once the state is unpacked."""

    def __init__(self) -> None:
        self._folder = light_scratch()
        self.path = self._folder.path
        self._state_lock, self._pages_lock = threading.Lock(), threading.Lock()

    def unpack_state(self, checkpoint: Path, digest: str | None, mend_epoll: bool) -> None:
        """All but the pages, whose file is only made."""
        with self._state_lock, _named_as_damage():
            (self.path / PAGES).open("ab").close()
            if self._is_sound(KERNEL) and self._is_sound(PAGES_META):
                return
            if digest not in (None, digest_of(checkpoint)):
                raise DriverError(f"{_DAMAGED}: it is not what was saved")
            for name in (KERNEL, PAGES_META):
                data = zstandard.decompress((checkpoint / f"{name}.zst").read_bytes())
                if name == KERNEL:
                    self.saved_at = saved_at(data)
                    data = (mend_epoll and without_deleted_registrations(data)) or data
                (self.path / name).write_bytes(data)
                self._mark_sound(name)

    def unpack_pages(self, checkpoint: Path) -> None:
        with self._pages_lock, _named_as_damage():
            if not self._is_sound(PAGES):
                pages.write_raw(checkpoint, self.path / PAGES)
                self._mark_sound(PAGES)

    def remove(self) -> None:
        self._folder.remove()

    def _mark_sound(self, name: str) -> None:
        os.utime(self.path / name, ns=(_NEVER_A_WRITES_TIME,) * 2)

    def _is_sound(self, name: str) -> bool:
        file = self.path / name
        return file.exists() and file.stat().st_mtime_ns == _NEVER_A_WRITES_TIME


@contextlib.contextmanager
def _named_as_damage() -> Iterator[None]:
    try:
        yield
    except (zstandard.ZstdError, struct.error, ValueError, IndexError, MemoryError) as error:
        raise DriverError(f"{_DAMAGED}: {error}") from None
