"""A saved run that can be resumed."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv.contract.sink import Sink
from forkenv.contract.values import Observation
from forkenv.engine.env import Env
from forkenv.engine.opening import new_env
from forkenv.plumbing.codec import Codec
from forkenv.plumbing.errors import InputError, NotResumable
from forkenv.record.reader import Pause, SavedRun
from forkenv.restore.checkpoint import Checkpoint
from forkenv.restore.resume import plan_of, point_at

_AS_RECORDED: Any = object()


def load_run(run_dir: str | os.PathLike[str] | None) -> Run:
    """Open a run folder."""
    if run_dir is None:
        raise InputError("there is no run to load: the environment was made with record=False")
    return Run(Path(run_dir).expanduser().absolute())


class Run(SavedRun):
    """A run folder. Opening one needs no driver and executes nothing; resuming one does."""

    def resume(
        self,
        step: int | Pause | None = None,
        *,
        out: str | os.PathLike[str] | None = None,
        condition: str | None = _AS_RECORDED,
        overrides: Mapping[str, Any] | None = None,
        fast_io: bool | None = None,
        record: bool | None = None,
        verify: bool = True,
        manifest_dir: str | os.PathLike[str] | None = None,
        allow_changed_inputs: bool = False,
        allow_changed_pixels: bool = False,
        sinks: Sequence[Sink] = (),
    ) -> tuple[Env, Observation]:
        """Restore a step, by default the last, in a new run. This runs the recorded manifest.

        `condition`, `fast_io` and `record` default to this run's. `manifest_dir` is where the
        manifest's folder now is, if it moved.
        """
        env, checkpoint = self.prepare(
            step,
            out=out,
            condition=condition,
            overrides=overrides,
            fast_io=fast_io,
            record=record,
            manifest_dir=manifest_dir,
            allow_changed_inputs=allow_changed_inputs,
            sinks=sinks,
        )
        with checkpoint:
            return env, env.restore(
                checkpoint, verify=verify, allow_changed_pixels=allow_changed_pixels, write_now=True
            )

    def prepare(
        self,
        step: int | Pause | None = None,
        *,
        out: str | os.PathLike[str] | None = None,
        condition: str | None = _AS_RECORDED,
        overrides: Mapping[str, Any] | None = None,
        fast_io: bool | None = None,
        record: bool | None = None,
        manifest_dir: str | os.PathLike[str] | None = None,
        allow_changed_inputs: bool = False,
        sinks: Sequence[Sink] = (),
    ) -> tuple[Env, Checkpoint]:
        """The first half of `resume`: an environment, and a checkpoint to restore in it.

        It refuses all that can be refused without starting or writing anything.
        """
        if isinstance(step, Pause):
            if step.run_id != self.id:
                raise InputError(f"this pause is of another run, {step.run_id}")
            step = step.step
        chosen = self.step(step)
        if reason := self.why_not_resumable(chosen):
            raise NotResumable(f"{self.path}: {reason}")
        if condition is _AS_RECORDED:
            condition = self.condition
        if fast_io is None:
            fast_io = self.header.fast_io
        if record is None and self.header.pictures:
            record = True
        plan = plan_of(
            self.path, self.header, condition, overrides, manifest_dir, allow_changed_inputs
        )
        point = point_at(self.path, self.header, chosen.number, Codec(plan.document.secrets()))
        return new_env(plan, fast_io, out, record, sinks), Checkpoint(plan, point)
