"""A save as runsc writes and reads it, and the few such folders that are kept for reuse."""

from __future__ import annotations

import collections
import os
import threading
from pathlib import Path

import zstandard

from forkenv.kit import Scratch
from forkenv_gvisor.checkpoints import pages

KERNEL, PAGES, PAGES_META = "checkpoint.img", "pages.img", "pages_meta.img"
_KEPT = 2
_LEVEL = 6  # It halves the kernel's state, against zstd's default, in the same time.
_by_process: dict[int, RecentCheckpoints] = {}
_joining = threading.Lock()


class RawCheckpoint:
    """runsc's three files. `PAGES` may be filled while runsc is already starting."""

    def __init__(self, parent: Scratch) -> None:
        self.folder = Scratch(inside=parent)
        self.path = self.folder.path
        self._filling = threading.Lock()
        self._has_pages = True

    @classmethod
    def unpacked(cls, parent: Scratch, checkpoint: Path) -> RawCheckpoint:
        raw = cls(parent)
        for name in (KERNEL, PAGES_META):
            packed = (checkpoint / f"{name}.zst").read_bytes()
            (raw.path / name).write_bytes(zstandard.decompress(packed))
        (raw.path / PAGES).touch()
        raw._has_pages = False
        return raw

    def fill(self, checkpoint: Path) -> None:
        with self._filling:
            if not self._has_pages:
                pages.write_raw(checkpoint, self.path / PAGES)
                self._has_pages = True

    def pack(self, store: pages.PageStore, checkpoint: Path) -> None:
        store.store(self.path / PAGES, checkpoint)
        for name in (KERNEL, PAGES_META):
            packed = zstandard.compress((self.path / name).read_bytes(), _LEVEL)
            (checkpoint / f"{name}.zst").write_bytes(packed)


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

    def find(self, name: str, checkpoint: Path) -> RawCheckpoint:
        """It may still have to be filled."""
        with self._lock:
            raw = self._by_name.get(name) or RawCheckpoint.unpacked(self._parent, checkpoint)
            self._keep(name, raw)
            return raw

    def _keep(self, name: str, raw: RawCheckpoint) -> None:
        self._by_name[name] = raw
        self._by_name.move_to_end(name)
        while len(self._by_name) > _KEPT:
            self._by_name.popitem(last=False)
