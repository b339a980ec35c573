"""The agent's loop: ask, check what comes back, and hand back what is malformed.

No part of a malformed reply is played, nor of one that never closes its reasoning. Text that holds
a call, from a model that has called a tool before, is handed back too, since the server failed to
read the call.
"""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Annotated, Any, Literal, cast

import attrs
from pydantic_ai import ModelMessage, ModelResponse, ToolDefinition
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.native_tools import ComputerTool

from forkenv import Agent, AgentError, Between, Briefing, Decision, Forfeit, Observation
from forkenv.actions import Click
from forkenv.kit import Pages, ReadMore, structure, tool_schema
from forkenv_model import computer, replies, text_actions
from forkenv_model.conversation import READ_MORE, Conversation, Exchange, without_thinking
from forkenv_model.dialects.contract import Dialect, find_dialect
from forkenv_model.display import Display, Limits, from_the_pointer
from forkenv_model.editing import RequestEditor
from forkenv_model.provider import Connection, ContextFull, ToolsUnsupported, find_model
from forkenv_model.reasoning import words_of

log = logging.getLogger(__name__)

PROMPT = (
    "You carry out a task in an environment, by taking actions. After each turn you see the"
    " environment again. Nobody can answer questions. Use done when the task is complete, with"
    " the answer if one is asked for, or with success false if it cannot be done."
)
_MOST_READS_A_TURN = 20


@attrs.define(eq=False)
class ModelAgent(Agent):
    """A model, "PROVIDER:NAME", whose tools are the driver's actions."""

    model: str
    base_url: str | None = None
    prompt: str = PROMPT
    settings: dict[str, Any] = attrs.field(factory=dict)
    screenshots: Annotated[int, Between(1)] = 10
    computer_tool: bool = True
    longest_side: Annotated[int, Between(64)] = 1280
    flagged: Literal["refuse", "stop"] = "refuse"
    retries: Annotated[int, Between(0)] = 6
    corrections: Annotated[int, Between(0)] = 3
    steps: Annotated[int, Between(1)] = 100
    actions_as: Literal["auto", "tools", "text"] = "auto"
    pictures: bool = True
    screenshots_kept: Annotated[int, Between(1)] = 3
    most_pixels: Annotated[int, Between(4096)] | None = None
    most_characters: Annotated[int, Between(500)] = 20_000
    dialect: str = "auto"
    grid: Annotated[int, Between(0)] | None = None
    _dialect: Dialect | None = attrs.field(init=False)
    """The model's own, which it speaks wherever it sees a screen and has a pointer."""
    _grid: int = attrs.field(init=False)
    _model: Model = attrs.field(init=False)
    _connection: Connection | None = attrs.field(init=False, default=None)
    _briefing: Briefing = attrs.field(init=False)
    _conversation: Conversation = attrs.field(init=False)
    _editor: RequestEditor | None = attrs.field(init=False)
    _actions_as: Literal["auto", "tools", "text"] = attrs.field(init=False)
    """"auto" lasts until the model calls a tool, or the server refuses tools."""
    _types: dict[str, type] = attrs.field(init=False)
    """The driver's actions and, once something has been left out, `read_more`."""

    def __attrs_post_init__(self) -> None:
        self._model = find_model(self.model, self.base_url)
        is_told_how = self.dialect == "auto" and self.actions_as != "auto"
        self._dialect = find_dialect("none" if is_told_how else self.dialect, self.model)
        family = find_dialect(self.dialect if self._dialect else "auto", self.model)
        usual = family.grid_of(self.model) if family else None
        self._grid = (usual or 0) if self.grid is None else self.grid

    def start(self, briefing: Briefing) -> None:
        self._briefing = briefing
        self._editor = RequestEditor(briefing.edit_request) if briefing.edit_request else None
        self._types = dict(sorted(briefing.action_types.items()))
        self._connection = Connection(self._model, self.settings, self.retries)
        self._conversation = Conversation(
            prompt=self._prompt(),
            instruction=briefing.instruction,
            limits=self._limits(),
            most_characters=self.most_characters,
            sends_pictures=self.pictures,
            has_pointer=self._types.get("click") is Click,
            grid=self._grid,
            binds_thinking=bool(self._model.profile.get("anthropic_binds_thinking_blocks")),
        )
        for exchange in [Exchange.of(turn) for turn in briefing.history] or [Exchange([], [])]:
            self._conversation.add(exchange)
        self._conversation.drop_bound_thinking()
        self._actions_as = self.actions_as
        if self.actions_as == "text":
            self._use_text()
        elif self._conversation.has_tool_calls() and self._took_over_from_itself():
            self._actions_as = "tools"

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Decision | None:
        if self._briefing.max_steps is None and info["step"] - self._briefing.step >= self.steps:
            return None
        conversation = self._conversation
        pages = conversation.see(observation, info.get("action_results"))
        display = conversation.display(observation)
        if display and self._dialect:
            if self._actions_as != "text":
                self._use_text()
            conversation.prompt = f"{self.prompt}\n\n{self._dialect.guide(display.shown_size)}"
        elif pages.cut_parts() and READ_MORE not in self._types:
            self._offer_reading()
        if conversation.whole_observations > self.screenshots:
            conversation.forget(keep=min(self.screenshots_kept, self.screenshots))
        said: list[ModelMessage] = []
        try:
            actions = self._turn(said, observation, pages)
        except AgentError as error:
            error.notes = self._notes(said)
            raise
        conversation.add(Exchange(said, actions))
        # The providers' computer tools promise the model that nothing runs after a failure.
        uses_computer = any(map(computer.is_call, cast(ModelResponse, said[-1]).tool_calls))
        return Decision(actions, self._notes(said), stop_on_failure=uses_computer)

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _notes(self, said: list[ModelMessage]) -> dict[str, Any]:
        edits = self._editor.take_notes() if self._editor else []
        return replies.notes_of(self.model, said) | ({"request_edits": edits} if edits else {})

    def _turn(
        self, said: list[ModelMessage], observation: Observation, pages: Pages
    ) -> list[dict[str, Any]]:
        """Ask until the model gives valid actions. All that is said is added to `said`."""
        mistakes = reads = 0
        while True:
            response = self._ask(said, observation)
            said.append(response)
            try:
                actions = self._actions(response, self._conversation.display(observation))
                if not any(map(self._is_read, actions)):
                    self._briefing.validate(actions)
                    return actions
                reads += len(actions)
                if reads > _MOST_READS_A_TURN:
                    raise ValueError("you have read as much as one turn allows. Act now")
                said.append(replies.passages(response, self._read(actions, pages)))
            except ValueError as mistake:
                mistakes += 1
                if mistakes > self.corrections:
                    problem = f"the model gave no usable action in {mistakes} tries: {mistake}"
                    raise Forfeit(problem.partition("\n")[0], reason="invalid_action") from None
                said.append(replies.correction(response, str(mistake)))

    def _ask(self, said: list[ModelMessage], observation: Observation) -> ModelResponse:
        assert self._connection
        conversation = self._conversation
        while True:
            try:
                return self._connection.ask(*self._request(said, observation))
            except ToolsUnsupported:
                if self._actions_as != "auto":
                    raise
                log.warning("the server takes no tools, so %s will write its actions", self.model)
                self._use_text()
            except ContextFull:
                if conversation.whole_observations == 1:
                    raise
                log.warning("the context of %s is full; older observations go", self.model)
                conversation.forget(keep=1)
                if conversation.binds_thinking:
                    said[:] = map(without_thinking, said)

    def _request(
        self, said: list[ModelMessage], observation: Observation
    ) -> tuple[list[ModelMessage], ModelRequestParameters]:
        messages, tools = [*self._conversation.messages(), *said], self._tools(observation)
        if self._editor:
            messages, tools = self._editor.edited(messages, tools)
            if self._editor.changed_the_past and self._conversation.binds_thinking:
                self._conversation.drop_bound_thinking()
                said[:] = map(without_thinking, said)
                messages = list(map(without_thinking, messages))
        return messages, tools

    def _tools(self, observation: Observation) -> ModelRequestParameters:
        if self._actions_as == "text":
            return ModelRequestParameters()
        display = self._conversation.display(observation)
        native = (
            self.computer_tool
            and not self._grid
            and ComputerTool in self._model.profile.get("supported_native_tools", ())
            and "screen" in observation
            and computer.COVERED.issubset(self._types)
        )
        if not (native and display):
            tools = [_tool(name, cls) for name, cls in self._types.items()]
            return ModelRequestParameters(function_tools=tools)
        others = [_tool(n, cls) for n, cls in self._types.items() if n not in computer.COVERED]
        return ModelRequestParameters(
            function_tools=[computer.DEFINITION, *others],
            native_tools=[ComputerTool(display_size=display.shown_size)],
        )

    def _actions(self, response: ModelResponse, display: Display | None) -> list[dict[str, Any]]:
        """Raises `ValueError`, with words for the model, if they cannot be played."""
        replies.check_is_whole(response)
        text = words_of(response).said
        if display and self._dialect:
            return self._in_dialect(self._dialect, response, display)
        if response.tool_calls:
            if self._actions_as == "auto":
                self._actions_as = "tools"
            self._check_approval(response)
            return replies.called_actions(response.tool_calls, display, self._conversation.pointer)
        if self._actions_as == "tools":
            is_a_lost_call = response.finish_reason == "tool_call"
            if is_a_lost_call or text_actions.tries_to_act(text, self._types):
                raise ValueError("that arrived as text. Send it again as a tool call, or call done")
            return [{"type": "done", "answer": text}]
        written = text_actions.find_actions(text)
        if not written:
            raise ValueError(f"the reply holds no action.\n{text_actions.guide(self._types)}")
        return [display.to_screen(action) if display else action for action in written]

    def _in_dialect(
        self, dialect: Dialect, response: ModelResponse, display: Display
    ) -> list[dict[str, Any]]:
        """A server may have taken the calls out of the text, so they are written back."""
        calls = [
            {"name": call.tool_name, "arguments": call.args_as_dict(raise_if_invalid=True)}
            for call in response.tool_calls
        ]
        text = "".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in calls)
        written = dialect.parse(text or words_of(response).said, display.shown_size)
        return from_the_pointer(map(display.to_screen, written), self._conversation.pointer)

    def _check_approval(self, response: ModelResponse) -> None:
        for call in response.tool_calls:
            if (reason := computer.approval_needed(call)) is not None:
                needs = f"the provider wants a person to approve this: {reason}"
                if self.flagged == "stop":
                    raise AgentError(needs)
                raise ValueError(needs)

    def _is_read(self, action: Mapping[str, Any]) -> bool:
        return action.get("type") == READ_MORE and self._types.get(READ_MORE) is ReadMore

    def _read(self, requests: list[dict[str, Any]], pages: Pages) -> list[str]:
        if not all(map(self._is_read, requests)):
            raise ValueError(f"use {READ_MORE} in a reply of its own, and act in the next")
        fields = [{key: v for key, v in one.items() if key != "type"} for one in requests]
        return [pages.read(structure(one, ReadMore)) for one in fields]

    def _offer_reading(self) -> None:
        self._types[READ_MORE] = ReadMore
        if self._actions_as == "text":
            self._use_text()
        self._conversation.drop_bound_thinking()

    def _use_text(self) -> None:
        self._actions_as = "text"
        self._conversation.prompt = f"{self._prompt()}\n\n{text_actions.guide(self._types)}"
        self._conversation.drop_tool_calls()

    def _prompt(self) -> str:
        if not (self._grid and self.pictures and self._types.get("click") is Click):
            return self.prompt
        return f"{self.prompt} Positions on the screen run from 0 to {self._grid} on both axes."

    def _took_over_from_itself(self) -> bool:
        return any(turn.notes.get("model") == self.model for turn in self._briefing.history)

    def _limits(self) -> Limits:
        if self.most_pixels:
            limits = Limits(area=self.most_pixels)
        else:
            limits = Limits.of_model(self._model.system, self._model.model_name)
        multiple = self._dialect.picture_multiple if self._dialect and not self._grid else 1
        long_side = min(limits.long_side, self.longest_side)
        return attrs.evolve(limits, long_side=long_side, multiple=multiple)


def _tool(name: str, cls: type) -> ToolDefinition:
    schema = tool_schema(cls)
    about = schema.pop("description", None)
    return ToolDefinition(name=name, description=about, parameters_json_schema=schema)
