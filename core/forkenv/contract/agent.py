"""What an agent is, and what it is told."""

from __future__ import annotations

import abc
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

import attrs

from forkenv.contract.values import Observation
from forkenv.plumbing.errors import expect_argument
from forkenv.plumbing.model_apis import Passage


class _RecordedStep(Protocol):
    @property
    def number(self) -> int: ...
    @property
    def asked(self) -> list[dict[str, Any]]: ...
    @property
    def results(self) -> list[dict[str, Any]]: ...
    @property
    def shown(self) -> Observation: ...
    @property
    def notes(self) -> dict[str, Any]: ...


@attrs.frozen
class Turn:
    """One step as the agent knew it. It holds nothing that was hidden from the agent."""

    _step: _RecordedStep

    @property
    def step(self) -> int:
        return self._step.number

    @property
    def actions(self) -> list[dict[str, Any]]:
        return self._step.asked

    @property
    def results(self) -> list[dict[str, Any]]:
        return self._step.results

    @property
    def observation(self) -> Observation:
        """What the agent was shown after its actions."""
        return self._step.shown

    @property
    def notes(self) -> dict[str, Any]:
        return self._step.notes


@attrs.frozen
class Briefing:
    """All that an agent is told before its first turn."""

    instruction: str
    action_types: Mapping[str, type]
    validate: Callable[[Any], None]
    """Raises `InvalidAction` for actions that `step` would refuse."""
    seed: int
    step: int
    """0, or the step that was restored."""
    max_steps: int | None
    history: Sequence[Turn]
    """The turns of the agents before it, after a hand-off with history."""
    solution: Sequence[Mapping[str, Any]]
    """The task's known actions. They are for scripted agents: never show them to a model."""
    actor: str | None = None
    """Which of several actors this agent plays. `history` then has only that actor's turns."""
    edit_request: Callable[[Sequence[Passage]], None] | None = None
    """If interventions edit requests: call it with a copy of each, before asking a model."""


@attrs.frozen
class Decision:
    """Actions, with plain values to record beside them, such as messages and token use."""

    actions: Any
    notes: Mapping[str, Any] = attrs.field(factory=dict)
    stop_on_failure: bool = False
    """Whether the actions after one that fails are left unplayed."""

    def __attrs_post_init__(self) -> None:
        expect_argument(self.notes, Mapping, "notes are a dict")


class Agent(abc.ABC):
    """An attrs class under `forkenv.agents`, whose init fields are the keys of `[agent]`.

    Any of its methods may be `async def`.
    """

    def start(self, briefing: Briefing) -> Awaitable[None] | None:  # noqa: B027
        """Called before the first turn of each episode."""

    @abc.abstractmethod
    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        """Return an action, a list of them or a `Decision`; or None to finish."""

    def close(self) -> Awaitable[None] | None:  # noqa: B027
        """Called when the episode ends, however it does."""


@attrs.frozen
class AgentFlag:
    """A command-line flag that sets one option of an agent.

    Register a tuple of them under `forkenv.agent_flags`, by the agent's name. Keep it in a light
    module, since every command that takes `--agent` loads it.
    """

    flag: str
    option: str
    metavar: str
    help: str
    chooses_agent: bool = False
    """Whether giving the flag is enough, without `--agent`."""
