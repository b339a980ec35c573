"""The episode's tools, in MCP's terms."""

from __future__ import annotations

import base64
import sys
from typing import Annotated, Any

import anyio
import attrs
from mcp import types
from mcp.server.lowlevel import Server

from forkenv import Between, Forfeit, ForkenvError, Frame, InputError
from forkenv.actions import Done
from forkenv.kit import Invalid, structure, suggest, tool_schema
from forkenv_mcp.tools import EpisodeTools


@attrs.frozen
class Observe:
    """Read the task's instruction and look at the environment. This costs no step.

    With `part`, it reads instead the text of that name which the last reply left out.
    """

    part: str | None = None
    start: Annotated[int, Between(0)] = 0
    find: str | None = None


@attrs.frozen
class Act:
    """Play actions in order, as one step, and look at the environment."""

    actions: list[dict[str, Any]]


@attrs.frozen
class Save:
    """Save the environment as it is now, and get the name of the checkpoint."""


@attrs.frozen
class Restore:
    """Go back to a checkpoint. The steps spent since then are not given back."""

    checkpoint: str


def build_server(episode: EpisodeTools, allow_restore: bool) -> Server[Any]:
    arguments: dict[str, type] = {"observe": Observe, "act": Act, "finish": Done}
    if allow_restore:
        arguments |= {"checkpoint": Save, "restore": Restore}
    schemas = {name: tool_schema(cls) for name, cls in arguments.items()}
    actions = [_tagged(name, cls) for name, cls in episode.env.action_types.items()]
    schemas["act"]["properties"]["actions"]["items"] = {"anyOf": actions}
    tools = [
        types.Tool(name=name, description=schema.pop("description"), input_schema=schema)
        for name, schema in schemas.items()
    ]
    one_at_a_time = anyio.CapacityLimiter(1)

    def call(name: str, given: dict[str, Any]) -> types.CallToolResult:
        try:
            if name not in arguments:
                raise InputError(f'there is no tool "{name}". {suggest(name, arguments)}')
            checked: Any = structure(given, arguments[name])
            reply = getattr(episode, name)(**attrs.asdict(checked, recurse=False))
            return types.CallToolResult(content=[_content(part) for part in reply])
        except (InputError, Invalid) as error:
            said = str(error)
        except Forfeit:
            said = "something that you left running broke the environment, and the episode is over"
        except ForkenvError as error:  # It may quote the state, so only the operator reads it.
            print(f"forkenv: {error}", file=sys.stderr)
            said = "the environment failed, and the episode is over"
        return types.CallToolResult(content=[_content(said)], is_error=True)

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        given = params.arguments or {}
        return await anyio.to_thread.run_sync(call, params.name, given, limiter=one_at_a_time)

    guide = "Call observe for the task, act to carry it out, and finish when it is done."
    if episode.env.actors:
        guide += (
            ' You play several actors in turn. In each reply, "actor" says whose turn it is, and'
            " the instruction and the observation are that actor's."
        )
    return Server("forkenv", instructions=guide, on_list_tools=list_tools, on_call_tool=call_tool)


def _tagged(name: str, cls: type) -> dict[str, Any]:
    schema = tool_schema(cls)
    properties = {"type": {"type": "string", "enum": [name]}, **schema["properties"]}
    return schema | {"properties": properties, "required": ["type", *schema["required"]]}


def _content(part: Any) -> types.TextContent | types.ImageContent:
    if isinstance(part, str):
        return types.TextContent(text=part)
    data = base64.b64encode(Frame.of(part).png()).decode()
    return types.ImageContent(data=data, mime_type="image/png")
