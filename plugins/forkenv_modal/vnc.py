"""VNC, carried inside the tunnel that needs the token, so that the sandbox opens no port for it."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager

from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.sync.connection import Connection


def bridge(stream: socket.socket, websocket: Connection) -> None:
    """Copy bytes both ways until either side ends."""

    def outward() -> None:
        with contextlib.suppress(OSError, ConnectionClosed):
            while data := stream.recv(1 << 16):
                websocket.send(data)
        websocket.close()

    thread = threading.Thread(target=outward, name="forkenv-vnc", daemon=True)
    thread.start()
    with contextlib.suppress(OSError, ConnectionClosed):
        while True:
            stream.sendall(websocket.recv(decode=False))
    with contextlib.suppress(OSError):
        stream.shutdown(socket.SHUT_RDWR)
    thread.join()


class ViewerPort:
    """A loopback port on the user's machine. `connect` opens a way to the current sandbox."""

    def __init__(
        self, port: int, connect: Callable[[], AbstractContextManager[Connection]]
    ) -> None:
        self._listener = socket.create_server(("127.0.0.1", port))
        self.address: tuple[str, int] = self._listener.getsockname()
        self._connect = connect
        self._open = True
        self._viewers: dict[socket.socket, threading.Thread] = {}
        self._thread = threading.Thread(target=self._accept, name="forkenv-vnc", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._open = False
        socket.create_connection(self.address).close()  # Only this wakes `accept` on every system.
        self._thread.join()
        self._listener.close()
        for viewer, thread in list(self._viewers.items()):
            with contextlib.suppress(OSError):
                viewer.shutdown(socket.SHUT_RDWR)
            thread.join()

    def _accept(self) -> None:
        while True:
            viewer, _ = self._listener.accept()
            if not self._open:
                viewer.close()
                return
            thread = threading.Thread(target=self._serve, args=[viewer], daemon=True)
            self._viewers[viewer] = thread
            thread.start()

    def _serve(self, viewer: socket.socket) -> None:
        # Between two sandboxes there is nothing to show: the viewer is hung up on, and may retry.
        with viewer, contextlib.suppress(OSError, WebSocketException), self._connect() as websocket:
            bridge(viewer, websocket)
        del self._viewers[viewer]
