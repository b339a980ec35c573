"""The manifest's secrets. The page and the written actions know them only as references."""

from __future__ import annotations

import itertools
import os
import re
from typing import Any

from forkenv import Env

# A run writes "${env:NAME|form}" where the value stood escaped, as it does in an address.
_REFERENCE = re.compile(r"\$(?P<literal>\$?)\{env:(?P<name>\w+)(?P<form>\|\w+)?\}")


class Secrets:
    def __init__(self, env: Env) -> None:
        self._env = env
        references = _REFERENCE.finditer(repr(env.manifest))
        used = {found["name"] for found in references if not found["literal"]}
        self._values = {name: os.environ[name] for name in sorted(used) if name in os.environ}
        self.typed_names: list[str] = []
        """The variables that stand for the passwords which the person has typed."""

    @property
    def names(self) -> list[str]:
        return list(self._values)

    def expanded(self, action: dict[str, Any]) -> dict[str, Any]:
        """A person may type a reference, and so need not know the password."""
        if not isinstance(text := action.get("text"), str):
            return action
        for name, value in self._values.items():
            text = text.replace(f"${{env:{name}}}", value)
        return action | {"text": text}

    def add_password(self, password: str) -> None:
        """Make it a secret before it is typed, unless it is one, or the task gives it away."""
        words = rf"(?<!\w){re.escape(password)}(?!\w)"
        if not password or password in self._values.values():
            return
        if re.search(words, self._env.instruction):
            return
        names = ("PASSWORD" if n == 1 else f"PASSWORD_{n}" for n in itertools.count(1))
        name = next(name for name in names if os.environ.get(name, password) == password)
        self._values[name] = os.environ[name] = password
        self._env.add_secret(name)
        self.typed_names.append(name)

    def for_manifest(self, recorded: str) -> str:
        """A text from a run, with what only looks like a reference escaped."""
        for name, value in self._values.items():
            if value and recorded == value:  # A run does not mask a very short one.
                return f"${{env:{name}}}"

        def escaped(found: re.Match[str]) -> str:
            return found[0] if found["name"] in self._values or found["form"] else f"${found[0]}"

        return _REFERENCE.sub(escaped, recorded)

    def are_escaped_in(self, text: str) -> bool:
        return any(found["form"] for found in _REFERENCE.finditer(text))
