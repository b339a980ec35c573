"""Pointer and keyboard actions, each lowered here, once, to the events that every driver takes."""

from __future__ import annotations

import abc
import re
from collections.abc import Iterator
from typing import Annotated

import attrs

from forkenv.actions.keys import parse_keys
from forkenv.contract.events import Button, ButtonName, Event, Key, Move, Scroll, Text
from forkenv.contract.values import Pixel
from forkenv.plumbing.structuring import Between

LongText = Annotated[str, Between(high=100_000)]
Notches = Annotated[int, Between(-1000, 1000)]


class InputAction(abc.ABC):
    __slots__ = ()

    @abc.abstractmethod
    def events(self) -> Iterator[Event]: ...


@attrs.frozen
class Click(InputAction):
    """Click at a point of the screen; a count of 2 is a double click."""

    x: Pixel
    y: Pixel
    button: ButtonName = "left"
    count: Annotated[int, Between(1, 3)] = 1

    def events(self) -> Iterator[Event]:
        yield Move(self.x, self.y)
        for count in range(1, self.count + 1):
            yield Button(self.button, True, count)
            yield Button(self.button, False, count)


@attrs.frozen
class MoveTo(InputAction):
    """Move the pointer to a point of the screen."""

    x: Pixel
    y: Pixel

    def events(self) -> Iterator[Event]:
        yield Move(self.x, self.y)


@attrs.frozen
class Drag(InputAction):
    """Press at the first [x, y] of the path, move through the others and release."""

    path: Annotated[tuple[tuple[Pixel, Pixel], ...], Between(2, 10_000)]
    button: ButtonName = "left"

    def events(self) -> Iterator[Event]:
        yield Move(*self.path[0])
        yield Button(self.button, True)
        yield from (Move(*point) for point in self.path[1:])
        yield Button(self.button, False)


@attrs.frozen(kw_only=True)
class _AtPointer(InputAction):
    x: Pixel | None = None
    y: Pixel | None = None

    def __attrs_post_init__(self) -> None:
        if (self.x is None) != (self.y is None):
            raise ValueError("give both x and y, or neither")

    def _after_move(self, event: Event) -> Iterator[Event]:
        if self.x is not None and self.y is not None:
            yield Move(self.x, self.y)
        yield event


@attrs.frozen
class ScrollBy(_AtPointer):
    """Scroll by wheel notches, positive right and down, at x and y or where the pointer is."""

    dx: Notches = 0
    dy: Notches = 0

    def events(self) -> Iterator[Event]:
        return self._after_move(Scroll(self.dx, self.dy))


@attrs.frozen
class MouseDown(_AtPointer):
    """Press a button and hold it, at x and y or where the pointer is."""

    button: ButtonName = "left"

    def events(self) -> Iterator[Event]:
        return self._after_move(Button(self.button, True))


@attrs.frozen
class MouseUp(_AtPointer):
    """Release a held button, at x and y or where the pointer is."""

    button: ButtonName = "left"

    def events(self) -> Iterator[Event]:
        return self._after_move(Button(self.button, False))


@attrs.frozen
class TypeText(InputAction):
    """Type text where the focus is. A newline presses Enter."""

    text: LongText

    def __attrs_post_init__(self) -> None:
        if found := re.search("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]", self.text):
            raise ValueError(f"{found[0]!r} cannot be typed; press control keys with a key action")

    def events(self) -> Iterator[Event]:
        yield Text(re.sub("\r\n?", "\n", self.text))


@attrs.frozen
class _Keys(InputAction):
    keys: str | tuple[str, ...]

    def __attrs_post_init__(self) -> None:
        parse_keys(self.keys)

    def _down(self) -> Iterator[Event]:
        return (Key(key, True) for key in parse_keys(self.keys))

    def _up(self) -> Iterator[Event]:
        return (Key(key, False) for key in reversed(parse_keys(self.keys)))


@attrs.frozen
class PressKeys(_Keys):
    """Press and release a key or a chord, such as "enter" or "ctrl+s"."""

    def events(self) -> Iterator[Event]:
        yield from self._down()
        yield from self._up()


@attrs.frozen
class KeyDown(_Keys):
    """Press keys and hold them."""

    def events(self) -> Iterator[Event]:
        return self._down()


@attrs.frozen
class KeyUp(_Keys):
    """Release held keys."""

    def events(self) -> Iterator[Event]:
        return self._up()


POINTER_ACTIONS: dict[str, type] = {
    "click": Click,
    "move": MoveTo,
    "drag": Drag,
    "scroll": ScrollBy,
    "mouse_down": MouseDown,
    "mouse_up": MouseUp,
}
KEYBOARD_ACTIONS: dict[str, type] = {
    "type": TypeText,
    "key": PressKeys,
    "key_down": KeyDown,
    "key_up": KeyUp,
}
