"""The messages for the next request, made from the turns so far.

A request repeats the one before it and adds to the end, because providers cache by prefix. Only
`forget` changes what was already sent, and it is called for many turns at once.

By default that is at one step in eight. Some Claude models reject a thinking block once anything
before it has changed, so earlier thinking is dropped then too. If the context is full sooner, all
but the latest observation are shortened, with a warning.
"""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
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
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.computer_use import ComputerReturnPart, Screenshot

from forkenv import Frame, Observation, Turn
from forkenv.kit import Pages, Size, jsonable, observation_pictures
from forkenv_model import computer
from forkenv_model.display import Display, Limits, pointer_after

READ_MORE = "read_more"
ANSWERS_A_READ = {"forkenv": READ_MORE}
"""The metadata of a request that holds what the model asked to read."""
# An old observation's text stays if it is this short. A page's HTML would crowd out the rest.
_SHORT = 2000
_FORGOTTEN = "[This is no longer shown.]"
_AFTER_ALL = "This was taken after all the actions of this turn."
_MARKS = "The screen, with each element's id marked on it:"


@attrs.define
class Exchange:
    """One step: the model's messages, if a model took it, and what came of them."""

    messages: list[ModelMessage]
    actions: list[dict[str, Any]]
    results: Sequence[Mapping[str, Any]] = ()
    observe: Callable[[], Observation] = dict
    screen_before: Image.Image | None = None
    """What a look saw that came before the step's first action."""
    pointer: Size | None = None
    """Where the step left the pointer."""
    forgotten: bool = False
    told: list[ModelRequestPart] | None = None
    """The results and the observation as they are sent, kept so that they are sent alike again."""

    @classmethod
    def of(cls, turn: Turn) -> Exchange:
        messages = ModelMessagesTypeAdapter.validate_python(turn.notes.get("messages", []))
        return cls(messages, turn.actions, turn.results, lambda: turn.observation)


@attrs.define(kw_only=True)
class Conversation:
    prompt: str
    instruction: str
    limits: Limits
    most_characters: int
    sends_pictures: bool
    has_pointer: bool
    """Whether `click`, `move` and their kin are the core's, which count in screen pixels."""
    grid: int
    """The model gives positions from 0 to this, or in its picture's pixels if this is 0."""
    binds_thinking: bool
    """Whether the provider rejects a thinking block once anything before it has changed."""
    _exchanges: list[Exchange] = attrs.field(init=False, factory=list)

    @property
    def pointer(self) -> Size | None:
        return self._exchanges[-1].pointer if self._exchanges else None

    @property
    def whole_observations(self) -> int:
        return sum(not exchange.forgotten for exchange in self._exchanges)

    def add(self, exchange: Exchange) -> None:
        if self.has_pointer:
            exchange.pointer = pointer_after(exchange.actions, self.pointer)
        if self._exchanges and _looks_first(exchange):
            before = self._exchanges[-1].observe()
            exchange.screen_before = observation_pictures(before).get("screen")
        self._exchanges.append(exchange)

    def see(self, observation: Observation, results: Sequence[Mapping[str, Any]] | None) -> Pages:
        """Take in what came of the latest step, and return its text."""
        latest = self._exchanges[-1]
        latest.observe = lambda: observation
        if results is not None:
            latest.results = results
        return self._pages(observation, latest.results, self.most_characters)

    def display(self, observation: Observation) -> Display | None:
        screen = observation.get("screen") or observation.get("marked_screen")
        if not (screen and self.sends_pictures and self.has_pointer):
            return None
        width, height = screen["resolution"]
        counted_in = (self.grid, self.grid) if self.grid else self.limits.fit((width, height))
        return Display((width, height), counted_in)

    def forget(self, keep: int) -> None:
        """Leave pictures and long texts out of all but the latest `keep` observations."""
        for exchange, following in zip(self._exchanges[:-keep], self._exchanges[1:], strict=False):
            if not exchange.forgotten:
                exchange.forgotten = True
                # What the model read of an observation is in its next turn.
                following.messages = [_without_reads(message) for message in following.messages]
                exchange.told = self._outcome(exchange)
                exchange.observe, exchange.screen_before = dict, None  # Frees its pictures.
        self.drop_bound_thinking()

    def drop_bound_thinking(self) -> None:
        """Call this after any change to the tools, the prompt or a message that was sent."""
        if self.binds_thinking:
            for exchange in self._exchanges:
                exchange.messages = [without_thinking(message) for message in exchange.messages]

    def has_tool_calls(self) -> bool:
        return any(_calls(message) for one in self._exchanges for message in one.messages)

    def drop_tool_calls(self) -> None:
        """Retell the turns that called tools in words, for a model that knows no tools."""
        for exchange in self._exchanges:
            if any(map(_calls, exchange.messages)):
                exchange.messages, exchange.told = [], None

    def messages(self) -> list[ModelMessage]:
        start: list[ModelRequestPart] = [SystemPromptPart(self.prompt)]
        start.append(UserPromptPart(f"Task: {self.instruction}"))
        request = ModelRequest(start)
        messages: list[ModelMessage] = [request]
        for exchange in self._exchanges:
            if exchange.messages:
                request = ModelRequest([])
                messages += [*exchange.messages, request]
            if exchange.told is None:
                exchange.told = self._outcome(exchange)
            request.parts = _joined(request.parts, exchange.told)
        return messages

    def _outcome(self, exchange: Exchange) -> list[ModelRequestPart]:
        """A reply to each call of the step, and then the observation."""
        observation = exchange.observe()
        limit = _SHORT if exchange.forgotten else self.most_characters
        pages = self._pages(observation, exchange.results, limit)
        results, text = pages.results_text(), pages.observation_text()
        pictures = observation_pictures(observation) if self.sends_pictures else {}
        if exchange.forgotten:
            pictures = {}
            if pages.cut_parts():
                refused = [result["error"] for result in exchange.results if not result["ok"]]
                results, text = json.dumps({"errors": refused})[:_SHORT], _FORGOTTEN
        display = self.display(observation)

        parts: list[ModelRequestPart] = []
        calls = _calls(exchange.messages[-1]) if exchange.messages else []
        computer_calls = list(filter(computer.is_call, calls))
        shares = _results_by_call(calls, exchange.results)
        screen = pictures.pop("screen", None) if display and computer_calls else None
        for number, (call, share) in enumerate(zip(calls, shares, strict=True)):
            said = results if call is calls[0] or len(results) <= _SHORT else "See above."
            if not computer.is_call(call):
                parts.append(ToolReturnPart(call.tool_name, said, call.tool_call_id))
                continue
            content: list[str | BinaryImage] = [said]
            if display and screen:
                seen, acts_later = screen, any(shares[number + 1 :])
                if exchange.screen_before and not any(shares[: number + 1]):
                    seen, acts_later = exchange.screen_before, False
                content += self._answers(call, seen, display, exchange.pointer)
                asked = computer.asked_by(call)
                if call is computer_calls[-1] or any(isinstance(one, Screenshot) for one in asked):
                    content.append(self._binary(screen if call is computer_calls[-1] else seen))
                if acts_later and len(content) > 1:
                    content.insert(1, _AFTER_ALL)
            outcome = computer.outcome(call, share)
            parts.append(
                ComputerReturnPart(call.tool_name, content, call.tool_call_id, metadata=outcome)
            )

        words: list[UserContent] = []
        if exchange.actions and not exchange.messages:
            did = [display.to_shown(one) if display else one for one in exchange.actions]
            did_text = json.dumps(jsonable(did))
            words.append(f"Another agent did {did_text}, with the results {results}.")
        elif exchange.messages and not calls:
            words.append(f"Results: {results}")
        if text:
            words.append(text)
        for name, picture in pictures.items():
            if name == "marked_screen":
                words.append(_MARKS)
            words.append(self._binary(picture))
        if words:
            parts.append(UserPromptPart(words))
        return parts

    def _answers(
        self, call: ToolCallPart, screen: Image.Image, display: Display, pointer: Size | None
    ) -> list[str | BinaryImage]:
        found = (computer.answer(one, screen, display, pointer) for one in computer.asked_by(call))
        return [item if isinstance(item, str) else self._binary(item) for item in found if item]

    def _binary(self, picture: Image.Image) -> BinaryImage:
        return BinaryImage(Frame.of(self.limits.shrink(picture)).png(), media_type="image/png")

    def _pages(
        self, observation: Observation, results: Sequence[Mapping[str, Any]], limit: int
    ) -> Pages:
        told = [{key: v for key, v in result.items() if v is not None} for result in results]
        return Pages.of(observation, told, limit, READ_MORE)


def without_thinking(message: ModelMessage) -> ModelMessage:
    if not isinstance(message, ModelResponse):
        return message
    parts = [part for part in message.parts if not isinstance(part, ThinkingPart)]
    return dataclasses.replace(message, parts=parts)


def _calls(message: ModelMessage) -> list[ToolCallPart]:
    return [part for part in message.parts if isinstance(part, ToolCallPart)]


def _looks_first(exchange: Exchange) -> bool:
    calls = _calls(exchange.messages[-1]) if exchange.messages else []
    return len(calls) > 1 and bool(exchange.actions) and _length(calls[0]) == 0


def _length(call: ToolCallPart) -> int:
    return sum(map(computer.step_length, computer.asked_by(call))) if computer.is_call(call) else 1


def _results_by_call(
    calls: Sequence[ToolCallPart], results: Sequence[Mapping[str, Any]]
) -> list[Sequence[Mapping[str, Any]]]:
    """An intervention may have changed how many actions ran. Each call then gets every result."""
    ends = list(itertools.accumulate(map(_length, calls), initial=0))
    if ends[-1] != len(results):
        return [results] * len(calls)
    return [results[start:end] for start, end in itertools.pairwise(ends)]


def _without_reads(message: ModelMessage) -> ModelMessage:
    if not isinstance(message, ModelRequest) or message.metadata != ANSWERS_A_READ:
        return message
    parts: Any = message.parts
    return ModelRequest([dataclasses.replace(part, content=_FORGOTTEN) for part in parts])


def _joined(
    first: Sequence[ModelRequestPart], second: Sequence[ModelRequestPart]
) -> list[ModelRequestPart]:
    """Two user messages in a row become one, since many chat templates demand turn and turn."""
    if not (first and second):
        return [*first, *second]
    last, following = first[-1], second[0]
    if not (isinstance(last, UserPromptPart) and isinstance(following, UserPromptPart)):
        return [*first, *second]
    both = UserPromptPart([*_contents(last), *_contents(following)])
    return [*first[:-1], both, *second[1:]]


def _contents(part: UserPromptPart) -> Sequence[UserContent]:
    return [part.content] if isinstance(part.content, str) else part.content
