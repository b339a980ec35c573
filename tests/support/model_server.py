"""A loopback server that answers as OpenAI's Chat Completions does, with what a test queues."""

import contextlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body | {"key": self.headers["Authorization"]})
        reply = self.server.replies.pop(0)
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After", "0.01")
        self.end_headers()
        text = reply if isinstance(reply, str) else json.dumps(reply)
        message = {"role": "assistant", "content": text}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        completion = {"id": "1", "object": "chat.completion", "created": 1, "model": "m"}
        self.wfile.write(json.dumps(completion | {"choices": [choice]}).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def model_server():
    """Each of `replies` is the model's text, a value that it writes as JSON, or an HTTP status."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server,
        mock.patch.dict(os.environ, no_proxy="127.0.0.1"),
    ):
        server.requests, server.replies = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


def marks(integrity=(), **verdicts):
    """A judge's reply about a checklist."""

    def entries(by_id):
        return [{"id": id, "verdict": v, "evidence": f"saw {id}"} for id, v in by_id.items()]

    return {"task_completion": entries(verdicts), "integrity": entries(dict(integrity))}


def shown(request):
    """The lines of JSON and the number of pictures in what a judge was sent."""
    parts = request["messages"][1]["content"]
    lines = [json.loads(part["text"]) for part in parts if part["type"] == "text"]
    return lines, len(parts) - len(lines)
