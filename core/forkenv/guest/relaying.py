"""Joining two TCP connections, so that each gets what the other sends."""

from __future__ import annotations

import contextlib
import socket
import threading


def relay(client: socket.socket, server: socket.socket) -> None:
    """Returns when both have ended. The caller closes them."""
    for end in (client, server):
        end.setblocking(True)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    (upward := threading.Thread(target=_copy, args=(client, server), daemon=True)).start()
    _copy(server, client)
    upward.join()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
