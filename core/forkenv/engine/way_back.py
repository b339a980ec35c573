"""Keeping what it takes to return to a step: checkpoints, or the trail of steps to replay."""

from __future__ import annotations

import functools
import logging
import math

import attrs

from forkenv.contract.sink import StepRecord
from forkenv.engine.responses import ResponseEditor
from forkenv.engine.world import LiveWorld
from forkenv.plumbing.errors import RecordError
from forkenv.proof.snapshot import Base, Played, RestorePoint, Snapshot
from forkenv.record.writer import RunWriter

# Unless told otherwise, a run spends about this much on checkpoints for each step.
_CHECKPOINT_BYTES_A_STEP = 128 << 10
_MOST_STEPS_TO_REPLAY = 50
_log = logging.getLogger(__name__)


@attrs.define
class CheckpointPolicy:
    """When a run takes checkpoints: `every` so many steps, or the larger they are the rarer."""

    every: int | None
    _next_step: int = attrs.field(default=0, init=False)

    def is_due(self, step: int) -> bool:
        return step >= self._next_step

    def note_taken(self, step: int, size: int) -> None:
        by_size = min(math.ceil(size / _CHECKPOINT_BYTES_A_STEP), _MOST_STEPS_TO_REPLAY)
        interval = self.every or by_size or 1
        self._next_step = (step // interval + 1) * interval


class WayBack:
    """One episode's. It hands the checkpoints that are due to the run's writer, if there is one."""

    def __init__(
        self,
        world: LiveWorld,
        responses: ResponseEditor,
        writer: RunWriter | None,
        point: RestorePoint | None,
    ) -> None:
        self._world = world
        self._responses = responses
        self._writer = writer
        self._mode = world.plan.restore
        self._policy = CheckpointPolicy(world.plan.checkpoint_every)
        self._first_step = point.progress.step if point else 0
        # Without the witnesses, which read a parent's folder that this episode must outlive.
        earlier = point.base.trail if point else ()
        self._trail = [attrs.evolve(played, witness=None) for played in earlier]

    @property
    def needs_every_step(self) -> bool:
        return self._mode == "replay"

    def will_save(self, step: int) -> bool:
        return self._mode == "native" and self._writer is not None and self._policy.is_due(step)

    def note(self, record: StepRecord) -> None:
        """Take in a step, while the world is still as its record shows it."""
        step = record.number
        if self._mode == "replay":
            self._trail.append(self._played(record))
            if step == 0:
                self.keep(step, self.here(step))
        elif self.will_save(step):
            self.keep(step, self.here(step, just_reset=step == 0))

    def keep(self, step: int, base: Base) -> None:
        if self._writer:
            self._policy.note_taken(step, self._writer.keep(step, base))

    def here(self, step: int, just_reset: bool = False) -> Base:
        """The way back to the world as it is now."""
        if self._mode == "native":
            return Base(self._world.save(step, just_reset), (), self._responses.seen())
        return Base(None, tuple(self._trail), {})

    def _played(self, record: StepRecord) -> Played:
        witness = None
        if self._writer:
            # The states stay in the log, so that memory does not grow with them.
            witness = functools.partial(_state_in, self._writer, self._first_step, record.number)
        acting = record.acting
        if acting is None:
            return Played(record.number, (), record.response_edits, witness=witness)
        has_targets = any(target is not None for target in acting.targets)
        return Played(
            step=record.number,
            actions=tuple(acting.executed),
            edits=record.response_edits,
            targets=tuple(acting.targets) if has_targets else (),
            patient=acting.reason is not None,
            witness=witness,
        )


def _state_in(writer: RunWriter, first_step: int, step: int) -> Snapshot | None:
    try:
        return writer.recorded_state(first_step, step)
    except RecordError as error:  # A checkpoint outlives its run's folder.
        _log.debug("step %d cannot be compared on the way: %s", step, error)
        return None
