"""What the daemon does for each request: the `x11` driver's desktop, a call at a time."""

from __future__ import annotations

import ctypes
import os
import select
import socket
import threading
from pathlib import Path
from typing import Any

import attrs

from forkenv import DriverError
from forkenv.kit import describe, structure
from forkenv_modal import wire
from forkenv_modal.options import HOME
from forkenv_modal.pixels import Sender
from forkenv_modal.wire import Reply, Request
from forkenv_x11.desktop import Desktop, DesktopOptions

_IN_OPEN = 0x20


class Service:
    _desktop: Desktop
    _traces: _Traces

    def __init__(self) -> None:
        self.viewers: socket.socket | None = None
        self._lock = threading.Lock()
        self._last = 0, b""
        self._pixels = Sender()

    def answer(self, message: str | bytes) -> bytes:
        """Do a request once, however often and on whichever connection it arrives."""
        request = Request(*wire.unpack(message))
        with self._lock:
            number, _ = self._last
            if request.number < number:  # It lingered on a connection that was given up.
                return wire.pack(Reply(error=("DriverError", "this request is out of date")))
            if request.number > number:
                self._last = request.number, wire.pack(self._do(request))
            return self._last[1]

    def _do(self, request: Request) -> Reply:
        arguments = request.arguments + [request.data] * (request.name == "write_file")
        try:
            reply: Reply = getattr(self, f"_{request.name}")(*arguments)
        except (FileNotFoundError, TimeoutError) as error:
            return Reply(error=(type(error).__name__, str(error)))
        except Exception as error:  # The driver raises it; left here, it would be tried again.
            return Reply(error=("DriverError", describe(error)))
        return reply

    def _start(self, settings: dict[str, Any], vnc_password: str | None) -> Reply:
        # Modal's sandbox is the isolation, and bubblewrap could not run inside it.
        options = structure(settings | {"sandbox": False}, DesktopOptions)
        vnc = None
        if vnc_password:
            self.viewers = socket.create_server(("127.0.0.1", 0))
            vnc = self.viewers, vnc_password
        self._desktop = Desktop(options, vnc, home=Path(HOME))
        self._desktop.start()
        cookie_file = self._desktop.session.execute('printf %s "$XAUTHORITY"', 60).stdout
        self._traces = _Traces(cookie_file)
        return Reply()

    def _only_files_changed(self) -> Reply:
        return Reply(not self._traces.found())

    def _launch(self) -> Reply:
        self._desktop.launch()
        return Reply()

    def _act(self, events: list[list[Any]]) -> Reply:
        self._traces.had_input = True
        self._desktop.send(wire.input_from(events))
        return self._frame()

    def _settle(self, timeout: float) -> Reply:
        return self._frame(self._desktop.settle(timeout))

    def _frame(self, value: object = None) -> Reply:
        with self._desktop.explained():
            damage = self._desktop.screen.changes()
        return self._pixels.reply(value, self._desktop.screen.size, damage)

    def _execute(self, command: str, timeout: float) -> Reply:
        return Reply(attrs.astuple(self._desktop.session.execute(command, timeout)))

    def _read_file(self, path: str) -> Reply:
        return Reply(data=self._desktop.session.read_file(path))

    def _write_file(self, path: str, data: bytes) -> Reply:
        self._desktop.session.write_file(path, data)
        return Reply()


class _Traces:
    """Notices what a filesystem snapshot would lose: a process, or a change to the X server.

    No program can reach the server without opening the file that holds its cookie.
    """

    def __init__(self, cookie_file: str) -> None:
        self.had_input = False
        self._processes = _processes()
        libc = ctypes.CDLL(None, use_errno=True)
        self._opened = libc.inotify_init1(os.O_CLOEXEC)
        if libc.inotify_add_watch(self._opened, os.fsencode(cookie_file), _IN_OPEN) < 0:
            raise DriverError(f"cannot watch {cookie_file}: {os.strerror(ctypes.get_errno())}")

    def found(self) -> bool:
        had_client = select.select([self._opened], [], [], 0)[0]
        return bool(self.had_input or had_client or _processes() - self._processes)


def _processes() -> set[str]:
    return set(filter(str.isdigit, os.listdir("/proc")))
