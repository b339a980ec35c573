"""Bring a world back to a point, and prove that it got there."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal

import attrs

from forkenv.contract.frame import Frame
from forkenv.engine.world import LiveWorld
from forkenv.plumbing.errors import RestoreDiverged
from forkenv.proof.comparison import Comparison
from forkenv.proof.snapshot import RestorePoint, Snapshot

_LOOK_AGAIN_S = 0.02


@attrs.frozen
class Proof:
    """What a restore was held against. It exists only if nothing compared was different."""

    step: int
    compared: tuple[str, ...]
    ignored: tuple[str, ...]
    checkpoint_step: int | None
    """The checkpoint that was restored; None after a seeded reset."""
    replayed: int
    """How many steps were played again from there."""

    @property
    def level(self) -> Literal["verified", "screen_only", "unverified"]:
        if "state" in self.compared:
            return "verified"
        return "screen_only" if self.compared else "unverified"

    def __str__(self) -> str:
        at = self.checkpoint_step
        start = "a seeded reset" if at is None else f"the checkpoint of step {at}"
        replay = f" and {self.replayed} replayed step{'s' * (self.replayed > 1)}"
        ignored = f"; ignored {'; '.join(self.ignored)}"
        return (
            f"{self.level}: step {self.step} from {start}{replay if self.replayed else ''};"
            f" compared {', '.join(self.compared) or 'nothing'}{ignored if self.ignored else ''}"
        )


def rebuild(
    world: LiveWorld, point: RestorePoint, verify: bool, keep: Callable[[int, Frame], Path | None]
) -> tuple[Snapshot, Proof]:
    """Restore and replay. A difference raises `RestoreDiverged`; `keep` stores its picture."""
    step = point.progress.step
    if point.saved:
        world.load(point.saved, point.seed)
    else:
        world.reset(point.seed)
    first: tuple[int, Comparison] | None = None
    settled = point.snapshot.settled
    for played in point.trail:
        world.play(played.actions)
        settled = world.settle()
        if verify and played.witness and played.step < step:
            passing = Comparison.of(played.witness(), world.snapshot(settled), world.volatile())
            # A difference that goes away again, as a caret's does, was not the cause.
            first = (first or (played.step, passing)) if passing.fields else None
    if verify:
        found, comparison = await_match(world, point.snapshot, settled)
    else:
        found, comparison = world.snapshot(world.settle(wait=False)), Comparison()
    if comparison.fields:
        raise _diverged(point, first or (step, comparison), comparison, keep)
    base = point.saved.step if point.saved else None
    compared, ignored = tuple(comparison.compared), tuple(comparison.ignored)
    return found, Proof(step, compared, ignored, base, step - (base or 0))


def await_match(world: LiveWorld, saved: Snapshot, settled: bool) -> tuple[Snapshot, Comparison]:
    """Observe until the world matches `saved` or the settle time-out ends, since carets blink."""
    deadline = time.monotonic() + world.plan.manifest.environment.settle_timeout_s
    while True:
        found = world.snapshot(settled)
        comparison = Comparison.of(saved, found, world.volatile())
        may_change = world.hooks.has("settle") or list(comparison.fields) == ["screen"]
        if not (comparison.fields and may_change and time.monotonic() < deadline):
            return found, comparison
        time.sleep(_LOOK_AGAIN_S)


def _diverged(
    point: RestorePoint,
    first: tuple[int, Comparison],
    last: Comparison,
    keep: Callable[[int, Frame], Path | None],
) -> RestoreDiverged:
    (step, comparison), target = first, point.progress.step
    lines = [f"the restored world diverged at step {step}: {comparison}"]
    if step != target:
        lines.append(f"At step {target}, the one asked for: {last}")
    screen = comparison.screen or last.screen
    image = screen.picture() if screen else None
    path = keep(step, Frame.of(image)) if image else None
    if path:
        lines.append(f"Difference image: {path}")
    if not point.snapshot.settled:
        lines.append(f"Step {target} was recorded unsettled, so its state may have been in flux.")
    lines.append("If this may differ between equal worlds, declare it in environment.volatile.")
    region = screen.region if screen else None
    return RestoreDiverged("\n".join(lines), step, list(comparison.fields), region, image, path)
