"""The screen that a program's output draws. The emulator is Ghostty's."""

from __future__ import annotations

import threading
from collections.abc import Callable

_APPLICATION_KEYS = 1  # The private mode DECCKM.


class Screen:
    """`reply` gets the answers to a program that asks, say, where the cursor is."""

    def __init__(self, columns: int, rows: int, reply: Callable[[bytes], None]) -> None:
        import pyghostty  # It takes 0.1 s, and a process whose driver is in a sandbox needs none.

        self._emulator = pyghostty.Terminal(columns, rows, scrollback=0)
        self._emulator.on_reply(reply)
        self._lock = threading.Lock()

    def draw(self, output: bytes) -> None:
        with self._lock:
            self._emulator.feed(output)

    def text(self) -> str:
        with self._lock:
            lines = self._emulator.text().split("\n")
        return "\n".join(line.rstrip() for line in lines).rstrip("\n")

    def cursor(self) -> list[int]:
        """Its column and row. After a full line, the column is one beyond the last."""
        with self._lock:
            x, y = self._emulator.cursor
            return [x + self._emulator.get("cursor_pending_wrap", "bool"), y]

    @property
    def wants_application_keys(self) -> bool:
        with self._lock:
            return bool(self._emulator.mode(_APPLICATION_KEYS))
