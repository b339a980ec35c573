"""Telling what a model says from what it only thinks, where its server has not done so."""

from __future__ import annotations

import re

import attrs
from pydantic_ai import ModelResponse

_TAG = re.compile(r"<(/?)(?:think|thinking|seed:think)>|\[(/?)THINK\]")


@attrs.frozen
class Words:
    thought: str
    said: str
    is_still_thinking: bool
    """Whether it never closed its reasoning, so that even its tool calls are drafts."""


def words_of(response: ModelResponse) -> Words:
    text = response.text or ""
    thoughts, said = [response.thinking or ""], list[str]()
    position, is_open = 0, False
    for tag in _TAG.finditer(text):
        passage, position = text[position : tag.start()], tag.end()
        closes = bool(tag[1] or tag[2])
        if closes and not is_open:  # The chat template opened it, so all so far was reasoning.
            thoughts += said
            said = []
        (thoughts if closes or is_open else said).append(passage)
        is_open = not closes
    (thoughts if is_open else said).append(text[position:])
    thought = "\n\n".join(filter(None, map(str.strip, thoughts)))
    return Words(thought, "".join(said).strip(), is_open)
