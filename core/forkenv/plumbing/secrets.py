"""The forms that a secret takes in text, and keeping those of this process out of messages."""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Mapping
from urllib.parse import quote, quote_plus

# Masking a shorter value would garble ordinary text, and hide nothing.
SHORTEST_SECRET = 4

# Runs store these names, so none may change its meaning.
_ESCAPED_FORMS: dict[str, Callable[[str], str]] = {
    "|component": lambda text: quote(text, safe="!'()*"),  # JavaScript's encodeURIComponent
    "|uri": lambda text: quote(text, safe="!#$&'()*+,/:;=?@"),  # JavaScript's encodeURI
    "|query": lambda text: quote(text, safe="!$%&()*+,/:;=?@[\\]^`{|}"),  # An address bar's
    "|form": lambda text: quote_plus(text, safe="*").replace("~", "%7E"),  # A submitted form's
    "|percent": lambda text: quote(text, safe=""),
    "|path": quote,
    "|markup": lambda text: html.escape(text, quote=False),
    "|attribute": lambda text: html.escape(text, quote=False).replace('"', "&quot;"),
    "|ascii": lambda text: json.dumps(text)[1:-1],
    "|html": html.escape,
    "|url": quote_plus,
    "|json": lambda text: json.dumps(text, ensure_ascii=False)[1:-1],
    "|repr": lambda text: repr(text)[1:-1],
    "": str,  # Last, so that it is the name of a secret which no escaping changes.
}


class Secrets:
    """The values of some variables, each in every form that a page or a program may give it."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = {
            f"{name}{form}": escape(value)
            for form, escape in _ESCAPED_FORMS.items()
            for name, value in values.items()
        }
        self._names = {
            value: name for name, value in self._values.items() if len(value) >= SHORTEST_SECRET
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

    def __bool__(self) -> bool:
        return bool(self._names)

    def split(self, text: str) -> list[str]:
        """Plain text and the names of secrets, in turns. Without a secret there is one part."""
        if not self._names:
            return [text]
        parts = self._pattern.split(text)
        parts[1::2] = [self._names[value] for value in parts[1::2]]
        return parts

    def join(self, parts: list[str]) -> str:
        """Undo `split`. A secret that is not known here becomes a reference to its variable."""
        texts = list(parts)
        texts[1::2] = [self._values.get(name, f"${{env:{name}}}") for name in parts[1::2]]
        return "".join(texts)


_NONE = Secrets({})
_known: dict[tuple[str, str], Secrets] = {}


def remember(name: str, value: str) -> None:
    """From now on, `hide` takes this value out of any text."""
    if (name, value) not in _known:
        _known[name, value] = Secrets({name: value})


def hide(text: str) -> str:
    """The text with `${env:NAME}` in place of each secret that a manifest has used here."""
    known = _known.copy()
    # The longest goes first, since another may be a part of it.
    for name, value in sorted(known, key=lambda pair: len(pair[1]), reverse=True):
        text = _NONE.join(known[name, value].split(text))
    return text
