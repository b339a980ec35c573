"""Requests to a model, through pydantic-ai. Keys come from the environment."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

from pydantic_ai import ModelMessage, ModelResponse
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import (
    ModelAPIError,
    ModelContextWindowExceededError,
    ModelHTTPError,
    ModelQuotaExceededError,
    ModelRequestRejectedError,
    UnexpectedModelBehavior,
    UserError,
)
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers import infer_provider, infer_provider_class

from forkenv import AgentError, RequirementError
from forkenv.kit import LoopThread
from forkenv_model.retrying import PASSING, TOO_LONG, retrying, without_keys

# Local servers have no codes for these, and llama.cpp gives them the status of an outage.
_NO_PICTURES = re.compile("image input is not supported|not a multimodal model")
_NO_TOOLS = re.compile("does not support tools|tools param requires|--enable-auto-tool-choice")


def find_model(name: str, base_url: str | None) -> Model:
    """The model "PROVIDER:NAME". This sends nothing."""
    if ":" not in name:
        raise RequirementError(f'model "{name}" needs its provider, as in "openai:{name}"')
    if base_url and name.startswith("openai:"):
        # Local servers speak Chat Completions; "openai-responses:" asks for the other API.
        name = name.replace("openai:", "openai-chat:", 1)

    def provider(kind: str) -> Any:
        cls: Any = infer_provider_class(kind)
        return cls(base_url=base_url) if base_url else infer_provider(kind)

    try:
        model = infer_model(name, provider)
    except (UserError, ImportError, ValueError, TypeError) as error:
        raise RequirementError(f'model "{name}": {error}') from error
    if isinstance(model, OpenAIChatModel):
        # pydantic-ai would drop a <think> that is never closed, and give the draft as the reply.
        # Under other tags it leaves the text whole, for `reasoning` to divide.
        model.profile = {**model.profile, "thinking_tags": ("<reasoned>", "</reasoned>")}
    return model


class RequestFailed(AgentError):
    """The provider gave no reply."""


class ContextFull(RequestFailed):
    """The request is longer than the model can read."""


class ToolsUnsupported(RequestFailed):
    """The server takes no tools for this model."""


class Connection:
    """Has a loop of its own, so that it works inside a notebook's."""

    def __init__(self, model: Model, settings: dict[str, Any], retries: int) -> None:
        # The providers' clients would retry by themselves, and multiply our retries by theirs.
        usual: dict[str, Any] = {"max_retries": 0, "cache": True}
        if model.system == "anthropic":  # Its default is the model's whole output.
            usual["max_tokens"] = 16_384
        self._model = model
        self._settings: Any = usual | settings
        self._retries = retries
        self._thread = LoopThread("forkenv-model")
        self._open = contextlib.AsyncExitStack()
        self._thread.run(self._open.enter_async_context(model))

    def ask(self, messages: Sequence[ModelMessage], tools: ModelRequestParameters) -> ModelResponse:
        attempts = retrying(self._retries, _may_pass)
        try:
            return attempts(self._ask_once, messages, tools)
        except (ModelAPIError, UnexpectedModelBehavior) as error:
            raise _failure(error, attempts.statistics["attempt_number"] - 1) from None

    def _ask_once(
        self, messages: Sequence[ModelMessage], tools: ModelRequestParameters
    ) -> ModelResponse:
        return self._thread.run(
            model_request(
                self._model, messages, model_settings=self._settings, model_request_parameters=tools
            )
        )

    def close(self) -> None:
        try:
            self._thread.run(self._open.aclose())
        finally:
            self._thread.close()


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, ModelAPIError):
        return False
    if isinstance(error, ModelQuotaExceededError | ModelRequestRejectedError):
        return False
    if any(lasting.search(str(error)) for lasting in (_NO_PICTURES, _NO_TOOLS, TOO_LONG)):
        return False
    return not isinstance(error, ModelHTTPError) or error.status_code in PASSING


def _failure(error: Exception, retries: int) -> RequestFailed:
    said = f"the model failed after {retries} retries: {without_keys(str(error))}"
    if isinstance(error, ModelContextWindowExceededError) or TOO_LONG.search(said):
        return ContextFull(f"{said}. Give the server a longer context, or lower most_characters.")
    if _NO_TOOLS.search(said):
        return ToolsUnsupported(f'{said}. Set the agent\'s option actions_as = "text".')
    if _NO_PICTURES.search(said):
        return RequestFailed(f"{said}. For a model that reads only text, set pictures = false.")
    return RequestFailed(said)
