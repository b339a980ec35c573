"""What it takes to return to a step."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs

from forkenv.contract.records import Acting, Beginning, ResponseEdit, Snapshot, StepRecord
from forkenv.machines.host import SavedWorld
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.process import Scratch
from forkenv.record import upgrade
from forkenv.record.writer import RunWriter


@attrs.frozen
class ReplayStep:
    """As much of a step's record as it takes to play it again."""

    step: int
    actions: tuple[Mapping[str, Any], ...] = ()
    edits: tuple[ResponseEdit, ...] = ()
    targets: tuple[Any, ...] = ()
    """For each action, the element that it reached. Empty if the driver named none."""
    patient: bool = False
    """Whether it waited longer for the world to rest, as the last step of an episode does."""

    @classmethod
    def of(
        cls, step: int, acting: Acting | None, edits: tuple[ResponseEdit, ...], patient: bool
    ) -> Self:
        if acting is None:
            return cls(step, edits=edits)
        targets = acting.targets if any(one is not None for one in acting.targets) else ()
        return cls(step, tuple(acting.executed), edits, tuple(targets), patient)


@attrs.frozen
class Source:
    """Where a restore comes from: `saved`, or else a seeded reset, and then `replay`."""

    saved: SavedWorld | None
    replay: tuple[ReplayStep, ...]
    responses_seen: Mapping[str, int]
    """How often each URL had answered when `saved` was taken."""
    recorded: Callable[[int], Snapshot | None] = lambda step: None
    """Reads what is known of a replayed step, which helps to name the first one that diverges."""

    def store(self, step: int, writer: RunWriter) -> int:
        """Write it as the run's checkpoint of `step`, and return its size."""
        saved = self.saved
        plain = {
            "saved": {"step": saved.step, "value": PLAIN.decode(saved.value)} if saved else None,
            "trail": [_stored(one) for one in self.replay],
            "responses_seen": self.responses_seen,
        }
        if saved is None:
            return writer.keep(step, plain, None, None, replays=True)
        return writer.keep(step, plain, saved.folder, saved.writing, replays=saved.step != step)

    @classmethod
    def from_stored(cls, plain: Mapping[str, Any], folder: Scratch | None) -> Self:
        stored = plain["saved"]
        saved = stored and SavedWorld(stored["step"], PLAIN.encode(stored["value"]), folder)
        replay = (_replay_step(**upgrade.replay_step(one)) for one in plain["trail"])
        return cls(saved, tuple(replay), plain["responses_seen"])


@attrs.frozen
class RestorePoint:
    """A step to return to: the episode that begins there, what it must match, and the way."""

    beginning: Beginning
    record: StepRecord
    source: Source
    has_edits: bool = True
    """False if a picture that an intervention made was not recorded."""


def _stored(one: ReplayStep) -> dict[str, Any]:
    return {
        "step": one.step,
        "actions": list(one.actions),
        "edits": [attrs.asdict(edit) for edit in one.edits],
        "targets": list(one.targets),
        "patient": one.patient,
    }


def _replay_step(step: int, actions: Any, edits: Any, targets: Any, patient: bool) -> ReplayStep:
    made = tuple(ResponseEdit(**edit) for edit in edits)
    return ReplayStep(step, tuple(actions), made, tuple(targets), patient)
