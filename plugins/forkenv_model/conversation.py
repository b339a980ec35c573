"""The messages for the next request, built anew each time from the turns so far.

So old screenshots can be left out, and another agent's recorded turns read like our own.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import attrs
from PIL import Image
from pydantic_ai import (
    BinaryImage,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.computer_use import ComputerCallPart, ComputerReturnPart

from forkenv import Frame, Observation, Turn
from forkenv.kit import jsonable, observation_image, observation_text
from forkenv_model.computer import Computer

# An old observation's text stays if it is this short. A page's HTML would crowd out the rest.
_SHORT = 2000


@attrs.define
class Exchange:
    """One step: the model's messages, if a model took it, and what came of them."""

    messages: list[ModelMessage]
    actions: list[dict[str, Any]]
    results: Sequence[Mapping[str, Any]] = ()
    observe: Callable[[], Observation] = dict

    @classmethod
    def of(cls, turn: Turn) -> Exchange:
        messages = ModelMessagesTypeAdapter.validate_python(turn.notes.get("messages", []))
        return cls(messages, turn.actions, turn.results, lambda: turn.observation)

    def forget_picture(self) -> None:
        text = observation_text(self.observe())
        short = {"earlier": text} if 0 < len(text) <= _SHORT else {}
        self.observe = lambda: short


@attrs.define
class Conversation:
    prompt: str
    instruction: str
    screenshots: int
    computer: Computer | None
    exchanges: list[Exchange] = attrs.field(factory=list)
    _forgotten: int = 0

    def messages(self) -> list[ModelMessage]:
        while self._forgotten < len(self.exchanges) - self.screenshots:
            self.exchanges[self._forgotten].forget_picture()
            self._forgotten += 1
        start: list[ModelRequestPart] = [SystemPromptPart(self.prompt)]
        start.append(UserPromptPart(f"Task: {self.instruction}"))
        messages: list[ModelMessage] = [ModelRequest(start)]
        for exchange in self.exchanges:
            messages += exchange.messages
            if not isinstance(last := messages[-1], ModelRequest):
                messages.append(last := ModelRequest([]))
            last.parts = [*last.parts, *self._outcome(exchange)]
        return messages

    def _outcome(self, exchange: Exchange) -> Iterator[ToolReturnPart | UserPromptPart]:
        observation = exchange.observe()
        screen = observation_image(observation)
        shown = (
            [self._binary(self.computer.shrunk(screen) if self.computer else screen)]
            if screen
            else []
        )
        refused = [str(result["error"]) for result in exchange.results if not result["ok"]]
        summary = json.dumps(
            jsonable([{k: v for k, v in r.items() if v is not None} for r in exchange.results])
        )
        last = exchange.messages[-1] if exchange.messages else None
        calls = (
            [part for part in last.parts if isinstance(part, ToolCallPart)]
            if isinstance(last, ModelResponse)
            else []
        )
        with_screen = [call for call in calls if isinstance(call, ComputerCallPart)][-1:]
        for call in calls:
            if not isinstance(call, ComputerCallPart):
                yield ToolReturnPart(call.tool_name, summary, call.tool_call_id)
                continue
            asked = call.actions or []
            found = [
                a
                for action in asked
                if self.computer and screen
                for a in self.computer.answers(action, screen)
            ]
            content = [summary, *map(self._binary, found), *(shown if call in with_screen else [])]
            outcome: Any = {"performed": len(asked), "actions_changed": bool(refused)}
            yield ComputerReturnPart(call.tool_name, content, call.tool_call_id, metadata=outcome)
        did = json.dumps(jsonable(exchange.actions))
        others = f"Another agent did {did}, with the results {summary}."
        words = [others] * bool(exchange.actions and not last) + [observation_text(observation)]
        if content := [*filter(None, words), *([] if with_screen else shown)]:
            yield UserPromptPart(content)

    def _binary(self, item: str | Image.Image) -> str | BinaryImage:
        return (
            item
            if isinstance(item, str)
            else BinaryImage(Frame.of(item).png(), media_type="image/png")
        )
