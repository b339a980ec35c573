"""A sandbox's network, inside: an HTTP proxy whose connections `gateway.py` dials and carries.

It is a proxy because a listener on port 80 or 443 would be in the way of a task's own server.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import select
import socket
import struct
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs

from forkenv.guest.relaying import relay

Exchange = Callable[[dict[str, dict[str, Any]]], dict[str, dict[str, Any]]]

_READ_AT_ONCE = 1 << 20
_LONGEST_HEAD = 1 << 16
# Only we can ask whether a server has sent more. The longer it is silent, the rarer we do.
_SHORTEST_WAIT_S, _LONGEST_WAIT_S, _SHARE_OF_SILENCE = 0.001, 0.25, 0.1
_REQUEST = re.compile(rb"(\w+) (?:http://([^/?\s]+)(\S*)|(\S+)) (HTTP/1\.[01])")
_OUR_HEADERS = (b"connection:", b"proxy-connection:", b"proxy-authorization:", b"keep-alive:")
_RESET_AT_CLOSE = struct.pack("ii", 1, 0)


@attrs.define
class _Client:
    """A program's connection to us."""

    socket: socket.socket
    upward: bytes = b""
    downward: bytes = b""
    place: str | None = None
    """Where it wants to go, once it has said."""
    greeting: bytes | None = None
    """What to tell it when that is reached. None before it has said where, and afterwards."""
    has_ended: bool = False
    server_has_ended: bool = False
    is_inside: bool = False

    @property
    def is_reading(self) -> bool:
        return not self.has_ended and not (self.place and self.upward)

    def read(self) -> bool:
        """Returns whether anything came."""
        with contextlib.suppress(BlockingIOError):
            if self.is_reading:
                self.upward += (data := self.socket.recv(_READ_AT_ONCE))
                self.has_ended = not data
                if self.place is None and not self.server_has_ended:
                    self._read_head()
                    self.is_inside = bool(self.place and _is_inside(self.place))
                return True
        return False

    def ask(self) -> dict[str, Any]:
        if self.greeting is not None:
            return {"open": self.place}
        return {"send": self.upward, "end": self.has_ended, "receive": not self.downward}

    def take(self, answer: dict[str, Any]) -> bool:
        """Returns whether anything has moved."""
        if why := answer.get("refused") or answer.get("failed"):
            if self.greeting is None:
                raise ConnectionResetError(why)
            self._turn_away(403 if "refused" in answer else 502, why)
        elif "sent" in answer and self.greeting is not None:
            self.downward, self.greeting = self.greeting, None
        else:
            self.upward = self.upward[answer.get("sent", 0) :]
            self.downward += answer.get("received", b"")
            self.server_has_ended = answer.get("received") == b""
            return bool(answer.get("sent") or "received" in answer)
        return True

    def write(self) -> bool:
        with contextlib.suppress(BlockingIOError):
            if self.downward:
                self.downward = self.downward[self.socket.send(self.downward) :]
                return True
        return False

    def connect_inside(self) -> None:
        assert self.place and self.greeting is not None
        host, _, port = self.place.rpartition(":")
        with self.socket, contextlib.ExitStack() as stack, contextlib.suppress(OSError):
            self.socket.setblocking(True)
            try:
                server = stack.enter_context(
                    socket.create_connection((host.strip("[]"), int(port)))
                )
            except (OSError, OverflowError, ValueError) as error:
                self._turn_away(502, f"{self.place}, in the sandbox: {error}")
                self.socket.sendall(self.downward)
                return
            self.socket.sendall(self.greeting)
            server.sendall(self.upward)
            relay(self.socket, server)

    def _read_head(self) -> None:
        head, end, rest = self.upward.partition(b"\r\n\r\n")
        if not end and len(head) < _LONGEST_HEAD and not self.has_ended:
            return
        line, *headers = head.split(b"\r\n")
        request = _REQUEST.fullmatch(line)
        if not (end and request and (request[2] or request[1] == b"CONNECT")):
            self._turn_away(400, "this proxy takes CONNECT, and requests for http:// addresses")
            return
        method, authority, path, tunnel, version = request.groups()
        if tunnel:
            self.place, self.upward = tunnel.decode("latin-1"), rest
            self.greeting = b"HTTP/1.1 200 Connection established\r\n\r\n"
            return
        place = authority.decode("latin-1").rpartition("@")[2]
        self.place = place if re.search(r":[0-9]+$", place) else f"{place}:80"
        # One request each, since the next on this connection might be for another host.
        kept = [one for one in headers if not one.lower().startswith(_OUR_HEADERS)]
        first = b"%s /%s %s" % (method, path.removeprefix(b"/"), version)
        self.upward = b"\r\n".join([first, *kept, b"Connection: close", b"", rest])
        self.greeting = b""

    def _turn_away(self, status: int, why: str) -> None:
        # In the status line too, since that is all that some programs show.
        text = " ".join(why.split()).encode()
        head = b"HTTP/1.1 %d %s\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
        self.downward = head % (status, text, len(text) + 1) + text + b"\n"
        self.server_has_ended = True


def _is_inside(place: str) -> bool:
    lines = []
    with contextlib.suppress(OSError):
        lines = Path("/etc/hosts").read_text(errors="replace").lower().splitlines()
    rows = (line.partition("#")[0].split() for line in lines)
    own = {name for row in rows if row and row[0].startswith(("127.", "::1")) for name in row}
    return place.rpartition(":")[0].strip("[]").lower() in own


class Proxy:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=256)
        self._listener.setblocking(False)
        self._clients: dict[str, _Client] = {}
        self._names = map(str, itertools.count())
        threading.Thread(target=self._serve, name="forkenv-proxy", daemon=True).start()

    def variables(self) -> dict[str, str]:
        """What makes programs use it."""
        url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        direct = f"localhost,127.0.0.1,::1,{socket.gethostname()}"
        variables = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
        return (
            variables | {k.upper(): v for k, v in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}
        )

    def _serve(self) -> None:
        moved_at = time.monotonic()
        asks: dict[str, dict[str, Any]] = {}
        while True:
            self._accept()
            has_moved = self._with_each(lambda name, client: client.read())
            self._keep_inside()
            was_asking, asks = bool(asks), self._asks()
            if asks or was_asking:
                has_moved |= self._take(self._exchange(asks))
            has_moved |= self._with_each(lambda name, client: client.write())
            if has_moved:
                moved_at = time.monotonic()
            else:
                silence_s = _SHARE_OF_SILENCE * (time.monotonic() - moved_at)
                wait_s = min(max(silence_s, _SHORTEST_WAIT_S), _LONGEST_WAIT_S)
                self._wait(wait_s if asks else None)

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # No more are waiting.
            while True:
                connection = self._listener.accept()[0]
                connection.setblocking(False)
                self._clients[next(self._names)] = _Client(connection)

    def _keep_inside(self) -> None:
        """Some programs, such as BusyBox's wget, ask a proxy even for the sandbox's own servers."""
        for name, client in list(self._clients.items()):
            if client.is_inside:
                del self._clients[name]
                threading.Thread(target=client.connect_inside, daemon=True).start()

    def _asks(self) -> dict[str, dict[str, Any]]:
        clients = self._clients.items()
        return {name: one.ask() for name, one in clients if one.place and not one.server_has_ended}

    def _take(self, answers: dict[str, dict[str, Any]]) -> bool:
        return self._with_each(lambda name, client: name in answers and client.take(answers[name]))

    def _with_each(self, work: Callable[[str, _Client], bool]) -> bool:
        """Returns whether anything has moved. Connections that are over are closed."""
        has_moved = False
        for name, client in list(self._clients.items()):
            try:
                has_moved |= work(name, client)
                is_over = client.server_has_ended and not client.downward
            except OSError:  # The program must not take what it has got so far for the whole.
                client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_AT_CLOSE)
                is_over = True
            if is_over:
                self._clients.pop(name).socket.close()
        return has_moved

    def _wait(self, seconds: float | None) -> None:
        waiting = select.poll()
        waiting.register(self._listener, select.POLLIN)
        for client in self._clients.values():
            reading = select.POLLIN if client.is_reading else 0
            if events := reading | (select.POLLOUT if client.downward else 0):
                waiting.register(client.socket, events)
        waiting.poll(None if seconds is None else seconds * 1000)
