"""A sandbox's network, outside: it dials what the rule allows, for the proxy in `proxy.py`.

The guest asks, and we only answer. So no byte is on its way while the guest is saved, nothing is
buffered here, and a restored guest finds that its connections are gone.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import psutil

from forkenv.planning.network import Place, Route, is_public, route_to
from forkenv.planning.placement import MachineKeys

MOST_CONNECTIONS = 256
_MOST_NOTED = 1000
_MOST_AT_ONCE = 1 << 20
_DIAL_TIMEOUT_S = 20
_log = logging.getLogger(__name__)


class _Refused(Exception):
    pass


class Gateway:
    def __init__(self, keys: MachineKeys) -> None:
        self._keys = keys
        self.phase: Callable[[], str] = lambda: "agent"
        self._rule = keys.network
        self._dialler = ThreadPoolExecutor(16, "forkenv-dial")
        self._connections: dict[str, Future[socket.socket]] = {}
        self._lock = threading.Lock()
        self._noted: dict[str, bool] = {}

    def exchange(self, asks: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
        """Each ask is of one connection. Those that are not asked of any more are closed."""
        earlier, self._rule = self._rule, self._keys.network_in(self.phase())
        # What another phase's rule allowed must not stay open.
        for name in self._connections.keys() - (asks.keys() if self._rule == earlier else set()):
            _hang_up(self._connections.pop(name))
        return {name: self._answer(name, ask) for name, ask in asks.items()}

    def take_hosts(self) -> dict[str, bool]:
        """Each host that was asked for since the last call, and whether it was allowed."""
        with self._lock:
            noted, self._noted = self._noted, {}
        return dict(sorted(noted.items()))

    def forget(self) -> None:
        """The guest has gone, and another may come."""
        self.exchange({})

    def close(self) -> None:
        self._dialler.shutdown(wait=False, cancel_futures=True)

    def _answer(self, name: str, ask: Mapping[str, Any]) -> dict[str, Any]:
        if "open" in ask and name not in self._connections:
            if len(self._connections) >= MOST_CONNECTIONS:
                return {"failed": f"more than {MOST_CONNECTIONS} connections are open"}
            self._connections[name] = self._dialler.submit(self._dial, str(ask["open"])[:300])
        dialling = self._connections.get(name)
        if dialling is None:
            return {"failed": "the connection was open at a save, or under another rule"}
        if not dialling.done():
            return {}
        try:
            return _carry(dialling.result(), ask)
        except _Refused as refusal:
            return {"refused": str(refusal)}
        except (OSError, ValueError) as error:
            return {"failed": str(error)}

    def _dial(self, text: str) -> socket.socket:
        asked = Place.from_text(text)
        route = route_to(asked, self._rule, self._keys.hosts)
        try:
            if route is None or asked.is_pattern:
                raise _Refused(
                    f'To allow it, add "{asked.host}" to environment.machine.{self._key}'
                )
            addresses = _addresses(route)
        except _Refused as advice:
            message = f"the sandbox may not reach {asked}. {advice}"
            if self._note(asked, False):
                _log.warning("%s", message)
            raise _Refused(f"forkenv: {message}") from None
        self._note(asked, True)
        failure = OSError(errno.EHOSTUNREACH, "it has no address")
        for address in addresses:  # As numbers, so that no second look-up can give others.
            try:
                connection = socket.create_connection(address, _DIAL_TIMEOUT_S)
            except OSError as error:
                failure = error
            else:
                connection.setblocking(False)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                return connection
        raise failure

    @property
    def _key(self) -> str:
        is_usual = self._rule is self._keys.network
        return "network" if is_usual else f"{self.phase()}_network"

    def _note(self, place: Place, is_allowed: bool) -> bool:
        """Returns whether it is news."""
        with self._lock:
            is_new = str(place) not in self._noted and len(self._noted) < _MOST_NOTED
            if is_new:
                self._noted[str(place)] = is_allowed
        return is_new


def _addresses(route: Route) -> list[tuple[str, int]]:
    found = socket.getaddrinfo(route.place.host, route.place.port, type=socket.SOCK_STREAM)
    addresses = [(str(address[0]), int(address[1])) for *_, address in found]
    if not route.only_public:
        return addresses
    own = [
        one.address
        for interface in psutil.net_if_addrs().values()
        for one in interface
        if one.family in (socket.AF_INET, socket.AF_INET6)
    ]
    if public := [address for address in addresses if is_public(address[0], own)]:
        return public
    raise _Refused(
        "Its address is private or this computer's. To allow it, name it in full in"
        " environment.machine.network, or in environment.machine.hosts"
    )


def _carry(connection: socket.socket, ask: Mapping[str, Any]) -> dict[str, Any]:
    """`received` is empty at the server's end, and absent if nothing has come."""
    answer: dict[str, Any] = {"sent": 0}
    try:
        if data := ask.get("send"):
            answer["sent"] = connection.send(data)
        elif ask.get("end"):
            connection.shutdown(socket.SHUT_WR)
    except BlockingIOError:
        pass
    except OSError:  # It has stopped listening, and its reply may still be there to read.
        answer["sent"] = len(ask.get("send", b""))
    if ask.get("receive"):
        with contextlib.suppress(BlockingIOError):
            answer["received"] = connection.recv(_MOST_AT_ONCE)
    return answer


def _hang_up(dialling: Future[socket.socket]) -> None:
    def close(done: Future[socket.socket]) -> None:
        if not done.cancelled() and done.exception() is None:
            done.result().close()

    dialling.cancel()
    dialling.add_done_callback(close)
