"""What the daemon does for each request: the `x11` driver's desktop, a call at a time."""

from __future__ import annotations

import ctypes
import os
import select
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import psutil

from forkenv import DriverError
from forkenv.kit import answer, pack, structure, unpack
from forkenv_modal import wire
from forkenv_modal.options import HOME
from forkenv_modal.pixels import Sender, Update
from forkenv_x11.desktop import Desktop, DesktopOptions

_IN_OPEN = 0x20


class Service:
    _desktop: Desktop
    _side_effects: _SideEffectWatch

    def __init__(self) -> None:
        self.viewers: socket.socket | None = None
        self._lock = threading.Lock()
        self._last_number, self._last_reply = 0, b""
        self._pixels = Sender()
        self._calls: dict[str, Callable[..., Any]] = {
            "start": self._start,
            "only_files_changed": lambda: not self._side_effects.found(),
            "launch": lambda: self._desktop.launch(),
            "act": self._act,
            "settle": self._settle,
            "frame": self._frame,
            "execute": self._execute,
            "read_file": lambda path: self._desktop.supervisor.read_file(path),
            "write_file": lambda path, data: self._desktop.supervisor.write_file(path, data),
        }

    def answer(self, message: bytes) -> bytes:
        """Do a call once, however often and on whichever connection it arrives."""
        number, call = unpack(message)
        with self._lock:
            # An older call has lingered on a connection that was given up. Nobody reads its reply.
            if number > self._last_number:
                self._last_number, self._last_reply = number, pack(answer(self._calls, call))
            return self._last_reply

    def _start(self, settings: dict[str, Any], vnc_password: str | None) -> None:
        # Modal's sandbox is the isolation, and bubblewrap could not run inside it.
        options = structure(settings | {"sandbox": False}, DesktopOptions)
        vnc = None
        if vnc_password:
            self.viewers = socket.create_server(("127.0.0.1", 0))
            vnc = self.viewers, vnc_password
        self._desktop = Desktop(options, vnc, home=Path(HOME))
        self._desktop.start()
        cookie_file = self._desktop.supervisor.execute('printf %s "$XAUTHORITY"', 60).stdout
        self._side_effects = _SideEffectWatch(cookie_file)

    def _act(self, events: list[list[Any]], hurried: bool) -> Update | None:
        """A step that will not settle needs its frame at once, so that comes with the reply."""
        self._side_effects.had_input = True
        self._desktop.send(wire.input_from(events), hurried)
        return self._frame() if hurried else None

    def _settle(self, timeout: float, patient: bool) -> tuple[tuple[Any, ...], Update]:
        return attrs.astuple(self._desktop.settle(timeout, patient)), self._frame()

    def _frame(self) -> Update:
        with self._desktop.explained():
            damage = self._desktop.screen.changes()
        return self._pixels.update(self._desktop.screen.size, damage)

    def _execute(self, command: str, timeout: float) -> tuple[Any, ...]:
        return attrs.astuple(self._desktop.supervisor.execute(command, timeout))


class _SideEffectWatch:
    """Notices what a filesystem snapshot would lose: a process, or a change to the X server.

    No program can reach the server without opening the file that holds its cookie.
    """

    def __init__(self, cookie_file: str) -> None:
        self.had_input = False
        self._processes = set(psutil.pids())
        libc = ctypes.CDLL(None, use_errno=True)
        self._opened = libc.inotify_init1(os.O_CLOEXEC)
        if libc.inotify_add_watch(self._opened, os.fsencode(cookie_file), _IN_OPEN) < 0:
            raise DriverError(f"cannot watch {cookie_file}: {os.strerror(ctypes.get_errno())}")

    def found(self) -> bool:
        had_client = select.select([self._opened], [], [], 0)[0]
        return bool(self.had_input or had_client or set(psutil.pids()) - self._processes)
