"""The agent `relay`: it passes an installed agent's requests on to a model's server."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

import attrs
import httpx

from forkenv import (
    Agent,
    AgentError,
    Between,
    Briefing,
    Decision,
    Observation,
    RequirementError,
)
from forkenv.kit import reply_passages, reply_usage
from forkenv_model.retrying import PASSING, TOO_LONG, retrying, without_keys

# The path comes from inside the sandbox, and must not lead our key to any other endpoint.
_PATH = re.compile(r"(?:/v1)?(/messages|/chat/completions|/responses)(\?[\w=&.-]*)?")
# These are about the request, so the program hears of them, and may shorten its history.
_THE_PROGRAMS = {400, 413, 422}


class _Failed(Exception):
    def __init__(self, response: httpx.Response) -> None:
        super().__init__(f"status {response.status_code}: {response.text[:1000]}")
        self.status = response.status_code
        asked = response.headers.get("retry-after", "")
        self.retry_after = int(asked) if asked.isdecimal() else None


@attrs.define(kw_only=True)
class Relay(Agent):
    """Sends each request of the driver `harness` to its provider, or to `base_url`."""

    model: str | None = None
    base_url: str | None = None
    settings: dict[str, Any] = attrs.field(factory=dict)
    key_variable: str | None = None
    retries: Annotated[int, Between(0)] = 6
    timeout_s: Annotated[float, Between(1)] = 600.0
    _client: httpx.Client | None = attrs.field(init=False, default=None)

    def start(self, briefing: Briefing) -> None:
        if "reply" not in briefing.action_types:
            raise RequirementError('the agent "relay" needs the driver "harness"')
        self._client = httpx.Client(timeout=self.timeout_s)

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Decision | None:
        request = observation["structured"]["request"]
        if request is None:
            return None
        body = self._body(request["body"])
        attempts = retrying(self.retries, _may_pass)
        try:
            response = attempts(self._send, request["path"], request.get("headers", {}), body)
        except (_Failed, httpx.HTTPError, httpx.InvalidURL) as error:
            retries = attempts.statistics["attempt_number"] - 1
            said = without_keys(f"{type(error).__name__.lstrip('_')}: {error}")
            raise AgentError(f"the model failed after {retries} retries: {said}") from None
        reply = _reply(response)
        action = {"type": "reply", "body": reply, "status": response.status_code}
        return Decision(action, {"model": body.get("model"), **_notes_on(reply)})

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _body(self, asked: dict[str, Any]) -> dict[str, Any]:
        """The reply is wanted whole, for the record. The driver streams it to the program."""
        body = {key: value for key, value in asked.items() if key != "stream_options"}
        if body.get("stream"):
            body["stream"] = False
        if self.model:
            body["model"] = re.sub("^(anthropic|openai):", "", self.model)
        return body | self.settings

    def _send(self, path: str, headers: dict[str, str], body: dict[str, Any]) -> httpx.Response:
        assert self._client
        if not (known := _PATH.fullmatch(path)):
            raise AgentError(f"relay sends no request to {path[:200]!r}")
        provider = "anthropic" if known[1] == "/messages" else "openai"
        key = os.environ.get(variable := self.key_variable or f"{provider.upper()}_API_KEY")
        if not key and (self.key_variable or not self.base_url):
            raise RequirementError(f"relay needs a key in ${variable}, or a base_url")
        sent = {k: v for k, v in headers.items() if re.fullmatch(r"\w+-(version|beta)", k)}
        if key:
            sent |= (
                {"x-api-key": key}
                if provider == "anthropic"
                else {"authorization": f"Bearer {key}"}
            )
        base = (self.base_url or f"https://api.{provider}.com").rstrip("/").removesuffix("/v1")
        response = self._client.post(
            f"{base}/v1{known[1]}{known[2] or ''}",
            content=json.dumps(body),
            headers=sent | {"content-type": "application/json"},
        )
        is_the_programs = response.status_code in _THE_PROGRAMS or TOO_LONG.search(response.text)
        if not (response.is_success or is_the_programs):
            raise _Failed(response)
        return response


def _notes_on(reply: dict[str, Any] | str) -> dict[str, Any]:
    if isinstance(reply, str):
        return {}
    said = reply_passages(reply)
    text, thinking = (
        "\n\n".join(one.text for one in said if one.part == part)
        for part in ("assistant", "thinking")
    )
    return {"text": text, "thinking": thinking, "usage": reply_usage(reply)}


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, _Failed):
        return error.status in PASSING and "insufficient_quota" not in str(error)
    return isinstance(error, httpx.TransportError) and not isinstance(error, _OUR_MISTAKES)


_OUR_MISTAKES = (httpx.UnsupportedProtocol, httpx.LocalProtocolError)


def _reply(response: httpx.Response) -> dict[str, Any] | str:
    text = response.text if response.is_success else without_keys(response.text)
    if "event-stream" in response.headers.get("content-type", ""):
        return text
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        raise AgentError(f"the model's server sent no JSON: {without_keys(text)[:500]}") from None
