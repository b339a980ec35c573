"""A child process that answers calls."""

from __future__ import annotations

import os
import socket
from collections.abc import Sequence
from typing import Any

from forkenv.guest.rpc import Channel, Handlers, Peer
from forkenv.plumbing.descriptors import keep_from_forks
from forkenv.plumbing.process import spawn


class PeerProcess:
    """Runs `command`, and adds one argument: the descriptor for the child's `Channel`.

    `handlers` are what the child may call back, and `options` are those of `spawn`.
    """

    def __init__(
        self,
        command: Sequence[str | os.PathLike[str]],
        handlers: Handlers | None = None,
        **options: Any,
    ) -> None:
        self._socket, theirs = socket.socketpair()
        keep_from_forks(self._socket)
        with theirs:
            descriptor = theirs.fileno()
            try:
                self.child = spawn([*command, str(descriptor)], pass_fds=[descriptor], **options)
            except BaseException:
                self._socket.close()
                raise
        self.peer = Peer(Channel(self._socket.fileno()), handlers)

    def close(self, grace: float = 2.0) -> None:
        """End the child and its descendants, by force after `grace` seconds."""
        self._socket.close()
        self.child.stop(grace)
