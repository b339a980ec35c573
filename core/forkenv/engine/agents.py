"""Finding an agent, and the loop in which one plays an episode."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from forkenv.contract.agent import Agent, Briefing, Decision, Turn
from forkenv.contract.result import Result
from forkenv.contract.values import Observation
from forkenv.engine.awaiting import Awaiter
from forkenv.engine.env import Env
from forkenv.manifest.tables import configure
from forkenv.plumbing.errors import (
    AgentError,
    Forfeit,
    ForkenvError,
    InvalidAction,
    describe,
    expect_argument,
)
from forkenv.plumbing.plugins import load_plugin
from forkenv.plumbing.reference import Reference, call_by_name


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
        document = document.with_overrides({"agent": None})
        document = document.with_overrides({"agent": {"type": name}})
    if options:
        document = document.with_overrides({"agent": options})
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
    randomness, and is by default the episode's. The agent's methods may be `async def`. An agent
    that gives an invalid action, or raises `Forfeit`, ends the episode, which is then judged.
    """
    expect_argument(env, Env, "play takes an environment")
    take_turns(env, agent, history, seed, Awaiter())
    return env.finish()


def take_turns(
    env: Env,
    agent: Agent | Callable[..., Any] | str | None,
    history: Sequence[Turn],
    seed: int | None,
    awaiter: Awaiter,
    until_step: int | None = None,
) -> bool:
    """The loop of `play`. Returns whether it stopped at `until_step` with the agent not done."""
    if agent is None or isinstance(agent, str):
        agent = load_agent(env, agent)
    player = agent if isinstance(agent, Agent) else _Function(agent)
    name = getattr(getattr(player, "function", type(player)), "__name__", "agent")
    name = name.lower().removesuffix("agent") or name

    def ask(method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return awaiter.result(method(*arguments))
        except ForkenvError as error:
            env._note_failure(error)
            raise
        except Exception as error:
            where = f'agent "{name}" failed after step {env.step_count}'
            raise AgentError(f"{where}: {describe(error)}") from error

    observation = env.reset(env.task.seed) if env.seed is None else env.observation
    assert env.seed is not None
    info: Mapping[str, Any] = {"step": env.step_count}
    briefing = Briefing(
        instruction=env.instruction,
        action_types=env.action_types,
        validate=awaiter.on_this_thread(env.validate),
        seed=env.seed if seed is None else seed,
        step=env.step_count,
        max_steps=env.task.max_steps,
        history=history,
        solution=env.task.actions,
    )
    notes: dict[str, Any] = {}
    with contextlib.closing(awaiter):
        try:
            ask(player.start, briefing)
            while not env.done:
                if env.step_count == until_step:
                    return True
                awaiter.check()
                notes = {}
                choice = ask(player.act, observation, info)
                awaiter.check()
                if choice is None:
                    break
                decision = choice if isinstance(choice, Decision) else Decision(choice)
                notes = {"agent": name, **decision.notes}
                observation, _, _, info = env.step(
                    decision.actions,
                    settle=True,
                    notes=notes,
                    stop_on_failure=decision.stop_on_failure,
                )
        except Forfeit as forfeit:
            env.finish(forfeit)
        except InvalidAction as error:
            env.finish(Forfeit(str(error), reason="invalid_action", notes=notes))
        finally:
            awaiter.result(player.close(), is_cleanup=True)
    return False
