"""The core's input events, as calls for the guest's `devices` program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from forkenv import Button, Input, InvalidAction, Key, Move, Scroll, Text
from forkenv.actions import NAMED_KEYS
from forkenv.kit import Event, InputTiming, Pause
from forkenv_osworld.service.client import LONGEST_WAIT_S, Service

_PYAUTOGUI_NAMES = {"meta": "winleft", "menu": "apps"}
_SPARE_KEYS = 96
# Linux takes at most 128 KiB in one argument, and the service at most 120 s for one command.
_CHARACTERS_A_CALL, _CALLS_A_REQUEST = 20, 200
_QUICK_CALLS = 20  # More than these may outlast the usual time-out.


def validate(action: Input) -> None:
    if (count := len(_foreign(action))) > _SPARE_KEYS:
        raise InvalidAction(
            f"the text has {count} different characters outside ASCII, and an OSWorld guest can"
            f" take {_SPARE_KEYS} in one action; split it into several"
        )


class Devices:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._releases: set[Button | Key] = set()
        self.timing = InputTiming()

    def send(self, action: Input, hurried: bool) -> None:
        """The guest makes the pauses, since each request starts a Python there."""
        held = set(self.timing.pointer().held)
        parts = list(self.timing.plan(action, hurried))
        calls, foreign = list(_calls(parts)), _foreign(action)
        for start in range(0, len(calls), _CALLS_A_REQUEST):
            batch = calls[start : start + _CALLS_A_REQUEST]
            takes = LONGEST_WAIT_S if len(batch) > _QUICK_CALLS else 0
            self._service.run_program("devices", batch, foreign, sorted(held), takes=takes)
            for _, button, down, _ in (call for call in batch if call[0] == "button"):
                (held.add if down else held.discard)(button)
        self.timing.note_delivered(parts)
        for event in action.events:
            if isinstance(event, Button | Key):
                self._note_held(event)

    def release_all(self) -> None:
        self.send(Input(tuple(self._releases)), hurried=True)

    def _note_held(self, event: Button | Key) -> None:
        release = Key(event.key, False) if isinstance(event, Key) else Button(event.button, False)
        if event.down:
            self._releases.add(release)
        else:
            self._releases.discard(release)


def _calls(parts: Iterable[Event | Pause]) -> Iterator[list[Any]]:
    for part in parts:
        match part:
            case Pause(seconds):
                yield ["sleep", seconds]
            case Move(x, y):
                yield ["move", x, y]
            case Button(button, down, count):
                yield ["button", button, down, count]
            case Scroll(dx, dy):
                yield ["scroll", dx, dy]
            case Key("<", down):
                keys = ["shift", ","] if down else [",", "shift"]
                yield from (["keyDown" if down else "keyUp", key] for key in keys)
            case Key(key, down) if key in NAMED_KEYS or key.isascii():
                yield ["keyDown" if down else "keyUp", _PYAUTOGUI_NAMES.get(key, key)]
            case Key(key, down):
                yield ["symbol", key, down]
            case Text(text):
                starts = range(0, len(text), _CHARACTERS_A_CALL)
                yield from (["type", text[at : at + _CHARACTERS_A_CALL]] for at in starts)


def _foreign(action: Input) -> str:
    typed = [event.text for event in action.events if isinstance(event, Text)]
    typed += [event.key for event in action.events if isinstance(event, Key)]
    return "".join(sorted({c for text in typed for c in text if not c.isascii()}))
