"""Actions written as JSON in a reply's text, for models that cannot call tools."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from forkenv.kit import tool_schema

_OPENS_AN_ACTION = re.compile(r'\{\s*"(type|name)"\s*:')
_OPENS_AN_OBJECT = re.compile(r'\{\s*"')
_MOST_FALSE_STARTS = 200
# How the chat templates of open models wrap a tool call.
_CALL_MARKUP = re.compile(
    r"</?tool_call>|<function[=_ ]|<invoke |\[TOOL_CALLS\]|<\|python_tag\|>|to=functions\."
    r"|<[|｜]tool[_▁]calls?[_▁]|```tool_code"
)


def guide(types: Mapping[str, type]) -> str:
    """How to write these actions."""
    lines = [
        'To act, reply with a JSON object whose "type" names the action. Only such a reply does'
        " anything. These are the actions; a key marked ? may be left out."
    ]
    for name, cls in types.items():
        schema = tool_schema(cls)
        fields = [f'"type": "{name}"']
        for key, value in schema["properties"].items():
            mark = "" if key in schema["required"] else "?"
            fields.append(f'"{key}"{mark}: {_shape(value)}')
        lines.append(f"{{{', '.join(fields)}}} {schema.get('description', '')}".rstrip())
    return "\n".join(lines)


def find_actions(text: str) -> list[dict[str, Any]]:
    """Every action in the text, in order. Raises `ValueError` if one is not valid JSON."""
    decoder = json.JSONDecoder()
    actions: list[dict[str, Any]] = []
    position = false_starts = 0
    while opening := _OPENS_AN_OBJECT.search(text, position):
        start = opening.start()
        try:
            found, position = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            false_starts += 1
            # To skip an action would play half of a batch.
            if _OPENS_AN_ACTION.match(text, start) or false_starts > _MOST_FALSE_STARTS:
                raise ValueError(f"an action is not valid JSON: {error}") from None
            position = start + 1
        else:
            actions += _actions_in(found)
    return actions


def tries_to_act(text: str, names: Collection[str]) -> bool:
    """Whether the text holds an attempt at one of these actions, and so is no final answer."""
    name = f"(?:{'|'.join(map(re.escape, names))})"
    attempt = rf'"(?:type|name)"\s*:\s*"{name}"|(?m:^)\[?{name}\('
    return bool(_CALL_MARKUP.search(text) or re.search(attempt, text))


def _actions_in(found: dict[str, Any]) -> list[dict[str, Any]]:
    if "type" in found:
        return [found]
    if isinstance(found.get("actions"), list):
        return [item for item in found["actions"] if isinstance(item, dict)]
    arguments = found.get("arguments", found.get("parameters"))
    if "name" in found and isinstance(arguments, dict):
        # A tool call that the server did not recognise as one.
        return [arguments | {"type": found["name"]}]
    return []


def _shape(schema: Mapping[str, Any]) -> str:
    if "enum" in schema:
        return " or ".join(json.dumps(choice, ensure_ascii=False) for choice in schema["enum"])
    if "anyOf" in schema:
        return " or ".join(map(_shape, schema["anyOf"]))
    if "items" in schema:
        return f"[{_shape(schema['items'])}, ...]"
    if "properties" in schema:
        fields = (f'"{key}": {_shape(value)}' for key, value in schema["properties"].items())
        return f"{{{', '.join(fields)}}}"
    return str(schema.get("type", "any"))
