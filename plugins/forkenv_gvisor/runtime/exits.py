"""Which of a sandbox's processes have crashed, as gVisor's runtime monitoring reports it.

Its kernel sends a protocol buffer for each thread that ends, and drops what does not fit in the
socket. So this holds the first few hundred after a restore, and costs nothing later.
"""

from __future__ import annotations

import contextlib
import json
import signal
import socket
from pathlib import Path
from typing import Any

from forkenv_gvisor.runtime.control import short_path

# With these, a program falls over by itself.
CRASHES = {
    int(number): number.name
    for number in (
        *(signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL),
        *(signal.SIGSEGV, signal.SIGSYS, signal.SIGTRAP),
    )
}
_SOCKET, _SETTINGS = "exits", "monitoring.json"
FLAG = f"--pod-init-config={_SETTINGS}"
_HANDSHAKE = b"\x08\x01"  # version = 1
# The numbers of the fields of `TaskExit` and `ContextData`, in gVisor's pkg/sentry/seccheck/points.
_CONTEXT, _STATUS = 1, 2
_PID, _STARTED_NS, _NAME = 4, 5, 9


class Exits:
    """runsc must run in `folder`, with `FLAG`."""

    def __init__(self, folder: Path) -> None:
        fields = ["group_id", "thread_group_start_time", "process_name"]
        session = {
            "name": "Default",
            "points": [{"name": "sentry/task_exit", "context_fields": fields}],
            "sinks": [{"name": "remote", "config": {"endpoint": _SOCKET}}],
        }
        (folder / _SETTINGS).write_text(json.dumps({"trace_session": session}))
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with short_path(folder / _SOCKET) as path:
            self.socket.bind(path)
        self.socket.listen()

    def accept(self) -> None:
        """When `socket` can be read for the first time. runsc waits for this."""
        with self.socket as listener:
            self.socket = listener.accept()[0]
        with contextlib.suppress(ConnectionError):
            self.socket.recv(1 << 10)
            self.socket.send(_HANDSHAKE)
        self.socket.setblocking(False)

    def crashed(self, started_before_ns: int) -> list[str]:
        found: dict[int, str] = {}
        with contextlib.suppress(BlockingIOError, ConnectionError):
            while message := self.socket.recv(1 << 12):
                event = _fields(message[int.from_bytes(message[:2], "little") :])
                context, how = _fields(event[_CONTEXT]), CRASHES.get(event.get(_STATUS, 0) & 0x7F)
                if how and context[_STARTED_NS] < started_before_ns:
                    name = context.get(_NAME, b"").decode(errors="replace")
                    found.setdefault(pid := context[_PID], f"{name} (process {pid}, {how})")
        return list(found.values())


def _fields(message: bytes) -> dict[int, Any]:
    """Of a protocol buffer that has only whole numbers, text and other messages."""
    fields: dict[int, Any] = {}
    at = 0
    while at < len(message):
        key, at = _number(message, at)
        fields[key >> 3], at = _number(message, at)
        if key & 7:  # That was a length.
            fields[key >> 3], at = message[at : at + fields[key >> 3]], at + fields[key >> 3]
    return fields


def _number(message: bytes, start: int) -> tuple[int, int]:
    end = next(at for at in range(start, len(message)) if message[at] < 0x80) + 1
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(message[start:end])), end
