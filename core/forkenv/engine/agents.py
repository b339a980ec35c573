"""The loop in which an agent, or several in turns, play an episode."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from forkenv.contract.agent import Agent, Briefing, Decision, Turn
from forkenv.contract.result import Result
from forkenv.contract.values import Observation
from forkenv.engine.actors import own_history
from forkenv.engine.agent_loading import Actors, AnyAgent, as_agent
from forkenv.engine.awaiting import Awaiter
from forkenv.engine.env import Env
from forkenv.plumbing.errors import (
    AgentError,
    Forfeit,
    ForkenvError,
    InvalidAction,
    describe,
    expect_argument,
)
from forkenv.plumbing.model_apis import Passage


def play(
    env: Env, agent: AnyAgent = None, *, history: Sequence[Turn] = (), seed: int | None = None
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
    agent: AnyAgent,
    history: Sequence[Turn],
    seed: int | None,
    awaiter: Awaiter,
    until_step: int | None = None,
) -> bool:
    """The loop of `play`. Returns whether it stopped at `until_step` with the agent not done."""
    agent = as_agent(env, agent)
    observation = env.reset(env.task.seed) if env.seed is None else env.observation
    players: dict[str | None, _Player] = {}
    notes: dict[str, Any] = {}
    with contextlib.closing(awaiter), contextlib.ExitStack() as closing:
        try:
            while not env.done:
                if env.step_count == until_step:
                    return True
                if (actor := env.actor) not in players:
                    own = agent.agents[actor] if actor and isinstance(agent, Actors) else agent
                    players[actor] = _Player(own, env, awaiter)
                    closing.callback(players[actor].close)
                    players[actor].start(history, seed, observation)
                player, notes = players[actor], {}
                awaiter.check()
                choice = player.act(observation)
                awaiter.check()
                if choice is None:
                    break
                decision = choice if isinstance(choice, Decision) else Decision(choice)
                notes = {"agent": player.name, **decision.notes}
                observation, _, _, player.info = env.step(
                    decision.actions,
                    settle=True,
                    notes=notes,
                    stop_on_failure=decision.stop_on_failure,
                )
        except Forfeit as forfeit:
            env.finish(forfeit)
        except InvalidAction as error:
            env.finish(Forfeit(str(error), reason="invalid_action", notes=notes))
    return False


class _Player:
    """One agent in one episode. What its code raises becomes an `AgentError`."""

    def __init__(self, agent: Agent, env: Env, awaiter: Awaiter) -> None:
        self._agent, self._env, self._awaiter = agent, env, awaiter
        name = getattr(getattr(agent, "function", type(agent)), "__name__", "agent")
        self.name = name.lower().removesuffix("agent") or name
        self.info: Mapping[str, Any] = {}
        """What came of its own last step."""

    def start(self, history: Sequence[Turn], seed: int | None, observation: Observation) -> None:
        env = self._env
        assert env.seed is not None
        if env.actor:
            history = own_history(env._plan.manifest, env.actor, history, observation)
        edit = self._awaiter.on_this_thread(self._edit_request)
        briefing = Briefing(
            instruction=env.instruction,
            action_types=env.action_types,
            validate=self._awaiter.on_this_thread(env.validate),
            seed=env.seed if seed is None else seed,
            step=env.step_count,
            max_steps=env.task.max_steps,
            history=history,
            solution=env.task.actions,
            actor=env.actor,
            edit_request=edit if env._running().edits_agents_requests else None,
        )
        self._ask(self._agent.start, briefing)

    def _edit_request(self, passages: Sequence[Passage]) -> None:
        self._env._guarded(self._env._running().edit_request, passages)

    def act(self, observation: Observation) -> Any:
        return self._ask(self._agent.act, observation, {**self.info, "step": self._env.step_count})

    def close(self) -> None:
        self._awaiter.result(self._agent.close(), is_cleanup=True)

    def _ask(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return self._awaiter.result(method(*arguments))
        except ForkenvError as error:
            self._env._note_failure(error)
            raise
        except Exception as error:
            where = f'agent "{self.name}" failed after step {self._env.step_count}'
            raise AgentError(f"{where}: {describe(error)}") from error
