"""A web server whose pages a test writes, and a short way to drive a browser at it."""

import contextlib
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from forkenv import from_config, load_run
from support import unavailable, write

EVERYTHING = ["screen", "text", "html", "accessibility", "structured"]
SCRIPT = {"Content-Type": "text/javascript"}


def need_chromium():
    if not (shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        unavailable("Chromium is not installed")


class Web(ThreadingHTTPServer):
    """`pages` maps a path to HTML, to (status, headers, bytes), or to a function that gives one.

    In place of the bytes there may be an iterator of them, which is sent as it comes.
    """

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, True, do_handshake_on_connect=False)
        self.pages, self.asked, self.last_headers = {}, [], {}
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.other_origin = f"http://localhost:{self.server_port}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def never(self):
        self.closing.wait()
        return ""

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(self.path)
        self.server.last_headers = self.headers
        page = self.server.pages.get(self.path.partition("?")[0], (404, {}, b"not found"))
        page = page() if callable(page) else page
        if isinstance(page, str):
            page = 200, {"Content-Type": "text/html; charset=utf-8"}, page.encode()
        status, headers, body = page
        if isinstance(body, bytes):
            headers, body = {"Content-Length": len(body)} | headers, [body]
        with contextlib.suppress(ConnectionError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for part in body:
                self.wfile.write(part)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def browser_env(folder, tables=None, record=True, **options):
    """An environment that observes everything and reaches only this machine."""
    manifest = write(folder / "task.toml", '[environment]\ndriver = "playwright"\n')
    usual = {"viewport": [400, 300], "state_script": "window.custom"}
    if "serve" not in options and "server" not in options:
        usual |= {"allow_hosts": ["127.0.0.1", "localhost"], "seed_crypto": True}
    # Looking again is bounded by the settle time-out, which a loaded machine needs more of.
    environment = {"observe": EVERYTHING, "restore": "replay", "settle_timeout_s": 5}
    tables = dict(tables or {})
    environment |= {"options": usual | options} | tables.pop("environment", {})
    overrides = {"environment": environment, **tables}
    return from_config(manifest, None, overrides, fast_io=True, record=record, out=folder / "run")


class Visit:
    """An environment with its latest observation and result at hand."""

    def __init__(self, env, seed=0):
        self.env = env
        self.seen = env.reset(seed)

    def attempt(self, type, **fields):
        self.seen, _, _, info = self.env.step({"type": type, **fields}, settle=True)
        self.settling = info["settling"]
        return info["action_result"]

    def do(self, type, **fields):
        result = self.attempt(type, **fields)
        assert result["ok"], result
        return result

    def refused(self, type, **fields):
        result = self.attempt(type, **fields)
        assert not result["ok"], result
        return result["error"]

    def click(self, selector):
        return self.do("click_element", selector=selector)

    def id_of(self, words):
        found = re.search(rf"^ *\[(\w+)\] {re.escape(words)}", self.outline, re.MULTILINE)
        assert found, self.outline
        return found[1]

    @property
    def outline(self):
        return self.seen["accessibility"]

    @property
    def text(self):
        return self.seen["text"]

    @property
    def facts(self):
        return self.seen["structured"]

    @property
    def image(self):
        return self.seen["screen"]["image"]

    @property
    def state(self):
        return load_run(self.env.run_dir).step().state

    @property
    def custom(self):
        return self.state["custom"]
