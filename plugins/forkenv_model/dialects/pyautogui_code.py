"""A block of pyautogui code, as OpenCUA and OSWorld's agents write it. It is read, never run."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from forkenv.kit import Size
from forkenv_model.dialects.calls import Actions, read_calls, terminate, wheel
from forkenv_model.dialects.contract import Dialect

_GUIDE = """\
End each reply with one block of Python that holds only calls with literal arguments, such as:
```python
pyautogui.click(x=100, y=200)
```
Positions run from (0, 0) to ({}, {}). You may call {}.
End the task with computer.terminate(status="success", answer="..."), or with status="failure"."""
_WORDS: dict[str, Actions] = {
    "DONE": [{"type": "done"}],
    "FAIL": [{"type": "done", "success": False}],
    "WAIT": [{"type": "wait", "seconds": 2}],
}
_MOST_PRESSES = 1000


class PyAutoGui(Dialect):
    models: ClassVar = {"opencua|aguvis": 0}
    picture_multiple = 28

    def guide(self, size: Size) -> str:
        return _GUIDE.format(*size, ", ".join(_Functions(size).by_name()))

    def parse(self, text: str, size: Size) -> Actions:
        blocks = text.split("```")[1::2]
        code = blocks[-1].removeprefix("python").removeprefix("code") if blocks else text
        code = textwrap.dedent(code).strip()
        actions = _WORDS.get(code) or read_calls(code, _Functions(size).by_name())
        if not actions:
            raise ValueError("the reply holds no call")
        return actions


class _Functions:
    """With pyautogui's names and order for the parameters. Those that only pace are dropped."""

    def __init__(self, size: Size) -> None:
        self._size = size

    def by_name(self) -> dict[str, Callable[..., Actions]]:
        theirs: dict[str, Callable[..., Actions]] = {
            "click": self.click,
            "doubleClick": self._clicking(2, "left"),
            "tripleClick": self._clicking(3, "left"),
            "rightClick": self._clicking(1, "right"),
            "middleClick": self._clicking(1, "middle"),
            "moveTo": lambda x, y=None, duration=0: [{"type": "move", **self._place(x, y)}],
            "dragTo": self.drag_to,
            "mouseDown": self._button("mouse_down"),
            "mouseUp": self._button("mouse_up"),
            "scroll": self._scrolling("dy", -1),
            "hscroll": self._scrolling("dx", 1),
            "write": _write,
            "typewrite": _write,
            "press": _press,
            "hotkey": _hotkey,
            "keyDown": lambda key: [{"type": "key_down", "keys": [key]}],
            "keyUp": lambda key: [{"type": "key_up", "keys": [key]}],
            "sleep": _wait,
        }
        return {f"pyautogui.{name}": function for name, function in theirs.items()} | {
            "time.sleep": _wait,
            "computer.wait": _wait,
            "computer.triple_click": self._clicking(3, "left"),
            "computer.terminate": terminate,
        }

    def click(
        self,
        x: Any = None,
        y: Any = None,
        clicks: int = 1,
        interval: float = 0,
        button: str = "left",
        duration: float = 0,
    ) -> Actions:
        return [{"type": "click", **self._place(x, y), "count": clicks, "button": button}]

    def drag_to(
        self, x: Any, y: Any = None, duration: float = 0, *, button: str = "left"
    ) -> Actions:
        return [{"type": "drag", "path": [list(self._place(x, y).values())], "button": button}]

    def _clicking(self, count: int, usual: str) -> Callable[..., Actions]:
        return lambda x=None, y=None, interval=0, button=usual, duration=0: self.click(
            x, y, count, button=button
        )

    def _button(self, kind: str) -> Callable[..., Actions]:
        return lambda x=None, y=None, button="left": [
            {"type": kind, **self._place(x, y), "button": button}
        ]

    def _scrolling(self, axis: str, sign: int) -> Callable[..., Actions]:
        return lambda clicks, x=None, y=None: [
            {"type": "scroll", **self._place(x, y), axis: sign * wheel(clicks)}
        ]

    def _place(self, x: Any, y: Any) -> dict[str, int]:
        if isinstance(x, list | tuple):
            x, y = x
        if x is None and y is None:
            return {}
        if float in (type(x), type(y)) and 0 <= x <= 1 and 0 <= y <= 1:  # Shares of the screen.
            x, y = (min(n * side, side - 1) for n, side in zip((x, y), self._size, strict=True))
        return {"x": round(x), "y": round(y)}


def _write(message: str | Sequence[str], interval: float = 0) -> Actions:
    return [{"type": "type", "text": message}] if isinstance(message, str) else _press(message)


def _press(keys: str | Sequence[str], presses: int = 1, interval: float = 0) -> Actions:
    names = [keys] if isinstance(keys, str) else keys
    if len(names) * presses > _MOST_PRESSES:
        raise ValueError(f"press at most {_MOST_PRESSES} keys at a time")
    return [
        {"type": "key", "keys": [name]} for _ in range(presses if names else 0) for name in names
    ]


def _hotkey(*pressed: Any, keys: Sequence[str] = (), interval: float = 0) -> Actions:
    is_a_list = len(pressed) == 1 and not isinstance(pressed[0], str)
    return [{"type": "key", "keys": keys or (pressed[0] if is_a_list else pressed)}]


def _wait(seconds: float = 2) -> Actions:
    return [{"type": "wait", "seconds": seconds}]
