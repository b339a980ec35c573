"""Working an X pointer so that a slow window manager costs no click.

A window manager holds the pointer's events back while it looks at a press. X then reports them at
the pointer's latest place, and drops a release if its button is down again by then. So nothing
follows a release until X has passed it on.
"""

import time
from collections.abc import Callable, Iterable

_PRESS, _RELEASE, _MOTION = 4, 5, 6
_BUTTONS = {"left": 1, "middle": 2, "right": 3}
_WHEEL_UP, _WHEEL_DOWN, _WHEEL_LEFT, _WHEEL_RIGHT = 4, 5, 6, 7
_ANY_BUTTON_MASK = 0x1F00  # Buttons 1 to 5. X has no bits for the sideways wheel.
_LONGEST_WAIT_S = 2.0
# A double click cannot wait long. Its press and release then go in one write, which X seldom parts.
_LONGEST_WAIT_IN_A_DOUBLE_CLICK_S = 0.1
_ASK_EVERY_S = 0.0005


class XPointer:
    """`fake` queues an event as XTest's FakeInput does. `state` asks for QueryPointer's mask."""

    def __init__(
        self, fake: Callable[..., object], state: Callable[[], int], held: Iterable[str] = ()
    ) -> None:
        self._fake, self._state = fake, state
        self._held = set(held)
        self._has_released = True  # Whoever had the pointer before us may have.
        self._held_back_since: float | None = None

    def move(self, x: int, y: int) -> None:
        self._await_releases(_LONGEST_WAIT_S)
        self._fake(_MOTION, 0, x=x, y=y)

    def button(self, name: str, down: bool, count: int = 1) -> None:
        if down:
            self._await_releases(
                _LONGEST_WAIT_IN_A_DOUBLE_CLICK_S if count > 1 else _LONGEST_WAIT_S
            )
            self._held.add(name)
        else:
            self._held.discard(name)
            self._has_released = True
        self._fake(_PRESS if down else _RELEASE, _BUTTONS[name])

    def scroll(self, dx: int, dy: int) -> None:
        notches = [_WHEEL_DOWN if dy > 0 else _WHEEL_UP] * abs(dy)
        notches += [_WHEEL_RIGHT if dx > 0 else _WHEEL_LEFT] * abs(dx)
        for button in notches:
            self._await_releases(_LONGEST_WAIT_S)
            self._fake(_PRESS, button)
            self._fake(_RELEASE, button)
            self._has_released = True

    def release_all(self) -> None:
        for name in list(self._held):
            self.button(name, False)

    def _await_releases(self, timeout: float) -> None:
        """The time counts from the first wait, so a window manager that hangs costs it once."""
        if self._held or not self._has_released:
            return
        while self._state() & _ANY_BUTTON_MASK:
            self._held_back_since = self._held_back_since or time.monotonic()
            if time.monotonic() - self._held_back_since > timeout:
                return
            time.sleep(_ASK_EVERY_S)
        self._has_released, self._held_back_since = False, None
