"""The wire to QEMU's guest agent: JSON lines over a serial port that has no sessions."""

from __future__ import annotations

import contextlib
import itertools
import json
import socket
import time
from typing import Any

from forkenv_qemu.process.monitor import QemuProcess, Refused

_RESET = b"\xff"
_LOOK_UP_S = 0.25
_LONGEST_REPLY = 64 << 20
_tokens = itertools.count(1)


class GuestAgent:
    def __init__(self, qemu: QemuProcess, connection: socket.socket) -> None:
        self._qemu = qemu
        self._socket = connection
        self._received = bytearray()
        self._in_step = False
        self._port_events_seen = 0

    def synchronize(self, timeout: float) -> None:
        """Wait for the agent, and discard what an earlier life of the VM left on the wire."""
        deadline = time.monotonic() + timeout
        # A restored guest has its port open; a booting one drops what is sent before it does.
        while time.monotonic() < deadline:
            token = next(_tokens)
            with contextlib.suppress(TimeoutError):
                self._send(_RESET + _request("guest-sync-delimited", {"id": token}))
                patience = min(deadline, time.monotonic() + 5)
                while self._line(patience).rpartition(_RESET)[2] != b'{"return": %d}' % token:
                    pass
                self._in_step, self._port_events_seen = True, len(self._qemu.port_events)
                return
        if self._qemu.port_events[-1:] == [False]:
            raise self._qemu.broken_inside("qemu-guest-agent was ended, and has not come back")
        raise self._qemu.failure(
            f"the guest agent did not answer within {timeout:g} s: the guest hangs, or"
            " qemu-guest-agent does not run in it"
        )

    def call(self, command: str, arguments: dict[str, Any]) -> Any:
        timeout = self._qemu.timeout
        if not self._in_step or self._has_restarted():
            self.synchronize(timeout)
        self._in_step = False
        try:
            self._send(_request(command, arguments))
            reply = json.loads(self._line(time.monotonic() + timeout))
        except TimeoutError:
            if self._has_restarted():
                raise self._qemu.broken_inside(
                    f"qemu-guest-agent was ended during {command}"
                ) from None
            raise self._qemu.failure(
                f"the guest hangs: its agent did not answer {command} within {timeout:g} s"
            ) from None
        self._in_step = True
        if "error" in reply:
            raise Refused(f"the guest agent refused {command}: {reply['error']['desc']}")
        return reply["return"]

    def _has_restarted(self) -> bool:
        """Or has ended. Either way, its port was closed."""
        return False in self._qemu.port_events[self._port_events_seen :]

    def _send(self, data: bytes) -> None:
        self._socket.settimeout(self._qemu.timeout)
        try:
            self._socket.sendall(data)
        except ConnectionError:
            raise self._qemu.failure("the VM is gone", lost=True) from None

    def _line(self, deadline: float) -> bytes:
        self._socket.settimeout(_LOOK_UP_S)
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if searched > _LONGEST_REPLY:
                raise self._qemu.failure("the guest agent's reply has no end")
            if time.monotonic() > deadline:
                raise TimeoutError
            try:
                chunk = self._socket.recv(1 << 16)
            except TimeoutError:
                self._qemu.check()
                continue
            except ConnectionError:
                chunk = b""
            if not chunk:
                raise self._qemu.failure("the VM is gone", lost=True)
            self._received += chunk
        line = bytes(self._received[:end])
        del self._received[: end + 1]
        return line


def _request(command: str, arguments: dict[str, Any]) -> bytes:
    return json.dumps({"execute": command, "arguments": arguments}).encode() + b"\n"
