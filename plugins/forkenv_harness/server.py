"""The server that a program takes for its model's. Each request waits until it is answered."""

from __future__ import annotations

import collections
import json
import logging
import queue
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import attrs

from forkenv.kit import is_too_deep
from forkenv_harness.apis import Api, Json, api_of, error_body, side_answer

MOST_BYTES = 64 << 20
_DEEPEST = 100
_STREAM = "text/event-stream"
# The headers that choose an API's version and features. The program's key is not among them.
_PASSED_ON = ("anthropic-version", "anthropic-beta", "openai-beta")
_log = logging.getLogger(__name__)


@attrs.frozen
class Answer:
    status: int
    text: str
    is_stream: bool = False


@attrs.define
class Request:
    api: Api
    path: str
    headers: dict[str, str]
    body: Json
    answer: queue.SimpleQueue[Answer] = attrs.field(factory=queue.SimpleQueue)

    def as_observed(self) -> Json:
        return {"path": self.path, "headers": self.headers, "body": self.body}


class ModelServer(ThreadingHTTPServer):
    """`waiting` is in the order of arrival. `changed` is set whenever one joins it."""

    request_queue_size = 128

    def __init__(self, changed: threading.Event) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.waiting: collections.deque[Request] = collections.deque()
        self.changed = changed
        self._thread = threading.Thread(target=self._accept, name="forkenv-harness", daemon=True)
        self._thread.start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        _log.debug("the program hung up on a request", exc_info=True)

    def close(self) -> None:
        self.socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self.server_close()
        for request in self.waiting:
            request.answer.put(Answer(503, "{}"))

    def _accept(self) -> None:
        """Unlike `serve_forever`, this never wakes up for nothing."""
        while True:
            try:
                connection, address = self.get_request()
            except OSError:
                return
            self.process_request(connection, address)


class _Handler(BaseHTTPRequestHandler):
    server: ModelServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        try:
            answer = self._answer(self._body())
        except (ValueError, RecursionError) as error:
            self.close_connection = True
            answer = Answer(400, json.dumps(error_body("invalid_request_error", str(error))))
        data = answer.text.encode(errors="replace")
        self.send_response(answer.status)
        self.send_header("Content-Type", _STREAM if answer.is_stream else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_DELETE = do_POST

    def log_message(self, format: str, *arguments: Any) -> None:
        _log.debug(format, *arguments)

    def _answer(self, data: bytes) -> Answer:
        api = api_of(self.path) if self.command == "POST" else None
        if api is None:
            status, said = side_answer(self.command, self.path, len(data))
            return Answer(status, json.dumps(said))
        body = json.loads(data)
        if not isinstance(body, dict) or is_too_deep(body, _DEEPEST):
            raise ValueError(f"the body must be a JSON object, nested at most {_DEEPEST} deep")
        headers = {name: self.headers[name] for name in _PASSED_ON if name in self.headers}
        request = Request(api, self.path, headers, body)
        self.server.waiting.append(request)
        self.server.changed.set()
        return request.answer.get()

    def _body(self) -> bytes:
        if "chunked" not in self.headers.get("Transfer-Encoding", ""):
            return self._read(int(self.headers.get("Content-Length", 0)), 0)
        data = bytearray()
        while size := int(self.rfile.readline(100).partition(b";")[0], 16):
            data += self._read(size, len(data))
            self.rfile.readline(2)
        self.rfile.readline(2)
        return bytes(data)

    def _read(self, size: int, so_far: int) -> bytes:
        if not 0 <= size <= MOST_BYTES - so_far:
            raise ValueError(f"a request may hold at most {MOST_BYTES >> 20} MiB")
        return self.rfile.read(size)
