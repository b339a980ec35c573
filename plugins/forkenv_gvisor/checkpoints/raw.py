"""A save as runsc writes and reads it, and the few such folders that are kept for reuse."""

from __future__ import annotations

import collections
import os
import struct
import threading
from pathlib import Path

import xxhash
import zstandard

from forkenv import DriverError
from forkenv.kit import Scratch
from forkenv_gvisor.checkpoints import pages

KERNEL, PAGES, PAGES_META = "checkpoint.img", "pages.img", "pages_meta.img"
_KEPT = 2
_READ_BYTES = 1 << 20
_DAMAGED = "the sandbox's checkpoint is damaged"
_LEVEL = 6  # It halves the kernel's state, against zstd's default, in the same time.
_by_process: dict[int, RecentCheckpoints] = {}
_joining = threading.Lock()


class RawCheckpoint:
    """runsc's three files, in a temporary folder."""

    def __init__(self, parent: Scratch) -> None:
        self.folder = Scratch(inside=parent)
        self.path = self.folder.path
        self._unpacking = threading.Lock()
        self._digest: str | None = None

    def pack(self, store: pages.PageStore, checkpoint: Path) -> str:
        """Store what runsc has written. Returns its digest."""
        self._digest = self._digest_now()
        store.store(self.path / PAGES, checkpoint)
        for name in (KERNEL, PAGES_META):
            packed = zstandard.compress((self.path / name).read_bytes(), _LEVEL)
            (checkpoint / f"{name}.zst").write_bytes(packed)
        return self._digest

    def unpack(self, checkpoint: Path, digest: str | None) -> None:
        """Do so unless the files are here and sound. What is restored is thus always checked.

        Forks and later steps share packs, so damage to one would otherwise spread.
        """
        with self._unpacking:
            if self._digest and self._digest == self._digest_now():
                return
            try:
                for name in (KERNEL, PAGES_META):
                    packed = (checkpoint / f"{name}.zst").read_bytes()
                    (self.path / name).write_bytes(zstandard.decompress(packed))
                (self.path / PAGES).touch()
                pages.write_raw(checkpoint, self.path / PAGES)
            except (
                zstandard.ZstdError,
                struct.error,
                ValueError,
                IndexError,
                MemoryError,
            ) as error:
                raise DriverError(f"{_DAMAGED}: {error}") from None
            found = self._digest_now()
            if digest not in (None, found):
                raise DriverError(f"{_DAMAGED}: it does not unpack to what was saved")
            self._digest = found

    def _digest_now(self) -> str:
        digest = xxhash.xxh3_128()
        buffer = memoryview(bytearray(_READ_BYTES))
        for name in (KERNEL, PAGES_META, PAGES):
            with (self.path / name).open("rb", buffering=0) as file:
                while count := file.readinto(buffer):
                    digest.update(buffer[:count])
        return digest.hexdigest()


class RecentCheckpoints:
    """The latest saves and restores of all of a process's sandboxes. It lasts as long as they do.

    So `fork(n)` unpacks nothing, and going back to one point again and again unpacks it once.
    """

    def __init__(self) -> None:
        self._parent = Scratch()
        self._by_name: collections.OrderedDict[str, RawCheckpoint] = collections.OrderedDict()
        self._lock = threading.Lock()
        self._sandboxes = 0

    @classmethod
    def join(cls) -> RecentCheckpoints:
        """This process's, for one more sandbox, which must `leave` when it closes."""
        with _joining:
            if os.getpid() not in _by_process:
                _by_process[os.getpid()] = cls()
            recent = _by_process[os.getpid()]
            recent._sandboxes += 1
            return recent

    def leave(self) -> None:
        """The files are large, so they go now, and not when a traceback lets go of them."""
        with _joining:
            self._sandboxes -= 1
            if not self._sandboxes:
                del _by_process[os.getpid()]
                self._parent.remove()

    def new(self) -> RawCheckpoint:
        return RawCheckpoint(self._parent)

    def keep(self, name: str, raw: RawCheckpoint) -> None:
        with self._lock:
            self._keep(name, raw)

    def find(self, name: str) -> RawCheckpoint:
        """It may still have to be unpacked."""
        with self._lock:
            raw = self._by_name.get(name) or self.new()
            self._keep(name, raw)
            return raw

    def _keep(self, name: str, raw: RawCheckpoint) -> None:
        self._by_name[name] = raw
        self._by_name.move_to_end(name)
        while len(self._by_name) > _KEPT:
            self._by_name.popitem(last=False)
