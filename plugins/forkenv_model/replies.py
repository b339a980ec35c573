"""From a model's reply to what it asks for, and the messages that answer it within a turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from forkenv import AgentError, Forfeit
from forkenv.kit import Size
from forkenv_model import computer
from forkenv_model.conversation import ANSWERS_A_READ
from forkenv_model.display import Display, pointer_after
from forkenv_model.reasoning import words_of

_LONGEST_REPLY = 1_000_000
_COUNTS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")


def check_is_whole(response: ModelResponse) -> None:
    """Nothing in a refused or unfinished reply is played, however complete it looks."""
    details = response.provider_details or {}
    if response.finish_reason == "content_filter" or details.get("refusal"):
        why = details.get("refusal") or details.get("finish_reason") or details.get("block_reason")
        raise Forfeit(f"the provider refused to answer: {why}", reason="refusal")
    # Google calls it an error too when the model writes a malformed call.
    if response.finish_reason == "error" and "_CALL" not in str(details.get("finish_reason")):
        raise AgentError(f"the server broke off its reply: {details.get('finish_reason')}")
    if response.finish_reason in ("length", "error") or len(response.text or "") > _LONGEST_REPLY:
        raise ValueError("the reply was cut short. Say less before you act")
    words = words_of(response)
    if words.is_still_thinking:
        raise ValueError("your reasoning was never closed. Close it, and then act")
    if not response.tool_calls and not words.said:
        raise ValueError("the reply was empty")


def called_actions(
    calls: Sequence[ToolCallPart], display: Display | None, pointer: Size | None
) -> list[dict[str, Any]]:
    """The calls as actions, in screen pixels. Raises `ValueError` with words for the model."""
    actions: list[dict[str, Any]] = []
    for call in calls:
        if display and computer.is_call(call):
            for asked in computer.asked_by(call):
                translated = list(computer.translate(asked, display, pointer))
                pointer = pointer_after(translated, pointer)
                actions += translated
        else:
            action = call.args_as_dict(raise_if_invalid=True) | {"type": call.tool_name}
            actions.append(display.to_screen(action) if display else action)
    return actions


def correction(response: ModelResponse, mistake: str) -> ModelRequest:
    words = f"Nothing was done: {mistake}"
    if not response.tool_calls:
        return ModelRequest([UserPromptPart(words)])
    return ModelRequest(
        [
            ToolReturnPart(call.tool_name, words, call.tool_call_id, outcome="retried")
            for call in response.tool_calls
        ]
    )


def passages(response: ModelResponse, texts: Sequence[str]) -> ModelRequest:
    """The answer to a reply that only asks to read. There is a text for each of its requests."""
    if not response.tool_calls:
        return ModelRequest([UserPromptPart("\n\n".join(texts))], metadata=ANSWERS_A_READ)
    pairs = zip(response.tool_calls, texts, strict=True)
    returns = [ToolReturnPart(call.tool_name, text, call.tool_call_id) for call, text in pairs]
    return ModelRequest(returns, metadata=ANSWERS_A_READ)


def notes_of(model: str, said: list[ModelMessage]) -> dict[str, Any]:
    """One turn for the record."""
    responses = [message for message in said if isinstance(message, ModelResponse)]
    words = [words_of(response) for response in responses]
    messages = ModelMessagesTypeAdapter.dump_python(said, mode="json")
    for message in messages:
        message.pop("provider_url", None)  # It may hold a password.
    return {
        "model": model,
        "text": "\n\n".join(one.said for one in words if one.said),
        "thinking": "\n\n".join(one.thought for one in words if one.thought),
        "usage": {name: sum(getattr(one.usage, name) for one in responses) for name in _COUNTS},
        "requests": len(responses),
        "messages": messages,
    }
