"""The sandbox's first process. It serves the holder of the token, and ends once they are gone.

The token has 256 bits, and the sandbox gets only its hash. Anything without it is answered 401,
before the WebSocket handshake. The daemon keeps its last reply, so a request that is sent again
happens once.
"""

from __future__ import annotations

import argparse
import contextlib
import hmac
import http
import os
import socket
import threading
from collections.abc import Iterator

from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response
from websockets.sync.server import ServerConnection, serve

from forkenv_modal import wire
from forkenv_modal.service import Service
from forkenv_modal.vnc import bridge
from forkenv_x11.supervisor import hide_from_pkill


class Daemon:
    def __init__(self, token_digest: str) -> None:
        self._token_digest = token_digest
        self._service = Service()
        self._owners = 0
        self._changed = threading.Condition()

    def admit(self, connection: ServerConnection, request: Request) -> Response | None:
        """Runs before the WebSocket handshake, so a stranger never gets to send a message."""
        offered = wire.digest(",".join(request.headers.get_all("Authorization")))
        if not hmac.compare_digest(offered, self._token_digest):
            return connection.respond(http.HTTPStatus.UNAUTHORIZED, "A token is required.\n")
        is_viewer = request.path == wire.VNC_PATH and self._service.viewers
        if request.path != wire.DESKTOP_PATH and not is_viewer:
            return connection.respond(http.HTTPStatus.NOT_FOUND, "Not found.\n")
        return None

    def serve(self, connection: ServerConnection) -> None:
        assert connection.request
        if connection.request.path == wire.VNC_PATH and self._service.viewers:
            with socket.create_connection(self._service.viewers.getsockname()) as server:
                bridge(server, connection)
            return
        with self._owned(), contextlib.suppress(ConnectionClosed):
            while True:
                connection.send(self._service.answer(connection.recv(decode=False)))

    def wait_until_abandoned(self, first_wait: float, idle_timeout: float) -> None:
        timeout = first_wait
        with self._changed:
            while self._changed.wait(None if self._owners else timeout):
                timeout = idle_timeout

    @contextlib.contextmanager
    def _owned(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._changed:
            self._owners += change
            self._changed.notify()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--token-digest", required=True)
    parser.add_argument("--first-wait", type=float, required=True)
    parser.add_argument("--idle-timeout", type=float, required=True)
    arguments = parser.parse_args()
    hide_from_pkill()
    daemon = Daemon(arguments.token_digest)
    server = serve(
        daemon.serve, arguments.host, wire.PORT, process_request=daemon.admit, **wire.SOCKET_OPTIONS
    )
    threading.Thread(target=server.serve_forever, daemon=True).start()
    daemon.wait_until_abandoned(arguments.first_wait, arguments.idle_timeout)
    os._exit(0)  # The sandbox ends with this process, so there is nothing to put in order.


if __name__ == "__main__":
    main()
