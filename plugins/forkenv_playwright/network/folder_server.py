"""A folder served on loopback, for the `serve` option."""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import threading
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO

from forkenv_playwright.network.hosts import LOOPBACK


class _Handler(SimpleHTTPRequestHandler):
    def send_head(self) -> BinaryIO | None:
        path = Path(os.path.realpath(self.translate_path(self.path.replace("%00", ""))))
        # A link must not lead out of the folder, nor another site's name lead into it.
        ours = self.headers.get("Host", "").partition(":")[0] in LOOPBACK
        if ours and "%00" not in self.path and path.is_relative_to(self.directory):
            return super().send_head()
        self.send_error(HTTPStatus.NOT_FOUND)
        return None

    def do_POST(self) -> None:
        """A form that posts to a page of the folder is shown that page."""
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.do_GET()

    def list_directory(self, path: str | os.PathLike[str]) -> None:
        self.send_error(HTTPStatus.NOT_FOUND)

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The page has moved on.
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class FolderServer:
    def __init__(self, folder: Path) -> None:
        handler = functools.partial(_Handler, directory=str(folder.resolve()))
        self._server = _Server(("127.0.0.1", 0), handler)
        self.port = self._server.server_port
        self._open = True
        self._thread = threading.Thread(target=self._serve, name="forkenv-serve", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._open = False
        socket.create_connection(("127.0.0.1", self.port)).close()  # Wakes the thread.
        self._thread.join()
        self._server.server_close()

    def _serve(self) -> None:
        while self._open:
            self._server.handle_request()
