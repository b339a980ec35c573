"""Saving a sandbox with no copy on disk: its pages are stored while the kernel writes them."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import zstandard

from forkenv_gvisor.checkpoints.packs import FRAME_PAGES, PAGE
from forkenv_gvisor.checkpoints.pages import PageStore
from forkenv_gvisor.checkpoints.raw import KERNEL, PAGES_META, digest_of

_PIECE = FRAME_PAGES * PAGE
# The kernel is stopped beyond this, but first ends its write, which can be of a gigabyte.
_MOST_UNREAD = 256 << 20
_LOOK_EVERY_S = 0.002
_LEVEL = 6  # It halves the kernel's state, against zstd's default, in the same time.
_PUNCH_HOLE = 3  # FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, which Python's `os` lacks.
_fallocate = ctypes.CDLL(None).fallocate
_fallocate.argtypes = ctypes.c_int, ctypes.c_int, ctypes.c_int64, ctypes.c_int64


class Saving:
    """One save's three files, in memory. Another thread calls `store` while they are written.

    The file of pages serves as a pipe, which runsc cannot write to: what was read is freed.
    """

    def __init__(self) -> None:
        self.files = [open(os.memfd_create("forkenv-save"), "rb", 0) for _ in range(3)]  # noqa: SIM115
        """For the kernel's state, the list of pages, and the pages."""
        self._pages = self.files[2].fileno()
        self._has_ended = threading.Event()
        self._is_complete = self._has_given_up = False
        self._read = 0

    def is_far_ahead(self) -> bool:
        """Whether the kernel should wait for us."""
        unread = os.fstat(self._pages).st_size - self._read
        return unread > _MOST_UNREAD and not self._has_given_up

    def end(self, is_complete: bool) -> None:
        self._is_complete = is_complete
        self._has_ended.set()

    def store(self, store: PageStore, checkpoint: Path) -> str:
        """Returns the checkpoint's digest."""
        try:
            store.store(self._pieces(), checkpoint)
            for name, file in zip((KERNEL, PAGES_META), self.files, strict=False):
                file.seek(0)
                (checkpoint / f"{name}.zst").write_bytes(zstandard.compress(file.read(), _LEVEL))
            return digest_of(checkpoint)
        finally:
            self._has_given_up = True
            self._has_ended.wait()
            for file in self.files:
                file.close()

    def _pieces(self) -> Iterator[memoryview]:
        buffer = memoryview(bytearray(_PIECE))
        while True:
            has_ended = self._has_ended.is_set()
            if has_ended and not self._is_complete:
                raise OSError("the kernel did not finish writing it")
            if has_ended or os.fstat(self._pages).st_size >= self._read + _PIECE:
                if not (count := os.preadv(self._pages, [buffer], self._read)):
                    return
                _fallocate(self._pages, _PUNCH_HOLE, self._read, count)
                self._read += count
                yield buffer[:count]
            else:
                self._has_ended.wait(_LOOK_EVERY_S)
