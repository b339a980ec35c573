"""The core's actions. `step` takes these objects, or dicts with their name under "type"."""

from forkenv.actions.browser import Back, ClickElement, Fill, Goto, Targeted
from forkenv.actions.common import AskUser, Done, SendMessage, Wait
from forkenv.actions.input import (
    Click,
    Drag,
    KeyDown,
    KeyUp,
    MouseDown,
    MouseUp,
    MoveTo,
    PressKeys,
    ScrollBy,
    TypeText,
)
from forkenv.actions.keys import NAMED_KEYS, US_SHIFTED, parse_keys

__all__ = [
    "NAMED_KEYS",
    "US_SHIFTED",
    "AskUser",
    "Back",
    "Click",
    "ClickElement",
    "Done",
    "Drag",
    "Fill",
    "Goto",
    "KeyDown",
    "KeyUp",
    "MouseDown",
    "MouseUp",
    "MoveTo",
    "PressKeys",
    "ScrollBy",
    "SendMessage",
    "Targeted",
    "TypeText",
    "Wait",
    "parse_keys",
]
