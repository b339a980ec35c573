"""Reading requests to a model and its replies: Chat Completions, Responses and Messages.

Both come from programs that are not ours, so whatever has another shape is passed over.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import attrs

Json = dict[str, Any]
Part = Literal["system", "tools", "user", "assistant", "thinking", "tool_calls", "tool_results"]
Place = tuple[Any, Any]
"""A dict or a list, and the key of a text in it."""

_ROLES: dict[str, Part] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
}
_ATTACHMENTS = ("image", "image_url", "input_image", "document", "file", "input_file")


@attrs.frozen
class Passage:
    """One text of a conversation. `places` say where its pieces are, so that they can be edited."""

    part: Part
    places: list[Place] = attrs.field(factory=list)
    tool: str | None = None
    call_id: str | None = None
    data: Any = None
    """The arguments of a call, or the schema of a tool's."""
    attachments: int = 0
    """How many pictures and files go with it."""

    @property
    def pieces(self) -> list[str]:
        return [holder[key] for holder, key in self.places]

    @property
    def text(self) -> str:
        return "\n\n".join([*self.pieces, *["[a picture or a file]"] * self.attachments])


def observed_request(observation: Mapping[str, Any]) -> Json | None:
    """The body of the request that a program in the world is waiting with, if there is one."""
    request = _table(_table(observation.get("structured")).get("request"))
    body = request.get("body")
    return body if isinstance(body, dict) and "path" in request else None


def request_passages(body: Json) -> list[Passage]:
    found = [Passage("system", [*_texts(body, "system"), *_texts(body, "instructions")])]
    found += _tools(body)
    if isinstance(body.get("input"), str):
        found.append(Passage("user", [(body, "input")]))
    found += _turns(_tables(body.get("messages") or body.get("input")))
    return list(filter(_says_something, found))


def reply_passages(reply: Any) -> list[Passage]:
    reply = _table(reply)
    messages = [_table(choice.get("message")) for choice in _tables(reply.get("choices"))]
    turns = [{"role": "assistant"} | turn for turn in (reply, *messages)]
    return list(filter(_says_something, _turns([*turns, *_tables(reply.get("output"))])))


def reply_usage(reply: Json) -> dict[str, int]:
    """As the model agent counts: `input_tokens` includes those of the cache."""
    usage = _table(reply.get("usage"))
    details = _table(usage.get("prompt_tokens_details") or usage.get("input_tokens_details"))
    # Only Anthropic counts these apart from the rest of the input.
    read = usage.get("cache_read_input_tokens") or 0
    written = usage.get("cache_creation_input_tokens") or 0
    plain = usage.get("input_tokens") or usage.get("prompt_tokens") or 0
    return {
        "input_tokens": plain + read + written,
        "output_tokens": usage.get("output_tokens") or usage.get("completion_tokens") or 0,
        "cache_read_tokens": read or details.get("cached_tokens") or 0,
        "cache_write_tokens": written,
    }


def _says_something(passage: Passage) -> bool:
    return passage.part.startswith("tool") or bool(passage.text)


def _tools(holder: Json) -> Iterator[Passage]:
    for tool in _tables(holder.get("tools")):
        about = _table(tool.get("function")) or tool
        schema = about.get("parameters") or about.get("input_schema")
        name = _word(about, "name", "type")
        yield Passage("tools", _texts(about, "description"), name, data=schema)
        yield from _tools(tool)  # Those of a namespace.


def _turns(turns: list[Json]) -> Iterator[Passage]:
    called: dict[str | None, str | None] = {}
    for turn in turns:
        blocks = _tables(turn.get("content"))
        for one in (turn, *blocks):
            if answered := _call_answered_by(one):
                yield _passage("tool_results", one, tool=called.get(answered), call_id=answered)
        yield Passage("thinking", _thoughts(turn, blocks))
        if part := _ROLES.get(_word(turn, "role") or ""):
            yield _passage(part, turn)
        calls = [one for one in (turn, *blocks) if _kind(one).endswith(("_call", "tool_use"))]
        for call in map(_call, [*calls, *_tables(turn.get("tool_calls"))]):
            called[call.call_id] = call.tool
            yield call


def _call_answered_by(one: Json) -> str | None:
    if _kind(one).endswith("_output"):
        return _word(one, "call_id")
    return _word(one, "tool_call_id", "tool_use_id")


def _passage(part: Part, holder: Json, **more: Any) -> Passage:
    blocks = _tables(holder.get("content") or holder.get("output"))
    places = [place for key in ("content", "output", "refusal") for place in _texts(holder, key)]
    attachments = sum(_kind(block) in _ATTACHMENTS for block in blocks)
    return Passage(part, places, attachments=attachments, **more)


def _thoughts(turn: Json, blocks: list[Json]) -> list[Place]:
    if _kind(turn) == "reasoning":
        return [*_texts(turn, "summary"), *_texts(turn, "content")]
    beside = _texts(turn, "reasoning_content") or _texts(turn, "reasoning")
    return [*beside, *(place for block in blocks for place in _texts(block, "thinking"))]


def _call(call: Json) -> Passage:
    about = _table(call.get("function") or call.get("custom")) or call
    given: Any = next((about[key] for key in ("arguments", "input", "action") if key in about), {})
    try:
        arguments = json.loads(given) if isinstance(given, str) else given
    except (ValueError, RecursionError):  # A custom tool takes free text, such as a patch.
        arguments = given
    return Passage(
        "tool_calls",
        tool=_word(about, "name", "type"),
        call_id=_word(call, "call_id", "id"),
        data=arguments if isinstance(arguments, dict) else {"input": given},
    )


def _texts(table: Json, key: str) -> list[Place]:
    if isinstance(table.get(key), str):
        return [(table, key)]
    return [(one, "text") for one in _tables(table.get(key)) if isinstance(one.get("text"), str)]


def _word(table: Json, *keys: str) -> str | None:
    return next((table[key] for key in keys if isinstance(table.get(key), str)), None)


def _kind(table: Json) -> str:
    return _word(table, "type") or ""


def _table(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _tables(value: Any) -> list[Json]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
