"""The vision model that verifiers and checklists ask, as Gym Anything's variables describe it."""

from __future__ import annotations

import base64
import mimetypes
import os
from collections.abc import Sequence
from pathlib import Path

import attrs

from forkenv import RequirementError, VerifierError
from forkenv_gym_anything.specs import Table

HOW_TO_SET = "set VLM_BASE_URL (an OpenAI-compatible API), VLM_MODEL and, if needed, VLM_API_KEY"
# Each provider also speaks OpenAI's protocol. These are its address and its key's variable.
_PROVIDERS = {
    "anthropic": ("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    "gemini": ("https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
}


@attrs.frozen
class VisionModel:
    name: str
    base_url: str
    key: str = attrs.field(repr=False)
    attempts: int
    timeout_s: int

    @classmethod
    def configured(cls) -> VisionModel | None:
        backend = os.environ.get("VLM_BACKEND", "local").lower()
        own_server = os.environ.get("VLM_BASE_URL"), "VLM_API_KEY"
        base_url, key_variable = _PROVIDERS.get(backend, own_server)
        name = os.environ.get("VLM_MODEL")
        if not (base_url and name):
            return None
        key = os.environ.get(key_variable) or "EMPTY"
        return cls(name, base_url, key, _count("VLM_MAX_RETRIES", 3), _count("VLM_TIMEOUT", 300))

    @classmethod
    def required(cls) -> VisionModel:
        model = cls.configured()
        if model is None:
            raise VerifierError(f"it asks a vision model: {HOW_TO_SET}")
        return model

    def ask(self, prompt: str, pictures: Sequence[str], sampling: Table) -> str:
        import openai

        content = [*map(_picture, pictures), {"type": "text", "text": prompt}]
        request = {"model": self.name, "messages": [{"role": "user", "content": content}]}
        client = openai.OpenAI(
            base_url=self.base_url,
            api_key=self.key,
            max_retries=self.attempts - 1,
            timeout=self.timeout_s,
        )
        try:
            with client:
                reply = client.chat.completions.create(**request, **sampling)  # type: ignore[call-overload]
            return str(reply.choices[0].message.content or "")
        except (openai.OpenAIError, AttributeError, LookupError, TypeError) as error:
            said = str(error).replace(self.key, "the key")
            raise VerifierError(f"the vision model {self.name} failed: {said}") from None


def _count(variable: str, default: int) -> int:
    text = os.environ.get(variable) or str(default)
    if not text.isdecimal():
        raise RequirementError(f"{variable} must be a whole number, and is {text!r}")
    return max(1, int(text))


def _picture(path: str) -> Table:
    kind = mimetypes.guess_type(path)[0] or "image/png"
    data = base64.b64encode(Path(path).read_bytes()).decode()
    return {"type": "image_url", "image_url": {"url": f"data:{kind};base64,{data}"}}
