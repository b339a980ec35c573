"""Giving input the motion and the pauses of a person's, which applications depend on.

- A drag moves in small strides, and pauses before it lets go.
- A key or a button is held for 60 ms, so that a program which polls sees it.
- A text of up to 12 characters is typed one at a time, for code boxes that pass the focus on.
- A click on the spot of the step before waits until the two cannot make a double click.
- A doubled key has 2 ms in between, since LibreOffice drops the second of one millisecond.

Under `fast_io` only a drag and a doubled key take time.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator

import attrs

from forkenv.actions.gestures import glide
from forkenv.contract.events import Button, Event, Input, Key, Move, Text
from forkenv.guest.settling import Settler

_FRAME_S = 1 / 60
# Long enough for a program that reads the keyboard's state 20 times a second.
_HOLD_S = 0.06
# The most generous toolkits count two presses this close as a double click.
_DOUBLE_CLICK_S, _DOUBLE_CLICK_PIXELS = 0.55, 10
# A short text, such as a code whose boxes pass the focus on, is typed a character at a time.
_SHORT_TEXT, _TYPING_S, _KEYSTROKE_S = 12, 0.125, 0.025
# Some programs take a key that comes again within the same millisecond for an echo, and drop it.
_SAME_KEY_S = 0.002
_WHITESPACE_OF = {"space": " ", "enter": "\n", "tab": "\t"}
# A long path is followed exactly, but with no more pauses than this.
_MOST_DRAG_PAUSES = 30


@attrs.frozen
class Pause:
    """Wait for `seconds`, and then for up to `catch_up_s` while programs are still at work."""

    seconds: float
    catch_up_s: float = 0.1


@attrs.frozen
class Press:
    button: str
    place: Move | None


@attrs.frozen
class PointerState:
    """What the timing of the next action depends on. A checkpoint should keep it."""

    place: Move | None = None
    held: tuple[str, ...] = ()
    has_dragged: bool = False
    last_press: Press | None = None


class TimedInput:
    """Passes an action to `send` in parts, with pauses between them."""

    def __init__(
        self, send: Callable[[Input], None], settler: Settler, pointer: PointerState | None = None
    ) -> None:
        self._send, self._settler = send, settler
        self.timing = InputTiming(pointer)

    def perform(self, action: Input, hurried: bool) -> None:
        self._settler.note_input()
        batch: list[Event] = []
        for part in self.timing.plan(action, hurried):
            if isinstance(part, Pause):
                self._deliver(batch)
                batch = []
                time.sleep(part.seconds)
                self._settler.await_idle(part.catch_up_s)
            else:
                batch.append(part)
        self._deliver(batch)

    def _deliver(self, batch: list[Event]) -> None:
        if batch:
            self._send(Input(tuple(batch)))
            self.timing.note_delivered(batch)


class InputTiming:
    """Decides on the motion and the pauses of each action."""

    def __init__(self, pointer: PointerState | None = None) -> None:
        pointer = pointer or PointerState()
        self._place, self._held, self._has_dragged = (
            pointer.place,
            set(pointer.held),
            pointer.has_dragged,
        )
        self._last_press, self._pressed_at = pointer.last_press, time.monotonic()
        self._has_pressed_in_this_step = False
        self._last_key, self._delivered_at = "", 0.0

    def pointer(self) -> PointerState:
        return PointerState(
            self._place, tuple(sorted(self._held)), self._has_dragged, self._last_press
        )

    def end_step(self) -> None:
        """Clicks within a step may make a double click. One after this call starts afresh."""
        self._has_pressed_in_this_step = False

    def note_delivered(self, parts: Iterable[Event | Pause]) -> None:
        """A press is timed once it has arrived, which can be much later than it was planned."""
        self._delivered_at = time.monotonic()
        for part in parts:
            if isinstance(part, Button) and part.down:
                self._last_press = Press(part.button, self._place)
                self._pressed_at, self._has_pressed_in_this_step = time.monotonic(), True

    def plan(self, action: Input, hurried: bool) -> Iterator[Event | Pause]:
        """With `hurried`, only a drag and a doubled key take time. Both would be lost without."""
        if time.monotonic() - self._delivered_at > _SAME_KEY_S:
            self._last_key = ""
        for part in self._timed(action, hurried):
            match part:
                case Text(text):
                    for piece in _split_at_doubles(text):
                        yield from self._apart_from_same_key(piece[0], piece[-1])
                        yield Text(piece)
                case Key(key, down=True):
                    character = _WHITESPACE_OF.get(key, key)
                    yield from self._apart_from_same_key(character, character)
                    yield part
                case _:
                    yield part

    def _apart_from_same_key(self, first: str, last: str) -> Iterator[Pause]:
        if first == self._last_key:
            yield Pause(_SAME_KEY_S, catch_up_s=0)
        self._last_key = last

    def _timed(self, action: Input, hurried: bool) -> Iterator[Event | Pause]:
        # The clicks of a double click must stay close together, however busy the machine is.
        is_multiple = any(isinstance(event, Button) and event.count > 1 for event in action.events)
        holds = not (hurried or is_multiple)
        path: list[Move] = []
        follows_a_press = False
        for event in action.events:
            if isinstance(event, Move):
                path.append(event)
                continue
            yield from self._moves(path)
            path = []
            match event:
                case Button(down=True) if not hurried and event.count == 1:
                    yield from self._apart_from_earlier_press(event)
                case Button(down=False) if self._has_dragged:
                    yield Pause(_HOLD_S, catch_up_s=1.0)  # For the target to accept the drop.
                case Button(down=False) | Key(down=False) if holds and follows_a_press:
                    yield Pause(_HOLD_S)
            if isinstance(event, Button):
                self._note_button(event)
            if isinstance(event, Text) and not hurried:
                yield from _typed(event.text)
            else:
                yield event
            follows_a_press = isinstance(event, Button | Key) and event.down
        yield from self._moves(path)

    def _note_button(self, event: Button) -> None:
        if event.down:
            self._held.add(event.button)
        else:
            self._held.discard(event.button)
            self._has_dragged = False

    def _moves(self, path: list[Move]) -> Iterator[Event | Pause]:
        if not path:
            return
        if not self._held or self._place is None:
            self._place = path[-1]
            yield from path
            return
        # Toolkits start a drag after some motion, and find its target in the motion after that.
        self._has_dragged = True
        moves = path
        if len(path) <= _MOST_DRAG_PAUSES:
            legs = itertools.pairwise([self._place, *path])
            moves = [Move(*point) for a, b in legs for point in glide((a.x, a.y), (b.x, b.y))]
        moves_a_pause = math.ceil(len(moves) / _MOST_DRAG_PAUSES)
        for index, move in enumerate(moves):
            if index % moves_a_pause == 0:
                yield Pause(_FRAME_S, catch_up_s=0.25)
            self._place = move
            yield move

    def _apart_from_earlier_press(self, event: Button) -> Iterator[Pause]:
        last = None if self._has_pressed_in_this_step else self._last_press
        if last and last.button == event.button and _are_close(last.place, self._place):
            left_s = self._pressed_at + _DOUBLE_CLICK_S - time.monotonic()
            if left_s > 0:
                yield Pause(left_s, catch_up_s=0)


def _typed(text: str) -> Iterator[Event | Pause]:
    if not 1 < len(text) <= _SHORT_TEXT:
        yield Text(text)
        return
    yield Text(text[0])
    for character in text[1:]:
        yield Pause(min(_KEYSTROKE_S, _TYPING_S / (len(text) - 1)))
        yield Text(character)


def _split_at_doubles(text: str) -> list[str]:
    """As "hello" is split into "hel" and "lo"."""
    cuts = [index for index in range(1, len(text)) if text[index] == text[index - 1]]
    return [text[start:end] for start, end in itertools.pairwise([0, *cuts, len(text)]) if text]


def _are_close(one: Move | None, other: Move | None) -> bool:
    if one is None or other is None:
        return True
    return max(abs(one.x - other.x), abs(one.y - other.y)) <= _DOUBLE_CLICK_PIXELS
