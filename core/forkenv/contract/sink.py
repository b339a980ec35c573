"""What a sink is: it hears of each episode's beginning, steps and result."""

from __future__ import annotations

from forkenv.contract.records import Beginning, StepRecord
from forkenv.contract.result import Result


class Sink:
    """Hears of every episode of an environment and its forks.

    Pass one to `from_config(sinks=...)`, or register an attrs class under `forkenv.sinks`, whose
    fields are the keys of its `[[sinks]]` table. Each episode gets a shallow copy, so what is set
    in `begin` belongs to that episode. A sink sees the true state, and secrets unmasked.
    """

    def begin(self, beginning: Beginning) -> None:
        """Called after a reset; after a restore, just before the first step."""

    def step(self, record: StepRecord) -> None:
        """Called with the step at which the episode begins, and then after each later one."""

    def end(self, result: Result) -> None:
        """Called once for an episode that has begun, however it ends."""
