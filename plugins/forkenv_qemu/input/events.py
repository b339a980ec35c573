"""From forkenv's input events to QMP's."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from forkenv import ActionResult, Button, Input, Key, Move, Scroll, Text
from forkenv.kit import Event
from forkenv_qemu.input.keyboard import Keyboard, KeyPosition, Stroke, us_position
from forkenv_qemu.input.remapping import KeyRemapper
from forkenv_qemu.input.throttle import Device, Throttle

_AXIS_STEPS = 1 << 15
# More than a PS/2 queue holds would be dropped, so a long chord goes in parts.
_STROKE_EVENTS = 4
_Report = tuple[Device, list[dict[str, Any]]]


class Inputs:
    """Without a `remapper`, the guest is taken to have the US layout."""

    def __init__(
        self,
        throttle: Throttle,
        keyboard: Keyboard,
        remapper: KeyRemapper | None,
        virtio: bool,
        screen_size: Callable[[], tuple[int, int]],
    ) -> None:
        self._throttle = throttle
        self._keyboard, self._remapper = keyboard, remapper
        self._virtio = virtio
        self._last_was_a_button = False
        self._screen_size = screen_size

    def refusal(self, action: Input) -> ActionResult | None:
        points = any(isinstance(event, Move | Button | Scroll) for event in action.events)
        if points and self._virtio and not self._throttle.is_driven("tablet"):
            return ActionResult(
                ok=False,
                error='the guest has no driver for the virtio tablet; try devices = "legacy"',
            )
        return None

    def send(self, action: Input) -> None:
        for are_keys, events in itertools.groupby(action.events, lambda e: isinstance(e, Key)):
            for device, report in self._chord(events) if are_keys else self._reports(events):
                self._throttle.send(device, report)
        self._throttle.await_delivery()

    def _chord(self, events: Iterable[Event]) -> Iterator[_Report]:
        chord: Stroke = ()
        for event in events:
            assert isinstance(event, Key)
            if event.down:
                (place,) = self._places([event.key])
                chord += self._keyboard.press(event.key, place)
            else:
                chord += self._keyboard.release(event.key)
        for start in range(0, len(chord), _STROKE_EVENTS):
            yield self._keys(chord[start : start + _STROKE_EVENTS])

    def _reports(self, events: Iterable[Event]) -> Iterator[_Report]:
        tablet: Device = "tablet" if self._virtio else "usb"
        for event in events:
            match event:
                case Text(text):
                    yield from map(self._keys, self._keyboard.text(self._places(text)))
                case Move(x, y):
                    self._let_the_button_pass()
                    width, height = self._screen_size()
                    yield tablet, [_axis("x", x, width), _axis("y", y, height)]
                case Button(button, down):
                    if down:
                        self._let_the_button_pass()
                    self._last_was_a_button = True
                    yield tablet, [_button(button, down)]
                case Scroll(dx, dy):
                    yield from _notches(tablet, "wheel-down" if dy > 0 else "wheel-up", dy)
                    # Neither tablet has a second wheel.
                    yield from _notches("ps2", "wheel-right" if dx > 0 else "wheel-left", dx)

    def _let_the_button_pass(self) -> None:
        """A window manager holds the pointer's events back while it looks at a click.

        X reports a held-back event at the pointer's latest place, and a second press may be lost.
        """
        if self._last_was_a_button:
            self._throttle.await_read()
        self._last_was_a_button = False

    def _places(self, keys: str | list[str]) -> Iterator[KeyPosition]:
        return self._remapper.places(keys) if self._remapper else map(us_position, keys)

    def _keys(self, stroke: Stroke) -> _Report:
        # QEMU itself uses the PS/2 keyboard until a driver starts the virtio one.
        device: Device = (
            "keyboard" if self._virtio and self._throttle.is_driven("keyboard") else "ps2"
        )
        return device, [
            {"type": "key", "data": {"key": {"type": "qcode", "data": code}, "down": down}}
            for code, down in stroke
        ]


def _axis(axis: str, pixel: int, extent: int) -> dict[str, Any]:
    """The middle of the pixel, so that the guest's rounding lands on it."""
    value = min(int((pixel + 0.5) * _AXIS_STEPS / extent), _AXIS_STEPS - 1)
    return {"type": "abs", "data": {"axis": axis, "value": value}}


def _button(button: str, down: bool) -> dict[str, Any]:
    return {"type": "btn", "data": {"button": button, "down": down}}


def _notches(device: Device, wheel: str, count: int) -> Iterator[_Report]:
    return itertools.repeat((device, [_button(wheel, True), _button(wheel, False)]), abs(count))
