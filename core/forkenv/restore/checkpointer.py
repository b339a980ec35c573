"""Keeping what it takes to return to each step of an episode: checkpoints, or steps to replay."""

from __future__ import annotations

import functools
import logging
import math
from collections.abc import Callable, Mapping

import attrs

from forkenv.contract.records import Snapshot, StepRecord
from forkenv.plumbing.errors import RecordError
from forkenv.record.writer import RunWriter
from forkenv.restore import at_rest
from forkenv.restore.point import ReplayStep, Source
from forkenv.world.live import LiveWorld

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


class Checkpointer:
    """One episode's. It stores the checkpoints that are due in the run, if there is one."""

    def __init__(
        self,
        world: LiveWorld,
        writer: RunWriter | None,
        responses_seen: Callable[[], Mapping[str, int]],
        restored_from: Source | None,
    ) -> None:
        self._world = world
        self._writer = writer
        self._responses_seen = responses_seen
        self._mode = world.plan.restore
        self._policy = CheckpointPolicy(world.plan.checkpoint_every)
        self._watches_afterwards = bool(
            world.plan.placement and world.plan.profile.traits.rests_slowly
        )
        self._replay = list(restored_from.replay) if restored_from else []

    @property
    def needs_every_step(self) -> bool:
        return self._mode == "replay"

    def will_save(self, step: int) -> bool:
        return self._mode == "native" and self._writer is not None and self._policy.is_due(step)

    def needs_rest_before(self, step: int) -> bool:
        """A timer that is pending at a save fires in the restored world, and may spoil a proof."""
        return self.will_save(step) and not self._watches_afterwards

    def note(self, record: StepRecord) -> Source | None:
        """Take in a step, while the world is as its record shows. Returns any checkpoint taken."""
        step, acting = record.number, record.acting
        if self._mode == "replay":
            is_last = acting is not None and acting.reason is not None
            self._replay.append(ReplayStep.of(step, acting, record.response_edits, is_last))
        if not (self.will_save(step) or (self._mode == "replay" and step == 0)):
            return None
        source = self.source(step, just_reset=step == 0)
        has_not_rested = acting and not acting.reason and record.snapshot.is_at_rest
        if self._watches_afterwards and has_not_rested and source.saved:
            look = functools.partial(at_rest.watch, self._world, record.snapshot)
            source = attrs.evolve(source, saved=self._world.host.after_saving(source.saved, look))
        self.store(step, source)
        return source

    def store(self, step: int, source: Source) -> None:
        if self._writer:
            self._policy.note_taken(step, source.store(step, self._writer))

    def source(self, step: int, just_reset: bool = False) -> Source:
        """The way back to the world as it is now."""
        if self._mode == "native":
            return Source(self._world.host.save(step, just_reset), (), self._responses_seen())
        # The states stay in the log, so that memory does not grow with them.
        return Source(None, tuple(self._replay), {}, functools.partial(_state_in, self._writer))


def _state_in(writer: RunWriter | None, step: int) -> Snapshot | None:
    try:
        return writer.recorded_state(step) if writer else None
    except RecordError as error:  # A checkpoint outlives its run's folder.
        _log.debug("step %d cannot be compared on the way: %s", step, error)
        return None
