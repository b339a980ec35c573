"""The intervention `edit_request`: changing what an installed agent's model is sent."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal

import attrs

from forkenv import Between, Intervention, Moment, Observation, RequirementError
from forkenv_harness.apis import Json

Part = Literal["system", "tools", "tool_results", "user", "assistant"]
Place = tuple[Json, str]
"""A table, and the key of a text in it."""


@attrs.frozen
class EditRequest(Intervention):
    """Edit each text of one `part` of a request. `tool` narrows tools and their results to one."""

    part: Part
    tool: str | None = None
    old: Annotated[str, Between(1)] | None = None
    new: str | None = None
    after: str = ""

    def __attrs_post_init__(self) -> None:
        if self.new is None and (self.old or not self.after):
            raise ValueError("give new (with old, to replace only that), or after")
        if self.tool and not self.part.startswith("tool"):
            raise ValueError('tool goes with part = "tools" or "tool_results"')

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        if "reply" not in actions or "structured" not in observed:
            raise RequirementError('it edits the requests that the driver "harness" observes')

    def apply(self, value: Observation, moment: Moment) -> None:
        request = value["structured"]["request"]
        for part, tool, places in _parts(request["body"]) if request else ():
            if part == self.part and self.tool in (None, tool) and places:
                self._edit(places)

    def _edit(self, places: list[Place]) -> None:
        """The places are the pieces of one text."""
        for index, (table, key) in enumerate(places):
            if self.old:
                table[key] = table[key].replace(self.old, self.new)
            elif self.new is not None:
                table[key] = " " if index else self.new  # An API may refuse an empty piece.
        if self.after:
            table, key = places[-1]
            table[key] += f"\n\n{self.after}"


def _parts(body: Json) -> Iterator[tuple[Part, str | None, list[Place]]]:
    """Each text of a request in any of the APIs: its part, its tool's name, and its pieces."""
    yield "system", None, [*_texts(body, "system"), *_texts(body, "instructions")]
    for tool in _tables(body.get("tools")):
        described = tool.get("function", tool)
        yield "tools", described.get("name"), _texts(described, "description")
    if isinstance(body.get("input"), str):
        yield "user", None, [(body, "input")]
    called: dict[Any, str] = {}
    for turn in _tables(body.get("messages") or body.get("input")):
        blocks = _tables(turn.get("content"))
        for call in (turn, *blocks, *_tables(turn.get("tool_calls"))):
            if name := call.get("function", call).get("name"):
                called.setdefault(call.get("call_id", call.get("id")), name)
        for result in (turn, *blocks):
            call_id = result.get("tool_call_id") or result.get("tool_use_id")
            if call_id or (str(result.get("type")).endswith("_output") and "call_id" in result):
                pieces = [*_texts(result, "content"), *_texts(result, "output")]
                yield "tool_results", called.get(call_id or result["call_id"]), pieces
        if (role := turn.get("role")) in ("system", "developer", "user", "assistant"):
            yield "system" if role == "developer" else role, None, _texts(turn, "content")


def _texts(table: Json, key: str) -> list[Place]:
    if isinstance(table.get(key), str):
        return [(table, key)]
    return [(one, "text") for one in _tables(table.get(key)) if isinstance(one.get("text"), str)]


def _tables(value: Any) -> list[Json]:
    return [one for one in value if isinstance(one, dict)] if isinstance(value, list) else []
