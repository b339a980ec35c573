"""The X connection, and the only module that touches python-xlib's internals (checked on 0.33).

python-xlib cannot open a socket by path, take a cookie as a value, pass a descriptor, use one past
1,023 or time out, and it lacks MIT-SHM and XFixes regions. Those are added here.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import Xlib.protocol.display
from Xlib import X, display, error
from Xlib.protocol import request, rq, structs
from Xlib.support import connect

from forkenv import DriverError, RequirementError

COOKIE_KIND = b"MIT-MAGIC-COOKIE-1"
_EXTENSIONS = ("DAMAGE", "MIT-SHM", "XFIXES", "XTEST")
_REPLY_TIMEOUT_S = 30
_connecting = threading.Lock()


def require_python_xlib() -> None:
    """pyautogui depends on an old fork, which installs itself over the same folder."""
    if Xlib.__version__ < (0, 33):
        raise RequirementError(
            "python3-xlib, which pyautogui and OSWorld's SDK install, has overwritten python-xlib."
            " Keep them in another virtual environment, and mend this one:"
            " pip uninstall python3-xlib && pip install --force-reinstall python-xlib"
        )


def _select_by_polling(
    readers: list[socket.socket], writers: list[socket.socket], _: object, timeout: float | None
) -> tuple[list[socket.socket], ...]:
    """`select.select` for python-xlib's one socket, whatever its number."""
    waiting = select.poll()
    waiting.register(readers[0], select.POLLIN | (select.POLLOUT if writers else 0))
    ready = sum(events for _, events in waiting.poll(None if timeout is None else 1000 * timeout))
    return readers if ready & ~select.POLLOUT else [], writers if ready & select.POLLOUT else [], []


Xlib.protocol.display.select = SimpleNamespace(select=_select_by_polling, error=OSError)


def _request(name: str, minor: int, *fields: Any, reply: tuple[Any, ...] | None = None) -> Any:
    sent = rq.Struct(rq.Card8("opcode"), rq.Opcode(minor), rq.RequestLength(), *fields)
    if reply is None:
        return type(name, (rq.Request,), {"_request": sent})
    start = rq.ReplyCode(), rq.Pad(1), rq.Card16("sequence_number"), rq.ReplyLength()
    return type(name, (rq.ReplyRequest,), {"_request": sent, "_reply": rq.Struct(*start, *reply)})


_ShmAttachFd = _request("ShmAttachFd", 6, rq.Card32("segment"), rq.Bool("read_only"), rq.Pad(3))
_ShmDetach = _request("ShmDetach", 2, rq.Card32("segment"))
_ShmGetImage = _request(
    "ShmGetImage",
    4,
    rq.Card32("drawable"),
    *(rq.Int16("x"), rq.Int16("y"), rq.Card16("width"), rq.Card16("height")),
    *(rq.Card32("planes"), rq.Card8("format"), rq.Pad(3)),
    *(rq.Card32("segment"), rq.Card32("offset")),
    reply=(rq.Pad(24),),
)
_CreateRegion = _request("CreateRegion", 5, rq.Card32("region"))
_FetchRegion = _request(
    "FetchRegion",
    19,
    rq.Card32("region"),
    reply=(rq.Pad(24), rq.List("rectangles", structs.Rectangle)),
)


class Connection:
    def __init__(self, name: str, socket_path: Path | None = None, cookie: bytes = b"") -> None:
        with _connecting, _redirected(socket_path, cookie):
            try:
                self.display = display.Display(name)
            except (error.DisplayError, error.ConnectionClosedError, OSError) as cause:
                raise DriverError(f'cannot open the X display "{name}": {cause}') from cause
        self._wire = self.display.display
        self._readable = select.poll()
        self._readable.register(self._wire.socket, select.POLLIN)
        self.root = self.display.screen().root
        self._listeners: dict[int, list[Callable[[Any], None]]] = {}
        self._extensions = {name: self.display.query_extension(name) for name in _EXTENSIONS}
        lacks = [f"the {name} extension" for name, found in self._extensions.items() if not found]
        if self.display.screen().root_depth != 24:
            lacks.append("24-bit colour")
        if self._wire.socket.family != socket.AF_UNIX:
            lacks.append("a local socket")
        if lacks:
            self.close()
            raise DriverError(f'the X display "{name}" lacks {" and ".join(lacks)}')
        self.damage_event = self._extensions["DAMAGE"].first_event
        self.display.xfixes_query_version()
        self.display.damage_query_version()
        self.display.xtest_grab_control(True)  # Another client's server grab must not stall us.

    def sync(self) -> None:
        """Return once the server has handled all that was sent."""
        self._await(request.GetInputFocus(self._wire, defer=True))

    def keyboard_state(self) -> int:
        """The mask of modifiers, buttons and layout that an event would carry now."""
        return int(self._await(request.QueryPointer(self._wire, defer=True, window=self.root)).mask)

    def listen(self, event_type: int, listener: Callable[[Any], None]) -> None:
        """Have `drain` call `listener` with each event of that type."""
        self._listeners.setdefault(event_type, []).append(listener)

    def drain(self) -> None:
        for _ in range(self.display.pending_events()):
            event = self.display.next_event()
            for listener in self._listeners.get(event.type, ()):
                listener(event)

    def share(self, descriptor: int) -> int:
        """Attach memory by descriptor, which unlike a System V id crosses IPC namespaces."""
        segment: int = self._wire.allocate_resource_id()
        self.sync()
        attach = self._send(_ShmAttachFd, "MIT-SHM", segment=segment, read_only=False)
        self._wire.request_queue.clear()
        socket.send_fds(self._wire.socket, [attach._binary], [descriptor])
        return segment

    def unshare(self, segment: int) -> None:
        self._send(_ShmDetach, "MIT-SHM", segment=segment)

    def copy_screen(self, segment: int, parts: list[tuple[tuple[int, int, int, int], int]]) -> None:
        """Have each (region, offset) copied into shared memory, all in one round trip."""
        common = {
            "drawable": self.root.id,
            "planes": 0xFFFFFFFF,
            "format": X.ZPixmap,
            "defer": True,
        }
        copies = [
            self._send(
                _ShmGetImage,
                "MIT-SHM",
                x=x,
                y=y,
                width=w,
                height=h,
                offset=offset,
                segment=segment,
                **common,
            )
            for (x, y, w, h), offset in parts
        ]
        for copy in copies:
            self._await(copy)

    def new_region(self) -> int:
        region: int = self._wire.allocate_resource_id()
        self._send(_CreateRegion, "XFIXES", region=region)
        return region

    def rectangles(self, region: int) -> list[tuple[int, int, int, int]]:
        reply = self._await(self._send(_FetchRegion, "XFIXES", region=region, defer=True))
        return [(r.x, r.y, r.width, r.height) for r in reply.rectangles]

    def recover(self) -> None:
        """Make the connection usable after Ctrl-C struck in the middle of a request."""
        self._wire.send_active = self._wire.recv_active = 0

    def close(self) -> None:
        self._wire.socket.close()

    def _send(self, kind: Any, extension: str, **fields: Any) -> Any:
        return kind(self._wire, opcode=self._extensions[extension].major_opcode, **fields)

    def _await(self, pending: Any) -> Any:
        deadline = time.monotonic() + _REPLY_TIMEOUT_S
        while pending._data is None and pending._error is None:
            sending = self._wire.request_queue or self._wire.data_send
            if not sending:
                self._readable.poll(1000)
            if time.monotonic() > deadline:
                raise DriverError(f"the X server did not answer within {_REPLY_TIMEOUT_S} s")
            self.display.pending_events()  # Sends and reads what it can, without blocking.
        pending.reply()
        return pending


@contextlib.contextmanager
def _redirected(socket_path: Path | None, cookie: bytes) -> Iterator[None]:
    if socket_path is None:
        yield
        return
    # Through the folder's descriptor, since a socket's path may hold only 107 bytes.
    folder = os.open(socket_path.parent, os.O_PATH)
    try:
        link = socket.socket(socket.AF_UNIX)
        link.connect(f"/proc/self/fd/{folder}/{socket_path.name}")
    finally:
        os.close(folder)
    with mock.patch.multiple(
        connect, get_socket=lambda *_: link, get_auth=lambda *_: (COOKIE_KIND, cookie)
    ):
        yield
