"""Checks of restoration, at every chosen step of the task."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from typing import cast

from forkenv.check.lab import Lab, Seen
from forkenv.check.report import Skip
from forkenv.engine.opening import new_env
from forkenv.engine.run import load_run
from forkenv.plumbing.codec import Codec
from forkenv.record.log import StepLog
from forkenv.restore.checkpoint import Checkpoint
from forkenv.restore.resume import point_at
from forkenv.world.live import LiveWorld


@contextlib.contextmanager
def _played_out(lab: Lab) -> Iterator[tuple[LiveWorld, list[Seen]]]:
    """A world at the end of the task, and what it saw and saved on the way."""
    lab.need_restoration()
    with lab.world() as world:
        native = lab.plan.restore == "native"
        yield world, lab.record(world, lab.points) if native else lab.reference


def _go_to(lab: Lab, world: LiveWorld, trace: list[Seen], step: int) -> None:
    if saved := trace[step].saved:
        world.load(saved, lab.seed)
    else:
        lab.reset(world)
        list(itertools.islice(lab.walk(world), step + 1))


def _at(lab: Lab) -> str:
    steps = "step" if len(lab.points) == 1 else "steps"
    return f"at {steps} {', '.join(map(str, lab.points))}"


def _expect_unchanged(trace: list[Seen], by: str) -> None:
    for step, seen in enumerate(trace):
        before, now = seen.files or {}, seen.files_now() or {}
        if changed := sorted(name for name in before | now if before.get(name) != now.get(name)):
            raise AssertionError(
                f"expected the checkpoint of step {step} to stay as written; saw {by} change"
                f" {', '.join(changed)}"
            )


def checkpoint_pure(lab: Lab) -> str:
    lab.need_checkpoints()
    lab.need_determinism()
    with lab.world() as world:
        for step, _, _ in lab.walk(world):
            if step in lab.points:
                world.host.save(step)
            lab.match(
                world, lab.reference[step].snapshot, f"with checkpoints taken, at step {step}"
            )
    return "taking checkpoints does not change the episode"


def checkpoint_unchanged(lab: Lab) -> str:
    lab.need_checkpoints()
    with _played_out(lab) as (_, trace):
        pass
    _expect_unchanged(trace, "later steps or close")
    return _at(lab)


def restore_matches(lab: Lab) -> str:
    with _played_out(lab) as (world, trace):
        for step in lab.points:
            _go_to(lab, world, trace, step)
            lab.match(world, trace[step].snapshot, f"after restoring step {step}")
    return _at(lab)


def restore_future(lab: Lab) -> str:
    lab.need_restoration()
    lab.need_actions()
    with _played_out(lab) as (world, trace):
        for step in lab.points:
            _go_to(lab, world, trace, step)
            lab.follow(world, trace, step, f"playing on from a restored step {step}")
    return _at(lab)


def checkpoint_reusable(lab: Lab) -> str:
    lab.need_checkpoints()
    step = lab.points[(len(lab.points) - 1) // 2]
    with _played_out(lab) as (world, trace), lab.world(reset=False) as other:
        _go_to(lab, world, trace, step)
        list(lab.walk(world, step))
        _expect_unchanged(trace, "restoring it and playing on")
        _go_to(lab, world, trace, step)
        lab.match(world, trace[step].snapshot, f"after restoring step {step} a second time")
        other.reset(lab.seed + 1)
        _go_to(lab, other, trace, step)
        when = f"after restoring step {step} into an instance with another seed"
        lab.match(other, trace[step].snapshot, when)
        lab.follow(other, trace, step, when)
        lab.follow(world, trace, step, f"playing on from step {step}, restored a second time")
    return f"step {step} was restored twice, and into a second instance"


def restore_new_process(lab: Lab) -> str:
    """Runs in a process of its own, on the run that `task_solved` recorded."""
    lab.need_restoration()
    if not lab.run_dir.exists():
        raise Skip("no run was recorded")
    run = load_run(lab.run_dir)
    lab.length = run.steps.last
    lab.choose_points()
    codec = Codec(lab.document.secrets())
    log = StepLog(run.path, run.header, codec)
    trace = [Seen(line.snapshot()) for line in log.between(0, lab.length)]
    lab.points = [step for step in lab.points if not run.why_not_resumable(run.steps[step])]
    if not lab.points:
        raise Skip("the recorded run has no checkpoint at the chosen steps")
    for step in lab.points:
        with new_env(lab.plan, True, None, False) as env:
            point = point_at(run.path, run.header, step, codec)
            env.restore(Checkpoint(lab.plan, point), verify=False)
            world, when = cast("LiveWorld", env.world), f"restoring step {step} in a new process"
            lab.match(world, trace[step].snapshot, f"after {when}")
            lab.follow(world, trace, step, f"playing on after {when}")
    return _at(lab)
