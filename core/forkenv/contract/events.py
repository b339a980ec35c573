"""What a driver receives for any pointer or keyboard action: one `Input` of five kinds of event."""

from __future__ import annotations

from typing import Literal

import attrs

ButtonName = Literal["left", "middle", "right"]


@attrs.frozen
class Move:
    """Move the pointer, in screenshot pixels."""

    x: int
    y: int


@attrs.frozen
class Button:
    """Press or release where the pointer is. `count` is 2 in a double click's second click."""

    button: ButtonName
    down: bool
    count: int = 1


@attrs.frozen
class Scroll:
    """Turn the wheel, in notches. Positive is right and down."""

    dx: int
    dy: int


@attrs.frozen
class Key:
    """Press or release one of `NAMED_KEYS` or a character's key, with Shift if it needs that."""

    key: str
    down: bool


@attrs.frozen
class Text:
    """Type exactly this, whatever CapsLock says. A newline is Enter and a tab is Tab."""

    text: str


Event = Move | Button | Scroll | Key | Text


@attrs.frozen
class Input:
    """The events of one action, to be delivered in order."""

    events: tuple[Event, ...]
