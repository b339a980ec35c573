"""Steps for an agent outside `play`, whose invalid actions must count as they do there."""

from __future__ import annotations

from typing import Any

import attrs

from forkenv.contract.records import UNSETTLED
from forkenv.contract.values import Observation
from forkenv.engine.acting import step_info
from forkenv.engine.env import Env
from forkenv.plumbing.errors import Forfeit, InvalidAction


@attrs.define
class Corrections:
    """One episode's invalid actions. After `allowed` in a row, the next forfeits it."""

    allowed: int
    _in_a_row: int = attrs.field(init=False, default=0)

    def step(
        self, env: Env, actions: Any, **options: Any
    ) -> tuple[Observation, float, bool, dict[str, Any]]:
        """As `env.step`, which raises `InvalidAction` only while the agent may try again."""
        try:
            outcome = env.step(actions, **options)
        except InvalidAction as error:
            self._in_a_row += 1
            if self._in_a_row <= self.allowed or env.done:
                raise
            observation, was_rewarded = env.observation, env._running().progress.reward is not None
            result = env.finish(Forfeit(str(error), reason="invalid_action"))
            info = step_info(result.steps, [{"ok": False, "error": str(error)}], UNSETTLED, result)
            return observation, 0.0 if was_rewarded else result.reward, True, info
        self._in_a_row = 0
        return outcome
