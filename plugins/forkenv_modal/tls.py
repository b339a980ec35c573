"""TLS that a WebSocket client can read in one thread while it writes in another."""

from __future__ import annotations

import ssl
import threading
from typing import Any

import certifi

_FIRST_WRITE_S = 10


class _WritesFirst(ssl.SSLSocket):
    """Reads nothing until the opening request has been written.

    A TLS 1.3 server sends session tickets after its handshake. If OpenSSL takes those in while
    another thread writes, what was written is now and then lost.
    """

    def do_handshake(self, block: bool = False) -> None:
        self._has_written = threading.Event()  # `ssl` never calls a socket's `__init__`.
        super().do_handshake(block)

    def sendall(self, data: Any, flags: int = 0) -> None:
        try:
            super().sendall(data, flags)
        finally:
            self._has_written.set()

    def recv(self, buflen: int = 1024, flags: int = 0) -> bytes:
        self._has_written.wait(_FIRST_WRITE_S)
        return super().recv(buflen, flags)


def client_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())  # Python on macOS has no roots of its own.
    context.sslsocket_class = _WritesFirst
    return context
