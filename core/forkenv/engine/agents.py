"""What an agent is, and the loop in which one plays an episode."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from forkenv.contract.result import Result
from forkenv.contract.values import Observation
from forkenv.engine.env import Env
from forkenv.engine.run import Turn
from forkenv.manifest.tables import configure
from forkenv.plumbing.errors import AgentError, ForkenvError, describe, expect_argument
from forkenv.plumbing.plugins import load_plugin
from forkenv.plumbing.reference import Reference, call_by_name

T = TypeVar("T")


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


@attrs.frozen
class Decision:
    """Actions, with plain values to record beside them, such as messages and token use."""

    actions: Any
    notes: Mapping[str, Any] = attrs.field(factory=dict)

    def __attrs_post_init__(self) -> None:
        expect_argument(self.notes, Mapping, "notes are a dict")


class Agent(abc.ABC):
    """An attrs class under `forkenv.agents`, whose init fields are the keys of `[agent]`."""

    def start(self, briefing: Briefing) -> None:  # noqa: B027
        """Called before the first turn of each episode."""

    @abc.abstractmethod
    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        """Return an action, a list of them or a `Decision`; or None to finish."""

    def close(self) -> None:  # noqa: B027
        """Called when the episode ends, however it does."""


@attrs.define
class _Function(Agent):
    """A function of the observation that may also name `info`, `step` and `briefing`."""

    function: Callable[..., Any]
    _briefing: Briefing = attrs.field(init=False)

    def start(self, briefing: Briefing) -> None:
        self._briefing = briefing

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        offered = {"info": info, "step": info["step"], "briefing": self._briefing}
        return call_by_name(self.function, offered, observation)


def load_agent(
    env: Env, name: str | None = None, options: Mapping[str, Any] | None = None
) -> Agent:
    """A plugin by name, or "module:callable"; by default `[agent]`, or else `scripted`."""
    document = env._plan.document
    declared = env._plan.manifest.agent.get("type", "scripted")
    if name not in (None, declared):  # The manifest's options are for another agent.
        document = document.with_overrides({"agent": None}).with_overrides(
            {"agent": {"type": name}}
        )
    document = document.with_overrides(options and {"agent": options})
    name = name or str(declared)
    with document.blaming("agent", "type"):
        if ":" in name or name.endswith(".py"):
            found = document.get(("agent", "type"), Reference).load()
        else:
            found = load_plugin("agents", name)
    if isinstance(found, type) and issubclass(found, Agent):
        agent: Agent = configure(document, ("agent",), found, also=["type"])
        return agent
    configure(document, ("agent",), object, also=["type"])  # A function takes no options.
    return _Function(found)


def play(
    env: Env,
    agent: Agent | Callable[..., Any] | str | None = None,
    *,
    history: Sequence[Turn] = (),
    seed: int | None = None,
) -> Result:
    """Let an agent play from the current step to the ending, settling after each step.

    An environment that has not started is reset with the task's seed. `seed` is for the agent's own
    randomness, and is by default the episode's.
    """
    expect_argument(env, Env, "play takes an environment")
    if agent is None or isinstance(agent, str):
        agent = load_agent(env, agent)
    player = agent if isinstance(agent, Agent) else _Function(agent)
    name = getattr(getattr(player, "function", type(player)), "__name__", "agent")
    name = name.lower().removesuffix("agent") or name

    def ask(method: Callable[..., T], *arguments: Any) -> T:
        try:
            return method(*arguments)
        except ForkenvError:
            raise
        except Exception as error:
            where = f'agent "{name}" failed after step {env.step_count}'
            raise AgentError(f"{where}: {describe(error)}") from error

    observation = env.reset(env.task.seed) if env.seed is None else env.observation
    info: Mapping[str, Any] = {"step": env.step_count}
    briefing = Briefing(
        instruction=env.instruction,
        action_types=env.action_types,
        validate=env.validate,
        seed=(env.seed or 0) if seed is None else seed,
        step=env.step_count,
        max_steps=env.task.max_steps,
        history=history,
        solution=env.task.actions,
    )
    try:
        ask(player.start, briefing)
        while not env.done and (choice := ask(player.act, observation, info)) is not None:
            decision = choice if isinstance(choice, Decision) else Decision(choice)
            notes = {"agent": name, **decision.notes}
            observation, _, _, info = env.step(decision.actions, settle=True, notes=notes)
    finally:
        player.close()
    return env.finish()
