"""What crosses the tunnel: one WebSocket message for a call, and one for its reply.

Both are the kit's RPC messages. A call goes with a number, one more than the last. The same number
again asks for the same reply, and not for a second try.
"""

from __future__ import annotations

import hashlib
from typing import Any, get_args

import attrs

from forkenv import Button, Input, Key, Move, Scroll, Text

PORT = 8765
DESKTOP_PATH, VNC_PATH = "/desktop", "/vnc"
# Deflate would cost more than the rest of a step, and the pixels are compressed already.
SOCKET_OPTIONS: dict[str, Any] = {"compression": None, "max_size": None, "close_timeout": 1}
_EVENTS = {kind.__name__: kind for kind in get_args(Move | Button | Scroll | Key | Text)}


def plain_events(action: Input) -> list[list[Any]]:
    return [[type(event).__name__, *attrs.astuple(event)] for event in action.events]


def input_from(events: list[list[Any]]) -> Input:
    return Input(tuple(_EVENTS[kind](*fields) for kind, *fields in events))


def authorization(token: str) -> str:
    return f"Bearer {token}"


def digest(header: str) -> str:
    """All that the sandbox is told of the token, so that no log or snapshot can hold it."""
    return hashlib.sha256(header.encode(errors="replace")).hexdigest()
