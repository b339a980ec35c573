"""The agents that need no model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import attrs

from forkenv.actions.sampling import random_action
from forkenv.contract.agent import Agent, Briefing
from forkenv.contract.task import Table
from forkenv.contract.values import Observation
from forkenv.plumbing.errors import InputError, suggest
from forkenv.plumbing.structuring import Between


@attrs.define
class Scripted(Agent):
    """Plays `actions`, by default the task's, one a step. After a restore it goes on from there."""

    actions: tuple[Table, ...] | None = None
    _solution: Sequence[Mapping[str, Any]] = attrs.field(init=False, default=())
    _own: Iterator[Mapping[str, Any]] = attrs.field(init=False)

    def start(self, briefing: Briefing) -> None:
        self._solution, self._own = briefing.solution, iter(self.actions or ())

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        if self.actions is not None:
            return next(self._own, None)
        return next(iter(self._solution[info["step"] : info["step"] + 1]), None)


@attrs.define
class Random(Agent):
    """Plays valid random actions until step `steps`. A step's draw depends on the seeds alone."""

    steps: Annotated[int, Between(1)] | None = None
    types: tuple[str, ...] | None = None
    seed: int = 0
    _briefing: Briefing = attrs.field(init=False)

    def start(self, briefing: Briefing) -> None:
        known = briefing.action_types
        if unknown := set(self.types or ()).difference(known):
            name = min(unknown)
            raise InputError(f'agent.types: there is no action "{name}". {suggest(name, known)}')
        self._briefing = briefing

    def act(self, observation: Observation, info: Mapping[str, Any]) -> Any:
        briefing = self._briefing
        if info["step"] >= (self.steps or briefing.max_steps or briefing.step + 20):
            return None
        seed = f"{self.seed} {briefing.seed} {info['step']}"
        return random_action(
            briefing.action_types, briefing.validate, observation, seed, self.types
        )
