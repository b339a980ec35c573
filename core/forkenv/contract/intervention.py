"""What an intervention is, and when one is due."""

from __future__ import annotations

import abc
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

import attrs

from forkenv.plumbing.structuring import Between

Stage = Literal["observation", "view", "action", "response", "request", "prompt", "setup"]
StepNumber = Annotated[int, Between(0)]


@attrs.frozen
class Veto:
    """Returned for an action that must not happen. The agent is told `reason`."""

    reason: str = "the action was blocked"


@attrs.frozen
class Moment:
    """When an intervention is called. Keep what it must remember in `memory`: that is saved."""

    step: int
    seed: int
    times_fired: int
    memory: dict[str, Any]
    parameters: Mapping[str, Any] = attrs.field(factory=dict)
    actor: str | None = None
    """Who acts, or will be shown the value, in a task that has several actors."""


class Intervention(abc.ABC):
    """An attrs class under `forkenv.interventions`, whose fields are its table's keys.

    `on` says what `apply` is given, and is "observation" unless the class sets it:

    - "observation" (for the agent) or "view" (for an observer): a dict of modalities, with the
      screen as a `Frame`. Put back a `Frame` or a PIL image.
    - "action": one action as a dict. Return a dict, a list of them, or a `Veto`.
    - "response": a `Response`. Return another.
    - "request": the texts that a model is sent, each a dict of its `part`, `tool` and `pieces`.
      Change pieces, and keep their number.
    - "prompt": the instruction, as the agent will be told it. Return another.
    - "setup": the task's `SetupStep`s as a list, before any has run. It has no `memory`.

    The value is a copy. Edit it in place or return a new one: any change counts as firing.
    """

    on: Stage = "observation"

    def requires(self) -> Collection[str]:
        """The capabilities that it needs. One on "response" needs `navigation_response` anyway."""
        return ()

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:  # noqa: B027
        """Raise `InputError` if it could never fire with these actions and modalities."""

    @abc.abstractmethod
    def apply(self, value: Any, moment: Moment) -> Any: ...


@attrs.frozen
class Memory:
    """What an intervention has done and remembers. `encoded` is in the codec's form."""

    times_fired: int = 0
    encoded: Any = attrs.field(factory=dict)


@attrs.frozen
class InterventionState:
    """`before` is the memory when `step` began, so that a step can be shown more than once."""

    step: int = -1
    before: Memory = Memory()
    now: Memory = Memory()


@attrs.frozen
class StepRange:
    first: StepNumber = 0
    last: StepNumber | None = None
    every: Annotated[int, Between(1)] = 1

    def __contains__(self, step: int) -> bool:
        within = self.first <= step and (self.last is None or step <= self.last)
        return within and (step - self.first) % self.every == 0


@attrs.frozen
class Schedule:
    """The keys that every intervention's table may have."""

    name: str | None = None
    steps: StepNumber | tuple[StepNumber, ...] | StepRange = StepRange()
    order: int = 0
    max_times: Annotated[int, Between(1)] | None = None
    actors: Annotated[tuple[str, ...], Between(1)] | None = None

    def is_due(self, step: int, times_fired: int) -> bool:
        selected = step == self.steps if isinstance(self.steps, int) else step in self.steps
        return selected and (self.max_times is None or times_fired < self.max_times)


@attrs.frozen
class Scheduled:
    name: str
    intervention: Intervention
    schedule: Schedule
