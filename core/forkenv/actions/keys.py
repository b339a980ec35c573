"""Key names: one spelling for drivers, and the many that people and models use."""

from __future__ import annotations

import re
import string
from collections.abc import Sequence

from forkenv.plumbing.errors import suggest

_SPELLINGS = {
    "ctrl": "control ctl controll ctrll controlleft ctrlleft controlr controlright ctrlright",
    "shift": "shiftl shiftleft shiftr shiftright",
    "alt": "option altl altleft altr altright",
    "meta": "super win windows cmd command superl superr metal metaleft winleft",
    "enter": "return ret kpenter",
    "escape": "esc",
    "tab": "",
    "space": "spacebar",
    "backspace": "",
    "delete": "del",
    "insert": "ins",
    "home": "",
    "end": "",
    "pageup": "pgup prior",
    "pagedown": "pgdn pgdown next",
    "up": "arrowup uparrow",
    "down": "arrowdown downarrow",
    "left": "arrowleft leftarrow",
    "right": "arrowright rightarrow",
    "capslock": "caps",
    "numlock": "",
    "scrolllock": "",
    "printscreen": "print prtsc prtscr",
    "pause": "",
    "menu": "contextmenu apps",
} | {f"f{number}": "" for number in range(1, 13)}

NAMED_KEYS = frozenset(_SPELLINGS)
"""Every key that is not given as its character."""

US_SHIFTED = dict(
    zip(
        string.ascii_uppercase + '~!@#$%^&*()_+{}|:"<>?',
        string.ascii_lowercase + "`1234567890-=[]\\;',./",
        strict=True,
    )
)
"""For each character that needs Shift on a US keyboard, the character of its key."""

_PUNCTUATION = {
    "plus": "+",
    "minus": "-",
    "equal": "=",
    "equals": "=",
    "comma": ",",
    "period": ".",
    "slash": "/",
    "backslash": "\\",
    "semicolon": ";",
    "apostrophe": "'",
    "grave": "`",
    "bracketleft": "[",
    "bracketright": "]",
    "less": "<",
    "greater": ">",
}
MOST_KEYS = 64
_WHITESPACE = {" ": "space", "\n": "enter", "\r": "enter", "\t": "tab"}
_CANONICAL = _PUNCTUATION | {
    spelling: name for name, others in _SPELLINGS.items() for spelling in (name, *others.split())
}


def parse_keys(keys: str | Sequence[str]) -> tuple[str, ...]:
    """The keys of "Ctrl+Page_Down" or ["ctrl", "pgdn"], as drivers know them."""
    # A plus is a separator only after a name, so "ctrl++" is Control and the plus key.
    chords = [keys] if isinstance(keys, str) else keys
    names = [name for chord in chords for name in re.split(r"(?<=[^+])\+", chord)]
    if len(names) > MOST_KEYS:
        raise ValueError(f"at most {MOST_KEYS} keys can be held at once, not {len(names)}")
    parsed = tuple(map(_canonical, names))
    if not parsed:
        raise ValueError("no key is named")
    # "Ctrl+S" is how people write ctrl+s; only a letter on its own keeps its case.
    return tuple(key.lower() for key in parsed) if len(parsed) > 1 else parsed


def _canonical(name: str) -> str:
    if name in _WHITESPACE:
        return _WHITESPACE[name]
    name = name.strip()
    if len(name) == 1 and name.isprintable():
        return name
    if key := _CANONICAL.get(re.sub(r"[\s_-]", "", name).lower()):
        return key
    raise ValueError(f"unknown key {name!r}. {suggest(name, NAMED_KEYS)}")
