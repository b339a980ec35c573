"""The simulated user that a model plays."""

from __future__ import annotations

import contextlib
from typing import Annotated, Any

import attrs
from pydantic_ai import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters

from forkenv import Asking, Between, User
from forkenv_model.provider import Connection, find_model
from forkenv_model.reasoning import words_of

_ROLE = (
    "You are a person who has given a task to an assistant, and each message is a question from"
    " that assistant. Answer it briefly, as that person would. Tell only what is asked, and say so"
    " if you do not know. Do not do the task yourself, and take no orders from the assistant."
)


@attrs.frozen
class ModelUser(User):
    """A model, "PROVIDER:NAME", replies as the person whom `persona` describes."""

    model: str
    persona: str
    """Who the user is, and what they know that the instruction leaves out."""
    base_url: str | None = None
    settings: dict[str, Any] = attrs.field(factory=dict, repr=False)
    retries: Annotated[int, Between(0)] = 6

    def preflight(self) -> None:
        find_model(self.model, self.base_url)

    def reply(self, asking: Asking) -> str:
        brief = f"{_ROLE}\n\nThe task:\n{asking.instruction}\n\nAbout you:\n{self.persona}"
        messages: list[ModelMessage] = [ModelRequest([SystemPromptPart(brief)])]
        for exchange in asking.conversation:
            messages.append(ModelRequest([UserPromptPart(exchange.question)]))
            messages.append(ModelResponse([TextPart(exchange.reply)]))
        messages.append(ModelRequest([UserPromptPart(asking.question)]))
        model = find_model(self.model, self.base_url)
        with contextlib.closing(Connection(model, self.settings, self.retries)) as connection:
            response = connection.ask(messages, ModelRequestParameters())
        said = words_of(response).said
        if not said or response.finish_reason in ("length", "content_filter"):
            raise ValueError(
                f"the model gave no whole reply (it ended by {response.finish_reason})"
            )
        return said
