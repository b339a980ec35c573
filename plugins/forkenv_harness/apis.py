"""The three APIs through which programs ask models."""

from __future__ import annotations

from typing import Any, Literal
from urllib.parse import urlsplit

Json = dict[str, Any]
Api = Literal["chat", "responses", "messages"]

_ENDINGS: dict[str, Api] = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
}


def api_of(path: str) -> Api | None:
    return _ENDINGS.get(urlsplit(path).path.removeprefix("/v1"))


def side_answer(method: str, path: str, size: int) -> tuple[int, Json]:
    """The status and the body for a request that asks no model."""
    path = urlsplit(path).path.removeprefix("/v1")
    if path in ("/messages/count_tokens", "/responses/input_tokens"):
        return 200, {"object": "response.input_tokens", "input_tokens": size // 4}
    if path == "/models":
        return 200, {"object": "list", "data": [], "models": [], "has_more": False}
    if path.startswith("/models/"):
        name = path.removeprefix("/models/")
        return 200, {"id": name, "object": "model", "type": "model", "display_name": name}
    if method == "HEAD":  # It looks whether anyone is there.
        return 200, {}
    return 404, error_body("not_found_error", f"forkenv does not relay {method} {path}")


def error_body(kind: str, message: str) -> Json:
    """In a form that both providers' clients read."""
    return {"type": "error", "error": {"type": kind, "message": message}}
