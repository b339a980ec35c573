"""What a relayed reply says, in the notes that the viewer and the export know."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def notes_on(reply: dict[str, Any] | str) -> dict[str, Any]:
    """For a reply of Chat Completions, Responses or Messages."""
    if isinstance(reply, str):
        return {}
    said: dict[str, list[str]] = {"text": [], "thinking": []}
    for kind, text in _words(reply):
        if isinstance(text, str) and text:
            said[kind].append(text)
    return {kind: "\n\n".join(texts) for kind, texts in said.items()} | {"usage": _usage(reply)}


def _words(reply: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for choice in reply.get("choices") or ():
        message = choice.get("message") or {}
        yield "thinking", message.get("reasoning_content") or message.get("reasoning")
        yield "text", message.get("content")
    for item in (reply, *(reply.get("output") or ())):
        kind = "thinking" if item.get("type") == "reasoning" else "text"
        for block in (*(item.get("summary") or ()), *(item.get("content") or ())):
            yield "thinking", block.get("thinking")
            yield kind, block.get("text")


def _usage(reply: dict[str, Any]) -> dict[str, int]:
    """As the model agent counts: `input_tokens` includes those of the cache."""
    usage = reply.get("usage") or {}
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    # Only Anthropic counts these apart from the rest of the input.
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    return {
        "input_tokens": (usage.get("input_tokens") or usage.get("prompt_tokens") or 0)
        + read
        + written,
        "output_tokens": usage.get("output_tokens") or usage.get("completion_tokens") or 0,
        "cache_read_tokens": read or details.get("cached_tokens") or 0,
        "cache_write_tokens": written,
    }
