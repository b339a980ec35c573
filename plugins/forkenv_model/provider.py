"""Requests to a model, with retries. Keys come from the environment and are kept out of errors."""

from __future__ import annotations

import contextlib
import os
import random
import re
import time
from collections.abc import Sequence
from typing import Any

from pydantic_ai import ModelMessage, ModelResponse
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.native_tools import ComputerTool
from pydantic_ai.providers import infer_provider, infer_provider_class

from forkenv import AgentError, RequirementError
from forkenv.kit import LoopThread

_PASSING = {408, 409, 429, 500, 502, 503, 504, 529}
_LONGEST_WAIT_S = 60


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
        return infer_model(name, provider)
    except (UserError, ImportError, ValueError, TypeError) as error:
        raise RequirementError(f'model "{name}": {error}') from error


class Connection:
    """Has a loop of its own, so that it works inside a notebook's."""

    def __init__(self, model: Model, settings: Any, retries: int) -> None:
        # Left alone, Anthropic's limit is the model's whole output, far more than a turn needs.
        usual = {"max_tokens": 16_384} if model.system == "anthropic" else {}
        self._model, self._settings, self._retries = model, usual | settings, retries
        self._thread = LoopThread("forkenv-model")
        self._open = contextlib.AsyncExitStack()
        self._thread.run(self._open.enter_async_context(model))

    @property
    def has_computer_tool(self) -> bool:
        return ComputerTool in self._model.profile.get("supported_native_tools", ())

    def ask(self, messages: Sequence[ModelMessage], tools: ModelRequestParameters) -> ModelResponse:
        attempt = 0
        while True:
            request = model_request(
                self._model, messages, model_settings=self._settings, model_request_parameters=tools
            )
            try:
                return self._thread.run(request)
            except ModelAPIError as error:
                lasting = isinstance(error, ModelHTTPError) and error.status_code not in _PASSING
                if lasting or attempt == self._retries:
                    said = f"the model failed after {attempt} retries: {_without_keys(str(error))}"
                    raise AgentError(said) from None
                asked = getattr(error, "retry_after", None)
                time.sleep(min(asked or 2**attempt * random.uniform(0.5, 1), _LONGEST_WAIT_S))
                attempt += 1

    def close(self) -> None:
        try:
            self._thread.run(self._open.aclose())
        finally:
            self._thread.close()


def _without_keys(text: str) -> str:
    """A server may quote the key that it rejects, and this text goes into the record."""
    for name, value in os.environ.items():
        if re.search("KEY|TOKEN|SECRET", name) and len(value) >= 6:
            text = text.replace(value, f"${{env:{name}}}")
    return text
