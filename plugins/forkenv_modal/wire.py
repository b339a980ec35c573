"""What crosses the tunnel: one WebSocket message for a request, and one for its reply.

A message is a line of JSON, followed by bytes: a file's contents, or compressed pixels.
"""

from __future__ import annotations

import hashlib
import json
from typing import Any, get_args

import attrs

from forkenv import Button, Input, Key, Move, Scroll, Text

PORT = 8765
DESKTOP_PATH, VNC_PATH = "/desktop", "/vnc"
# Deflate would cost more than the rest of a step, and the pixels are compressed already.
SOCKET_OPTIONS: dict[str, Any] = {"compression": None, "max_size": None, "close_timeout": 1}
_EVENTS = {kind.__name__: kind for kind in get_args(Move | Button | Scroll | Key | Text)}


@attrs.frozen
class Request:
    number: int
    """One more than the last. The same number again asks for the same reply, not a second try."""
    name: str
    arguments: list[Any]
    data: bytes = b""


@attrs.frozen
class Reply:
    value: Any = None
    error: tuple[str, str] | None = None
    """The kind of exception, and its message."""
    size: tuple[int, int] | None = None
    """The screen's size, if the reply brings the frame up to date."""
    regions: list[tuple[int, int, int, int]] = attrs.field(factory=list)
    data: bytes = b""


def pack(message: Request | Reply) -> bytes:
    *fields, data = attrs.astuple(message, recurse=False)
    return b"%s\n%s" % (json.dumps(fields).encode(), data)


def unpack(packed: str | bytes) -> list[Any]:
    """The fields of a `Request` or a `Reply`."""
    assert isinstance(packed, bytes)
    line, _, data = packed.partition(b"\n")
    return [*json.loads(line), data]


def plain_events(action: Input) -> list[list[Any]]:
    return [[type(event).__name__, *attrs.astuple(event)] for event in action.events]


def input_from(events: list[list[Any]]) -> Input:
    return Input(tuple(_EVENTS[kind](*fields) for kind, *fields in events))


def authorization(token: str) -> str:
    return f"Bearer {token}"


def digest(header: str) -> str:
    """All that the sandbox is told of the token, so that no log or snapshot can hold it."""
    return hashlib.sha256(header.encode(errors="replace")).hexdigest()
