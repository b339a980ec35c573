"""A D-Bus connection straight to QEMU, with no bus between.

dbus-next's `MessageBus` dials an address and says Hello, and QEMU offers an open socket and
rejects Hello. So this module uses the library's private marshalling, and is the only one that
does. It was written for dbus-next 0.2.3, and pyproject.toml holds that below 0.3.
"""

from __future__ import annotations

import itertools
import os
import socket
import threading
from collections.abc import Iterator

from dbus_next._private.unmarshaller import Unmarshaller
from dbus_next.message import Message


class Peer:
    """Any thread may send, and one may receive. Both raise `OSError` or `EOFError` at the end."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._stream = connection.makefile("rb")
        self._serials = itertools.count(1)
        self._sending = threading.Lock()

    def authenticate(self) -> None:
        """QEMU is the server of this exchange, whichever side then makes the calls."""
        user = str(os.geteuid()).encode().hex()
        for line, expected in ((f"\0AUTH EXTERNAL {user}", b"OK"), ("NEGOTIATE_UNIX_FD", b"AGREE")):
            self._socket.sendall(f"{line}\r\n".encode())
            if not (answer := self._stream.readline()).startswith(expected):
                raise ConnectionError(f"QEMU answered {answer!r} to D-Bus authentication")
        self._socket.sendall(b"BEGIN\r\n")

    def send(self, message: Message) -> None:
        with self._sending:
            message.serial = next(self._serials)
            data = message._marshall(negotiate_unix_fd=True)  # type: ignore[no-untyped-call]
            sent = (
                socket.send_fds(self._socket, [data], message.unix_fds) if message.unix_fds else 0
            )
            self._socket.sendall(data[sent:])

    def receive(self) -> Message:
        message: Message | None = Unmarshaller(self._stream).unmarshall()  # type: ignore[no-untyped-call]
        if message is None:
            raise EOFError
        return message

    def messages(self) -> Iterator[Message]:
        """All that comes from now on, however long it takes."""
        self._socket.settimeout(None)
        while True:
            yield self.receive()

    def hang_up(self) -> None:
        """Wake the thread that is receiving."""
        self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._stream.close()
        self._socket.close()
