"""Our end of the connection to one guest. Nothing that arrives is trusted."""

from __future__ import annotations

import logging
import socket
import threading
from collections.abc import Callable
from typing import Any

from forkenv.contract.machine import Lanes
from forkenv.guest.rpc import Channel, Handlers, Peer, RpcError
from forkenv.machines.messages import REPLY_LIMIT
from forkenv.plumbing.descriptors import keep_from_forks

_log = logging.getLogger(__name__)


class Link:
    """`callbacks` are answered on a thread, since the driver's own threads call at any time."""

    def __init__(self, lanes: Lanes, callbacks: Handlers) -> None:
        self._lanes = lanes
        keep_from_forks(lanes.calls, lanes.callbacks)
        self.peer = Peer(Channel(lanes.calls.fileno(), limit=REPLY_LIMIT))
        self.failure: RpcError | None = None
        """What was wrong with a callback, if one ended the link."""
        answering = Peer(Channel(lanes.callbacks.fileno(), limit=REPLY_LIMIT), callbacks)
        self._thread = threading.Thread(
            target=self._serve, args=[answering.serve], name="forkenv-callbacks", daemon=True
        )
        self._thread.start()

    def cut(self) -> None:
        """Make every call that is waiting, and every later one, fail."""
        for lane in (self._lanes.calls, self._lanes.callbacks):
            lane.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.cut()
        self._thread.join()
        self._lanes.calls.close()
        self._lanes.callbacks.close()

    def _serve(self, serve: Callable[[], Any]) -> None:
        try:
            serve()
        except RpcError as error:
            _log.debug("a callback from the sandbox was refused: %s", error)
            self.failure = error
            self.cut()
