"""A run's requests and replies as the page stores them.

Each passage names the one before it. So a conversation is the number of its last passage, and
requests that begin alike share that beginning.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from forkenv.kit import Passage, request_passages
from forkenv_viewer.texts import Texts


class Passages:
    def __init__(self, texts: Texts) -> None:
        self._texts = texts
        self._numbers: dict[tuple[int | None, str, str | None, int], int] = {}

    @property
    def stored(self) -> list[tuple[int | None, str, str | None, int]]:
        """The number of the passage before, the part, the tool and the number of the text."""
        return list(self._numbers)

    def add(self, passages: Iterable[Passage]) -> int | None:
        last = None
        for one in passages:
            is_call = one.part == "tool_calls"
            text = self._texts.add_json(one.data) if is_call else self._texts.add(one.text)
            last = self._numbers.setdefault((last, one.part, one.tool, text), len(self._numbers))
        return last

    def add_request(self, body: dict[str, Any]) -> Mapping[str, Any]:
        """The turns stand apart, since some programs change their system prompt at every call."""
        passages = request_passages(body)
        setup = list(itertools.takewhile(lambda one: one.part in ("system", "tools"), passages))
        return {
            "model": str(body.get("model", "")),
            "system": self.add(one for one in setup if one.part == "system"),
            "tools": self.add(one for one in setup if one.part == "tools"),
            "turns": self.add(passages[len(setup) :]),
        }
