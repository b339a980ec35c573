"""The page's server. Whoever knows its address acts in the world, so that holds a secret."""

from __future__ import annotations

import argparse
import contextlib
import json
import queue
import secrets
import sys
import threading
import webbrowser
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from typing import Any

import attrs

from forkenv import ForkenvError
from forkenv.kit import Invalid, structure
from forkenv_recorder.recording import REQUESTS, Look, Recording

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_LONGEST_REQUEST = 2**20
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def add_page_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=0, help="on 127.0.0.1; default: a free one")
    parser.add_argument("--no-open", action="store_true", help="only print the page's address")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"a port is a number from 0 to 65535, not {text!r}")
    return int(text)


@attrs.frozen
class _Waiting:
    request: Look
    reply: Callable[[dict[str, Any]], None]


class PageServer(ThreadingHTTPServer):
    """Connections have threads, but all that touches the world runs in `serve`, in order."""

    def __init__(self, port: int) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise OSError(f"cannot listen on port {port}: {error.strerror}") from None
        self.token = secrets.token_urlsafe(16)
        self.address = f"http://127.0.0.1:{self.server_port}/{self.token}/"
        self.waiting: queue.SimpleQueue[_Waiting] = queue.SimpleQueue()

    def invite(self, words: str, opens_browser: bool) -> None:
        print(words, self.address, file=sys.stderr)
        if opens_browser:  # With $BROWSER set, this returns only when the browser has closed.
            threading.Thread(target=webbrowser.open, args=[self.address], daemon=True).start()

    def serve(self, recording: Recording) -> None:
        """Answer the page until the episode is over."""
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        try:
            while not recording.is_over:
                waiting = self.waiting.get()
                try:
                    waiting.reply(recording.answer(waiting.request))
                except ForkenvError as error:
                    waiting.reply({"ending": f"The episode ended in an error: {error}"})
                    raise
        finally:
            self.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: PageServer

    def do_GET(self) -> None:
        name = self._name()
        folder = resources.files(__package__) / "page"
        files = {file.name: file for file in folder.iterdir()} | {"": folder / "page.html"}
        if name is None or name not in files:
            self._refuse(HTTPStatus.NOT_FOUND, "Open the address that forkenv printed.")
            return
        file = files[name]
        self._send(HTTPStatus.OK, _TYPES[file.name.rpartition(".")[2]], file.read_bytes())

    def do_POST(self) -> None:
        name = self._name()
        if name is None or name not in REQUESTS:
            self._refuse(HTTPStatus.NOT_FOUND, "Open the address that forkenv printed.")
            return
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 <= length <= _LONGEST_REQUEST:
                raise ValueError(f"a request has at most {_LONGEST_REQUEST} bytes")
            request = structure(json.loads(self.rfile.read(length)), REQUESTS[name])
        except (ValueError, RecursionError, Invalid) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
            return
        answered = threading.Event()

        # It runs in `serve`, so that the last answer is out before the command ends.
        def reply(answer: dict[str, Any]) -> None:
            self._send(HTTPStatus.OK, "application/json", json.dumps(answer).encode())
            answered.set()

        self.server.waiting.put(_Waiting(request, reply))
        answered.wait()

    def log_message(self, format: str, *args: Any) -> None:
        """The log would repeat the address."""

    def _name(self) -> str | None:
        """What is asked for, if the token is right."""
        token, slash, name = self.path.removeprefix("/").partition("/")
        is_right = secrets.compare_digest(token.encode(), self.server.token.encode())
        return name if is_right and slash else None

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(status, "text/plain", why.encode(errors="replace"))

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        headers = {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": str(len(body))}
        with contextlib.suppress(ConnectionError):  # The page was closed or reloaded.
            self.send_response(status)
            for name, value in (headers | _HEADERS).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)
