"""What programs print, gathered as it comes, so that none of them ever waits for a reader."""

from __future__ import annotations

import contextlib
import fcntl
import os
import select
import struct
import termios
import threading

from forkenv.kit import keep_from_forks

_READ_AT_ONCE = 1 << 20


class Output:
    """A pipe. Of more than `limit` bytes between two calls of `take`, it keeps both ends."""

    def __init__(self, limit: int) -> None:
        reader, writer = os.pipe()
        os.set_blocking(reader, False)
        self._reader = open(reader, "rb", buffering=0)  # noqa: SIM115
        self.writer = open(writer, "wb", buffering=0)  # noqa: SIM115
        keep_from_forks(self._reader, self.writer)
        self._limit = limit
        self._kept = bytearray()
        self._left_out = 0
        self._is_closed = False
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._gather, name="forkenv-output", daemon=True)
        self._thread.start()

    def take(self) -> tuple[str, int]:
        """All that has been written since the last call, and how many bytes of it are left out."""
        with self._lock:
            # No more than is there now, since a job in the background may never stop writing.
            (waiting,) = struct.unpack("i", fcntl.ioctl(self._reader, termios.FIONREAD, bytes(4)))
            self._read(waiting)
            kept, left_out = self._kept, self._left_out
            self._kept, self._left_out = bytearray(), 0
        if left_out:
            middle = self._limit // 2
            kept[middle:middle] = f"\n[{left_out:,} bytes are left out]\n".encode()
        return kept.decode(errors="replace"), left_out

    def close(self) -> None:
        self._is_closed = True
        os.set_blocking(self.writer.fileno(), False)
        self.writer.write(b"\n")  # It wakes the thread. If the pipe is full, that is awake.
        self._thread.join()
        self.writer.close()
        self._reader.close()

    def _gather(self) -> None:
        waiting = select.poll()
        waiting.register(self._reader, select.POLLIN)
        while not self._is_closed:
            waiting.poll()
            with self._lock:
                self._read(_READ_AT_ONCE)

    def _read(self, count: int) -> None:
        with contextlib.suppress(BlockingIOError):
            self._kept += os.read(self._reader.fileno(), count) if count else b""
        if (excess := len(self._kept) - self._limit) > 0:
            del self._kept[self._limit // 2 : self._limit // 2 + excess]
            self._left_out += excess
