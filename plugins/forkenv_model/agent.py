"""The agent's loop: ask, check what comes back, and hand back what is malformed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import attrs
from pydantic_ai import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.native_tools import ComputerTool

from forkenv import Agent, AgentError, Between, Briefing, Decision, Observation
from forkenv.kit import json_schema
from forkenv_model import computer
from forkenv_model.computer import Computer
from forkenv_model.conversation import Conversation, Exchange
from forkenv_model.provider import Connection, find_model

PROMPT = (
    "You carry out a task in an environment by calling tools. After each turn you see the"
    " environment again. Nobody can answer questions. Call done when the task is complete, with"
    " the answer if one is asked for, or with success false if it cannot be done."
)


@attrs.define(eq=False)
class ModelAgent(Agent):
    """A model, "PROVIDER:NAME", whose tools are the driver's actions."""

    model: str
    base_url: str | None = None
    prompt: str = PROMPT
    settings: dict[str, Any] = attrs.field(factory=dict)
    screenshots: Annotated[int, Between(1)] = 3
    computer_tool: bool = True
    longest_side: Annotated[int, Between(64)] = 1280
    flagged: Literal["refuse", "stop"] = "refuse"
    retries: Annotated[int, Between(0)] = 6
    corrections: Annotated[int, Between(0)] = 3
    steps: Annotated[int, Between(1)] = 100
    _model: Model = attrs.field(init=False)
    _connection: Connection | None = attrs.field(init=False, default=None)
    _briefing: Briefing = attrs.field(init=False)
    _conversation: Conversation = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._model = find_model(self.model, self.base_url)

    def start(self, briefing: Briefing) -> None:
        self._briefing, self._connection = (
            briefing,
            Connection(self._model, self.settings, self.retries),
        )
        exchanges = [Exchange.of(turn) for turn in briefing.history] or [Exchange([], [])]
        self._conversation = Conversation(
            self.prompt, briefing.instruction, self.screenshots, None, exchanges
        )

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Decision | None:
        assert self._connection
        if self._briefing.max_steps is None and info["step"] - self._briefing.step >= self.steps:
            return None
        latest = self._conversation.exchanges[-1]
        latest.observe, latest.results = (
            lambda: observation,
            info.get("action_results", latest.results),
        )
        tools, context = self._tools(observation), self._conversation.messages()
        said: list[ModelMessage] = []
        for _ in range(self.corrections + 1):
            said.append(response := self._connection.ask([*context, *said], tools))
            try:
                actions = self._actions(response)
                self._briefing.validate(actions)
            except ValueError as error:
                said.append(_correction(response, mistake := str(error)))
            else:
                self._conversation.exchanges.append(Exchange(said, actions))
                return Decision(actions, self._notes(said))
        raise AgentError(f"the model gave no usable action in {len(said) // 2} tries: {mistake}")

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _tools(self, observation: Observation) -> ModelRequestParameters:
        assert self._connection
        types = self._briefing.action_types
        native = self.computer_tool and self._connection.has_computer_tool
        native = native and "screen" in observation and computer.COVERED.issubset(types)
        tools = []
        for name in sorted(types.keys() - (computer.COVERED if native else set())):
            schema = json_schema(types[name])
            about = schema.pop("description", None)
            tools.append(
                ToolDefinition(name=name, description=about, parameters_json_schema=schema)
            )
        if not native:
            return ModelRequestParameters(function_tools=tools)
        size = tuple(observation["screen"]["resolution"])
        screen = self._conversation.computer = self._conversation.computer or Computer(
            size, self.longest_side
        )
        screen.screen_size = size
        return ModelRequestParameters(
            function_tools=[computer.DEFINITION, *tools],
            native_tools=[ComputerTool(display_size=screen.display_size)],
        )

    def _actions(self, response: ModelResponse) -> list[dict[str, Any]]:
        """Raises `ValueError`, with words for the model, if they cannot be played."""
        calls = [part for part in response.parts if isinstance(part, ToolCallPart)]
        if not calls and (not response.text or response.finish_reason == "length"):
            raise ValueError("the reply was empty or cut short, and called no tool")
        actions = [] if calls else [{"type": "done", "answer": response.text}]
        for call in calls:
            if (reason := computer.approval_needed(call)) is not None:
                needs = f"the provider wants a person to approve this: {reason}"
                raise (AgentError if self.flagged == "stop" else ValueError)(needs)
            arguments, screen = (
                call.args_as_dict(raise_if_invalid=True),
                self._conversation.computer,
            )
            if call.tool_name == computer.DEFINITION.name and screen:
                asked = computer.ARGUMENTS.validate_python(arguments)["actions"]
                actions += [ours for action in asked for ours in screen.translate(action)]
            else:
                actions.append(arguments | {"type": call.tool_name})
        return actions

    def _notes(self, said: list[ModelMessage]) -> dict[str, Any]:
        responses = [message for message in said if isinstance(message, ModelResponse)]
        messages = ModelMessagesTypeAdapter.dump_python(said, mode="json")
        for message in messages:
            message.pop("provider_url", None)  # It may hold a password.
        counts = ("input_tokens", "output_tokens", "cache_read_tokens")
        return {
            "model": self.model,
            "text": "\n\n".join(filter(None, (response.text for response in responses))),
            "thinking": "\n\n".join(filter(None, (response.thinking for response in responses))),
            "usage": {name: sum(getattr(r.usage, name) for r in responses) for name in counts},
            "requests": len(responses),
            "messages": messages,
        }


def _correction(response: ModelResponse, mistake: str) -> ModelRequest:
    words = f"Nothing was done: {mistake}"
    calls = [part for part in response.parts if isinstance(part, ToolCallPart)]
    retries = [ToolReturnPart(c.tool_name, words, c.tool_call_id, outcome="retried") for c in calls]
    return ModelRequest(retries) if retries else ModelRequest([UserPromptPart(words)])
