"""What is known of an episode (`Beginning`), and of each of its steps (`StepRecord`).

The run's writer, sinks and restores all use these two. The other classes here are their parts.
"""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.intervention import InterventionState
from forkenv.contract.observation import with_edits
from forkenv.contract.task import Task
from forkenv.contract.user import Exchange
from forkenv.contract.values import Covered, Observation, Settling, Volatile

RUN_HEADER = "run.json"
QUIET = Settling.quiet()
UNSETTLED = Settling("unsettled")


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
    actor_instructions: Mapping[str, str] = attrs.field(factory=dict)
    """What each actor is told, in place of `instruction`."""


@attrs.frozen
class Message:
    """What one actor sent at a step: to another or, if `to` is None, to all the others."""

    step: int
    sender: str
    to: str | None
    text: str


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
    messages: tuple[Message, ...] = ()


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
    """The response's own body, if the run has it."""
    charset: str = "utf-8"
    """The encoding in which the page read both bodies."""


@attrs.frozen
class Edits:
    """The modalities that interventions changed. One that they removed maps to None."""

    shown: Observation = attrs.field(factory=dict)
    """For the agent."""
    view: Observation = attrs.field(factory=dict)
    """For an observer, on top of `shown`."""


@attrs.frozen
class Snapshot:
    """The world as it truly was: what a proof compares. Screens are `Frame`s."""

    observation: Observation
    state: Any
    settling: Settling = QUIET
    covered: Covered = Covered()

    @property
    def is_at_rest(self) -> bool:
        """Whether its observation is evidence."""
        return self.settling.how in ("quiet", "assumed")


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
    actor: str | None = None


@attrs.frozen(kw_only=True)
class StepRecord:
    """All that is known of one step. Screens are `Frame`s. A sink must not change any of it."""

    progress: Progress
    acting: Acting | None
    """None for the reset or the restore with which an episode begins."""
    snapshot: Snapshot
    edits: Edits
    fired: list[str]
    interventions: Mapping[str, InterventionState]
    response_edits: tuple[ResponseEdit, ...]
    hosts: Mapping[str, bool] = attrs.field(factory=dict)
    """Each host that a sandbox asked for since the step before, and whether it was allowed."""

    @property
    def number(self) -> int:
        return self.progress.step

    @property
    def observation(self) -> Observation:
        """What was true."""
        return self.snapshot.observation

    @property
    def state(self) -> Any:
        return self.snapshot.state

    @property
    def settling(self) -> Settling:
        return self.snapshot.settling

    @property
    def covered(self) -> Covered:
        return self.snapshot.covered

    @property
    def shown(self) -> Observation:
        """What the agent was shown."""
        return with_edits(self.observation, self.edits.shown)
