"""Letting interventions edit the model agent's requests. Its own history stays true."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import attrs
from pydantic_ai import ModelMessage, ModelResponse, SystemPromptPart, TextPart, UserPromptPart
from pydantic_ai.models import ModelRequestParameters

from forkenv.kit import Passage


@attrs.define
class RequestEditor:
    edit: Callable[[Sequence[Passage]], None]
    changed_the_past: bool = False
    """Whether the latest request was edited otherwise than the one before, in what both hold."""
    _length: int = 0
    _edits: dict[int, str] = attrs.field(factory=dict)
    _noted: set[tuple[int, str]] = attrs.field(factory=set)
    _notes: list[dict[str, Any]] = attrs.field(factory=list)

    def edited(
        self, messages: list[ModelMessage], tools: ModelRequestParameters
    ) -> tuple[list[ModelMessage], ModelRequestParameters]:
        messages, tools = copy.deepcopy((messages, tools))
        passages = [
            Passage("tools", _places(tool, "description"), tool.name)
            for tool in tools.function_tools
        ]
        passages += _passages(messages)
        true = [passage.text for passage in passages]
        self.edit(passages)
        edits = {n: one.text for n, one in enumerate(passages) if one.text != true[n]}
        self.changed_the_past = self._edits != {n: edits[n] for n in edits if n < self._length}
        self._edits, self._length = edits, len(passages)
        for n, sent in edits.items():
            if (n, sent) not in self._noted:
                self._noted.add((n, sent))
                where = {"part": passages[n].part, "tool": passages[n].tool}
                self._notes.append(where | {"true": true[n], "sent": sent})
        return messages, tools

    def take_notes(self) -> list[dict[str, Any]]:
        """Each edit once, although every later request repeats it."""
        notes, self._notes = self._notes, []
        return notes


def _passages(messages: Sequence[ModelMessage]) -> Iterator[Passage]:
    """What the agent observed after a reply counts as the result of that reply's last call."""
    has_replied = False
    for message in messages:
        if isinstance(message, ModelResponse):
            has_replied = True
            said = [part for part in message.parts if isinstance(part, TextPart)]
            yield Passage("assistant", [place for one in said for place in _places(one)])
            continue
        found: list[Passage] = []
        for part in message.parts:
            if isinstance(part, SystemPromptPart):
                found.append(Passage("system", _places(part)))
            elif not isinstance(part, UserPromptPart):
                found.append(Passage("tool_results", _places(part), vars(part).get("tool_name")))
            elif has_replied and found:
                found[-1].places.extend(_places(part))
            else:
                found.append(Passage("tool_results" if has_replied else "user", _places(part)))
        yield from found


def _places(holder: object, field: str = "content") -> list[tuple[Any, Any]]:
    value = getattr(holder, field)
    if isinstance(value, list):
        return [(value, n) for n, item in enumerate(value) if isinstance(item, str)]
    return [(vars(holder), field)] if isinstance(value, str) else []
