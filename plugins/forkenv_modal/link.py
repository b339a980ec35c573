"""The driver's end of the tunnel: numbered requests, which survive a dropped connection."""

from __future__ import annotations

import contextlib
import ssl
import time
from collections.abc import Callable, Iterator
from typing import Any

from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from forkenv import DriverError, Forfeit
from forkenv.kit import RemoteError, RpcError, describe, pack, request, result_of, unpack
from forkenv_modal import tls, wire

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.02, 0.25
_ANSWER_TIMEOUT_S = 120


class Link:
    """`check_alive` raises `DriverError` once the sandbox has ended, so that we stop trying."""

    def __init__(
        self, address: tuple[str, int], token: str, patience: float, check_alive: Callable[[], None]
    ) -> None:
        self.patience = patience
        """For how many seconds to try to connect."""
        self._url = f"wss://{address[0]}:{address[1]}"
        self._headers = {"Authorization": wire.authorization(token)}
        self._check_alive = check_alive
        self._tls = tls.client_context()
        self._connection: ClientConnection | None = None
        self._open = contextlib.ExitStack()
        self._number = 0

    def call(self, name: str, *arguments: Any, takes: float = 0) -> Any:
        """`takes` is how long the daemon may rightly be busy with it."""
        self._number += 1
        message = pack([self._number, request(name, *arguments)])
        try:
            return result_of(unpack(self._exchange(message, takes + _ANSWER_TIMEOUT_S)))
        except RpcError as error:
            if isinstance(error, RemoteError) and "Forfeit" in error.kinds:
                raise Forfeit(str(error), reason="broke_world") from None
            raise DriverError(f"the sandbox failed in {name}: {error}") from None

    @contextlib.contextmanager
    def connect(self, path: str) -> Iterator[ClientConnection]:
        with connect(
            self._url + path, ssl=self._tls, additional_headers=self._headers, **wire.SOCKET_OPTIONS
        ) as connection:
            yield connection

    def close(self) -> None:
        self._connection = None
        self._open.close()

    def _exchange(self, message: bytes, timeout: float) -> bytes:
        """Sending a request again is safe: the daemon knows its number, and only answers again."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline:
            if self._connection is None:
                self._connection = self._reconnect()
            connection = self._connection
            try:
                connection.send(message)
                return connection.recv(deadline - time.monotonic(), decode=False)
            except (ConnectionClosed, TimeoutError):
                self.close()
        raise DriverError(f"the sandbox did not answer within {timeout:g} s")

    def _reconnect(self) -> ClientConnection:
        deadline, pause = time.monotonic() + self.patience, _FIRST_PAUSE_S
        while True:
            try:
                return self._open.enter_context(self.connect(wire.DESKTOP_PATH))
            except (OSError, WebSocketException) as error:
                refused = isinstance(error, InvalidStatus) and error.response.status_code < 500
                if refused or isinstance(error, ssl.SSLCertVerificationError):
                    raise DriverError(f"cannot use the tunnel at {self._url}: {error}") from error
                self._check_alive()
                if time.monotonic() > deadline:
                    raise DriverError(
                        f"the sandbox at {self._url} could not be reached for {self.patience:g} s:"
                        f" {describe(error)}"
                    ) from error
            time.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_S)
