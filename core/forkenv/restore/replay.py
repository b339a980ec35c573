"""Bring a world back to a point, and prove that it got there."""

from __future__ import annotations

import itertools
import time

from forkenv.contract.records import Snapshot
from forkenv.contract.values import Settling
from forkenv.plumbing.errors import RestoreDiverged
from forkenv.proof.comparison import Comparison
from forkenv.proof.proof import Divergence, KeepPicture, Proof, diverged, only_pixels_differ
from forkenv.restore import at_rest
from forkenv.restore.point import ReplayStep, RestorePoint, Source
from forkenv.world.live import LiveWorld

_LOOK_AGAIN_S = 0.02


def restore_world(
    world: LiveWorld,
    point: RestorePoint,
    verify: bool = True,
    allow_changed_pixels: bool = False,
    keep: KeepPicture = lambda step, picture: None,
) -> tuple[Snapshot, Proof]:
    """Restore and replay. A difference raises `RestoreDiverged`; `keep` stores its picture."""
    source, record = point.source, point.record
    if source.saved:
        world.load(source.saved, point.beginning.seed)
    else:
        world.reset(point.beginning.seed)
        world.instruct(point.beginning.instruction)
    first: Divergence | None = None
    settling = record.settling
    for one in source.replay:
        settling = _play_again(world, one)
        if verify and one.step < record.number:
            first = _first_divergence(world, source, one.step, settling, first)
    is_the_saved_step = bool(source.saved and not source.replay)
    folder = source.saved.folder if source.saved and is_the_saved_step else None
    with world.host.looking():
        if verify:
            later = at_rest.read(folder.path) if folder and world.plan.placement else None
            found, comparison = await_match(world, record.snapshot, settling, later=later)
        else:
            found, comparison = world.snapshot(world.without_waiting), Comparison()
    # An action that was played again may rightly have ended one.
    if verify and is_the_saved_step:
        _check_processes(world, record.number)
    if comparison.differs and not (allow_changed_pixels and only_pixels_differ(comparison)):
        raise diverged(record, first or Divergence(record.number, comparison), comparison, keep)
    checkpoint_step = source.saved.step if source.saved else None
    return found, Proof(
        step=record.number,
        compared=tuple(name for name in comparison.compared if name not in comparison.screens),
        ignored=tuple(comparison.ignored),
        checkpoint_step=checkpoint_step,
        replayed=record.number - (checkpoint_step or 0),
        unreadable=tuple(comparison.unreadable),
        not_covered=world.plan.not_covered if comparison.compared else (),
        changed_pixels=comparison.screen.regions if comparison.screen else (),
    )


def await_match(
    world: LiveWorld,
    saved: Snapshot,
    settling: Settling,
    look_s: float | None = None,
    later: Snapshot | None = None,
) -> tuple[Snapshot, Comparison]:
    """Observe until the world matches `saved`, since carets blink: for `look_s` at most, which is
    by default the settle time-out. `later` is what the saved world came to by itself.
    """
    deadline = None
    while True:
        found = world.snapshot(settling)
        comparison = Comparison.of(saved, found, world.volatile())
        if comparison.differs and later:
            at_last = Comparison.of(later, found, world.volatile())
            comparison = comparison if at_last.differs else at_last
        may_change = world.has("settle") or not comparison.values
        if not (comparison.differs and may_change):
            return found, comparison
        if deadline is None:
            settling = world.wait_for_rest(patient=True)
            deadline = time.monotonic() + (look_s or world.plan.settle_timeout_s)
        elif time.monotonic() > deadline:
            return found, comparison
        else:
            time.sleep(_LOOK_AGAIN_S)


def _check_processes(world: LiveWorld, step: int) -> None:
    if crashed := world.host.crashed_since_restore():
        message = f"the restored world diverged at step {step}: {', '.join(crashed)} crashed in it"
        raise RestoreDiverged(message, step, ["processes"])


def _play_again(world: LiveWorld, one: ReplayStep) -> Settling:
    """On the elements that the step reached then."""
    actions = world.plan.actions.parse(one.actions)
    world.begin_step(one.step)
    try:
        for action, target in itertools.zip_longest(actions, one.targets):
            world.perform(action, target=target)
        return world.wait_for_rest(one.patient)
    except RestoreDiverged as error:  # The driver does not know which step this is.
        message = f"the restored world diverged at step {one.step}: {error}"
        raise RestoreDiverged(message, one.step, error.fields or ["target"]) from None


def _first_divergence(
    world: LiveWorld, source: Source, step: int, settling: Settling, so_far: Divergence | None
) -> Divergence | None:
    """The step since which the replay has differed from the record without a break."""
    recorded = source.recorded(step)
    if recorded is None or not recorded.is_at_rest:
        return so_far
    comparison = Comparison.of(recorded, world.snapshot(settling), world.volatile())
    if not comparison.differs:
        return None  # A difference that goes away again, as a caret's does, was not the cause.
    return so_far or Divergence(step, comparison)
