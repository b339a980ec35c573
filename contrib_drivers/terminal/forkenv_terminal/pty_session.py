"""A program on a pseudo-terminal, and the screen that its output draws."""

from __future__ import annotations

import contextlib
import os
import select
import termios
import threading
import time
from collections.abc import Sequence
from pathlib import Path

import psutil
import pyte

from forkenv import Settling, spawn

_QUIET_S = 0.15
_LOOK_EVERY_S = 0.02
_SEND_TIMEOUT_S = 10
_APPLICATION_KEYS = 1 << 5  # pyte's number for the private mode DECCKM.
_LOCAL_FLAGS = 3  # Their place in what tcgetattr returns.


def environment_in(home: Path) -> dict[str, str]:
    return {
        "HOME": str(home),
        "PATH": os.environ.get("PATH", os.defpath),
        "LANG": "C.UTF-8",
        "TERM": "linux",  # The terminal that pyte imitates.
        "PS1": r"\w $ ",
        "HISTFILE": "",
    }


class _Screen(pyte.Screen):
    def __init__(self, columns: int, rows: int, master: int) -> None:
        super().__init__(columns, rows)
        self._master = master

    def write_process_input(self, data: str) -> None:
        """Answer a program that asks, say, where the cursor is."""
        with contextlib.suppress(BlockingIOError):  # One that reads nothing is not waiting for it.
            os.write(self._master, data.encode())


class PtySession:
    def __init__(self, command: Sequence[str], home: Path, columns: int, rows: int) -> None:
        self._master, slave = os.openpty()
        os.set_blocking(self._master, False)
        self._screen = _Screen(columns, rows, self._master)
        self._drawing = threading.Lock()
        self._last_activity = time.monotonic()
        self._closing = threading.Event()
        try:
            termios.tcsetwinsize(slave, (rows, columns))
            # As the leader of a session, it gets the terminal's Ctrl-C and can control jobs.
            self._process = spawn(
                ["setsid", "--ctty", *command],
                stdin=slave,
                stdout=slave,
                stderr=slave,
                cwd=home,
                env=environment_in(home),
            )
        finally:
            os.close(slave)
        self._reader = threading.Thread(target=self._draw_output, name="terminal", daemon=True)
        self._reader.start()

    def text(self) -> str:
        with self._drawing:
            return "\n".join(line.rstrip() for line in self._screen.display).rstrip("\n")

    def cursor(self) -> list[int]:
        with self._drawing:
            return [self._screen.cursor.x, self._screen.cursor.y]

    @property
    def wants_application_keys(self) -> bool:
        return _APPLICATION_KEYS in self._screen.mode

    def programs(self) -> list[str]:
        return sorted(name for name, status in self._family() if status != psutil.STATUS_ZOMBIE)

    def send(self, typed: bytes) -> str | None:
        """Returns why it could not be typed, if it could not."""
        if self._process.poll() is not None:
            return "the terminal's program has ended"
        while typed:
            if not select.select([], [self._master], [], _SEND_TIMEOUT_S)[1]:
                return "the program in the terminal takes no more input"
            with contextlib.suppress(BlockingIOError):
                typed = typed[os.write(self._master, typed[:1024]) :]
        self._last_activity = time.monotonic()
        return None

    def settle(self, timeout: float) -> Settling:
        """Quiet is when nothing is drawn, nothing runs, and a program waits for single keys."""
        deadline = time.monotonic() + timeout
        while True:
            is_silent = time.monotonic() - self._last_activity >= _QUIET_S
            is_idle = all(status != psutil.STATUS_RUNNING for _, status in self._family())
            if not is_idle:
                self._last_activity = time.monotonic()
            elif is_silent and (self._waits_for_keys() or self._process.poll() is not None):
                return Settling.quiet()
            if time.monotonic() > deadline:
                if is_silent and is_idle:
                    return Settling.assumed("a command that sleeps, or reads whole lines")
                return Settling.timed_out("a command that is still at work")
            time.sleep(_LOOK_EVERY_S)

    def close(self) -> None:
        self._closing.set()
        self._process.kill()
        self._process.wait()
        self._reader.join()
        os.close(self._master)

    def _waits_for_keys(self) -> bool:
        """A prompt and an editor turn the terminal's own line editing off."""
        return not termios.tcgetattr(self._master)[_LOCAL_FLAGS] & termios.ICANON

    def _family(self) -> list[tuple[str, str]]:
        """The name and status of the program, and of all that it has started."""
        found: list[tuple[str, str]] = []
        with contextlib.suppress(psutil.NoSuchProcess):
            first = psutil.Process(self._process.pid)
            for process in (first, *first.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    found.append((process.name(), process.status()))
        return found

    def _draw_output(self) -> None:
        stream = pyte.ByteStream(self._screen)
        while not self._closing.is_set():
            if select.select([self._master], [], [], 0.1)[0]:
                try:
                    output = os.read(self._master, 1 << 16)
                except BlockingIOError:
                    continue
                except OSError:  # Linux's way of saying that nobody holds the other end.
                    return
                with self._drawing:
                    stream.feed(output)
                self._last_activity = time.monotonic()
