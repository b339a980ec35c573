"""What an episode tells the outside: a beginning, one record for each step, and a result."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.intervention import InterventionState
from forkenv.contract.observation import with_edits
from forkenv.contract.result import Result
from forkenv.contract.task import Task
from forkenv.contract.user import Exchange
from forkenv.contract.values import Covered, Observation, Settling, Volatile

RUN_HEADER = "run.json"


def is_run_folder(path: Path) -> bool:
    return (path / RUN_HEADER).is_file()


@attrs.frozen
class Origin:
    """The run and step that an episode was restored from."""

    run_id: str
    run_dir: Path
    step: int


@attrs.frozen(kw_only=True)
class Beginning:
    """All that is known of an episode before its first step."""

    task: Task
    seed: int
    step: int
    """0, or the step that was restored."""
    instruction: str
    """What the agent is told."""
    true_instruction: str
    """The same, before interventions on the prompt."""
    condition: str | None
    origin: Origin | None
    proof: str | None
    """What the restore was held against; None after a reset."""
    run_format: int
    """The format of the run in which this world was first reset."""
    volatile: tuple[Volatile, ...] = ()
    """The driver's rules and the manifest's."""


@attrs.frozen
class Progress:
    """How far an episode has come. It is restored with the world."""

    step: int = 0
    elapsed_s: float = 0.0
    reward: float | None = None
    """The driver's rewards so far; None if it has given none."""
    terminated: bool = False
    conversation: tuple[Exchange, ...] = ()
    """What the agent has asked the simulated user, and been told."""


@attrs.frozen
class ResponseEdit:
    """What replaced the `nth` response from `url`, whose own body had the digest `was`."""

    url: str
    nth: int
    was: str
    body: bytes
    status: int
    content_type: str
    original_body: bytes | None = None
    """The response's own body. Runs of format 1 lack it."""


@attrs.frozen
class Edits:
    """The modalities that interventions changed. One that they removed maps to None."""

    shown: Observation = attrs.field(factory=dict)
    """For the agent."""
    view: Observation = attrs.field(factory=dict)
    """For an observer, on top of `shown`."""


@attrs.frozen(kw_only=True)
class Acting:
    """What the agent did at a step, and what came of it."""

    asked: list[dict[str, Any]]
    executed: list[dict[str, Any]]
    """What the world received, after interventions."""
    targets: list[Any]
    """The `ActionResult.target` of each executed action."""
    results: list[dict[str, Any]]
    reward: float
    reason: str | None
    """Why the episode ended here, if it did."""
    notes: Mapping[str, Any] | None


@attrs.frozen(kw_only=True)
class StepRecord:
    """All that is known of one step. Screens are `Frame`s. A sink must not change any of it."""

    progress: Progress
    acting: Acting | None
    """None for the reset or the restore with which an episode begins."""
    observation: Observation
    """What was true."""
    edits: Edits
    state: Any
    settling: Settling
    covered: Covered
    fired: list[str]
    interventions: Mapping[str, InterventionState]
    response_edits: tuple[ResponseEdit, ...]

    @property
    def number(self) -> int:
        return self.progress.step

    @property
    def shown(self) -> Observation:
        """What the agent was shown."""
        return with_edits(self.observation, self.edits.shown)


class Sink:
    """Hears of every episode of an environment and its forks, as the run's writer does.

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
