"""Bring a world back to a point, and prove that it got there."""

from __future__ import annotations

import enum
import time

from forkenv.contract.values import Settling
from forkenv.engine.world import LiveWorld
from forkenv.plumbing.errors import RestoreDiverged
from forkenv.proof.comparison import Comparison
from forkenv.proof.proof import Divergence, KeepPicture, Proof, diverged, only_pixels_differ
from forkenv.proof.snapshot import Played, RestorePoint, Snapshot

_LOOK_AGAIN_S = 0.02


class Demand(enum.Enum):
    """What a restored world must match."""

    NOTHING = enum.auto()
    ALL_BUT_PIXELS = enum.auto()
    ALL = enum.auto()

    @classmethod
    def of(cls, verify: bool, allow_changed_pixels: bool) -> Demand:
        if not verify:
            return cls.NOTHING
        return cls.ALL_BUT_PIXELS if allow_changed_pixels else cls.ALL


def rebuild(
    world: LiveWorld, point: RestorePoint, demand: Demand, keep: KeepPicture
) -> tuple[Snapshot, Proof]:
    """Restore and replay. A difference raises `RestoreDiverged`; `keep` stores its picture."""
    step = point.progress.step
    if point.saved:
        world.load(point.saved, point.seed)
    else:
        world.reset(point.seed)
    first: Divergence | None = None
    settling = point.snapshot.settling
    for played in point.base.trail:
        settling = _replay(world, played)
        if demand is not Demand.NOTHING and played.step < step:
            first = _first_divergence(world, played, settling, first)
    if demand is Demand.NOTHING:
        found, comparison = world.snapshot(world.without_waiting), Comparison()
    else:
        found, comparison = await_match(world, point.snapshot, settling)
    is_allowed = demand is Demand.ALL_BUT_PIXELS and only_pixels_differ(comparison)
    if comparison.differs and not is_allowed:
        raise diverged(point, first or Divergence(step, comparison), comparison, keep)
    checkpoint_step = point.saved.step if point.saved else None
    return found, Proof(
        step=step,
        compared=tuple(name for name in comparison.compared if name not in comparison.screens),
        ignored=tuple(comparison.ignored),
        checkpoint_step=checkpoint_step,
        replayed=step - (checkpoint_step or 0),
        unreadable=tuple(comparison.unreadable),
        not_covered=world.plan.not_covered if comparison.compared else (),
        changed_pixels=comparison.screen.regions if comparison.screen else (),
    )


def await_match(
    world: LiveWorld, saved: Snapshot, settling: Settling, look_s: float | None = None
) -> tuple[Snapshot, Comparison]:
    """Observe until the world matches `saved`, since carets blink: for `look_s` at most, which is
    by default the settle time-out.
    """
    deadline = None
    while True:
        found = world.snapshot(settling)
        comparison = Comparison.of(saved, found, world.volatile())
        may_change = world.hooks.has("settle") or not comparison.values
        if not (comparison.differs and may_change):
            return found, comparison
        if deadline is None:
            settling = world.wait_for_rest(patient=True)
            deadline = time.monotonic() + (look_s or world.plan.settle_timeout_s)
        elif time.monotonic() > deadline:
            return found, comparison
        else:
            time.sleep(_LOOK_AGAIN_S)


def _replay(world: LiveWorld, played: Played) -> Settling:
    try:
        return world.replay(played)
    except RestoreDiverged as error:  # The driver does not know which step this is.
        message = f"the restored world diverged at step {played.step}: {error}"
        raise RestoreDiverged(message, played.step, error.fields or ["target"]) from None


def _first_divergence(
    world: LiveWorld, played: Played, settling: Settling, so_far: Divergence | None
) -> Divergence | None:
    """The step since which the replay has differed from the record without a break."""
    recorded = played.witness() if played.witness else None
    if recorded is None or not recorded.is_at_rest:
        return so_far
    comparison = Comparison.of(recorded, world.snapshot(settling), world.volatile())
    if not comparison.differs:
        return None  # A difference that goes away again, as a caret's does, was not the cause.
    return so_far or Divergence(played.step, comparison)
