"""A saved run. Opening one needs no driver, executes nothing and reads only its folder."""

from __future__ import annotations

import functools
import json
import math
import numbers
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.result import Result
from forkenv.contract.values import Observation
from forkenv.engine.env import Env, new_env
from forkenv.engine.resume import plan_of, point_at
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import InputError, NotResumable, RecordError, expect_argument, suggest
from forkenv.plumbing.structuring import structure
from forkenv.proof.snapshot import RestorePoint
from forkenv.record.checkpoints import check_checkpoint
from forkenv.record.header import Parent, read_header
from forkenv.record.layout import RESULT, is_run_folder, read_part
from forkenv.record.pictures import PictureReader
from forkenv.record.steps import Step, Steps

_AS_RECORDED: Any = object()


def load_run(run_dir: str | os.PathLike[str] | None) -> Run:
    """Open a run folder."""
    if run_dir is None:
        raise InputError("there is no run to load: the environment was made with record=False")
    return Run(Path(run_dir).expanduser().absolute())


@attrs.frozen
class Turn:
    """One step as the agent knew it. It holds nothing that was hidden from the agent."""

    _step: Step

    @property
    def step(self) -> int:
        return self._step.number

    @property
    def actions(self) -> list[dict[str, Any]]:
        return self._step.asked

    @property
    def results(self) -> list[dict[str, Any]]:
        return self._step.results

    @property
    def observation(self) -> Observation:
        """What the agent was shown after its actions."""
        return self._step.shown

    @property
    def notes(self) -> dict[str, Any]:
        return self._step.notes


@attrs.define
class Pause:
    """What an observer sees at a step: a copy, to edit freely. It holds no true state."""

    step: int
    instruction: str
    observation: Observation
    actions: list[list[dict[str, Any]]]
    """The batches that the agent has sent in this run so far."""
    run_id: str


class Run:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.header = header = read_header(path)
        self.id, self.seed, self.condition = header.id, header.seed, header.condition
        self.task_id, self.driver = header.task, header.driver
        self.parent: Parent | None = header.parent
        self.instruction: str = PLAIN.decode(header.instruction)
        self.steps = Steps(path, header.parent.step if header.parent else 0)

    def __repr__(self) -> str:
        return f"<Run {self.task_id} at {self.path}>"

    @property
    def manifest(self) -> dict[str, Any]:
        """The merged manifest, with secrets as references."""
        return dict(PLAIN.decode(self.header.manifest))

    @functools.cached_property
    def result(self) -> Result | None:
        """None if the run is still going, or was killed."""
        if not (self.path / RESULT).exists():
            return None
        try:
            return structure(PLAIN.decode(json.loads(read_part(self.path, RESULT))), Result)
        except ValueError as error:
            raise RecordError(f"{self.path / RESULT} is damaged: {error}") from None

    @property
    def inspect_only(self) -> str | None:
        """Why no step of this run can be resumed, or None."""
        return self.header.inspect_only

    def why_not_resumable(self, step: Step) -> str | None:
        if self.inspect_only:
            return f"this run can be inspected but not resumed: {self.inspect_only}"
        nearest, reach = step._line["checkpoint"], self.header.side_effects
        replays = nearest["replays"] or nearest["step"] != step.number
        if replays and reach and self.header.restore != "replay":
            return (
                f"step {step.number} has no checkpoint, and replay would repeat side effects:"
                f" {reach}. Resume step {nearest['step']}, or record with checkpoint_every = 1 or"
                ' restore = "replay".'
            )
        return None

    def pause(
        self, step: int | None = None, *, fraction: float | None = None, before: str | None = None
    ) -> Pause:
        """Stop at a step, at a fraction of the run, or before the first action of a type."""
        if [step, fraction, before].count(None) != 2:
            raise InputError("give exactly one of step, fraction and before")
        if fraction is not None:
            if not 0 <= fraction <= 1:
                raise InputError(f"fraction must be from 0 to 1, not {fraction}")
            step = self.steps.first + math.floor(round(fraction * (len(self.steps) - 1), 9))
        paused = self.step(step if before is None else self._first(before) - 1)
        view = paused.view
        if "screen" in view:  # Without its path, through which the record could be edited.
            screen = view["screen"]
            view["screen"] = {key: screen[key] for key in screen if key != "path"}
        so_far = self.steps.between(self.steps.first + 1, paused.number)
        return Pause(paused.number, self.instruction, view, [one.asked for one in so_far], self.id)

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
    ) -> tuple[Env, Observation]:
        """Restore a step, by default the last, in a new run. This runs the recorded manifest.

        `condition`, `fast_io` and `record` default to this run's. `manifest_dir` is where the
        manifest's folder now is, if it moved.
        """
        env, point = self._prepare(
            step, out, condition, overrides, fast_io, record, manifest_dir, allow_changed_inputs
        )
        return env, env._enter(point, verify, write_now=True)

    def history(self, step: int | None = None) -> list[Turn]:
        """The agents' turns from the reset to `step`. For a restored run this opens its parents."""
        own = list(map(Turn, self.steps.between(self.steps.first, self.step(step).number)))
        if self.parent is None:
            return own
        folder = Path(os.path.normpath(self.path / self.parent.path))
        if not is_run_folder(folder) or (parent := Run(folder)).id != self.parent.id:
            raise RecordError(
                f"the history before step {self.parent.step} was in {folder}, now gone"
            )
        return parent.history(self.parent.step) + own[1:]

    def problems(self) -> list[str]:
        """Check every step, picture and checkpoint, and name each that is missing or damaged."""
        return list(dict.fromkeys(self._problems()))

    def _prepare(
        self,
        step: int | Pause | None,
        out: str | os.PathLike[str] | None,
        condition: str | None,
        overrides: Mapping[str, Any] | None,
        fast_io: bool | None,
        record: bool | None,
        manifest_dir: str | os.PathLike[str] | None,
        allow_changed_inputs: bool,
    ) -> tuple[Env, RestorePoint]:
        """All of a resume that can be refused without starting or writing anything."""
        if isinstance(step, Pause) and step.run_id != self.id:
            raise InputError(f"this pause is of another run, {step.run_id}")
        chosen = self.step(step.step if isinstance(step, Pause) else step)
        if reason := self.why_not_resumable(chosen):
            raise NotResumable(f"{self.path}: {reason}")
        condition = self.condition if condition is _AS_RECORDED else condition
        plan = plan_of(self.header, condition, overrides, manifest_dir, allow_changed_inputs)
        point = point_at(self.path, self.header, chosen.number, plan)
        fast_io = self.header.fast_io if fast_io is None else fast_io
        env = new_env(
            plan, fast_io, out, self.header.pictures or None if record is None else record
        )
        return env, point

    def _problems(self) -> Iterator[str]:
        pictures = PictureReader(self.path)
        parts: dict[str, Callable[[], object]] = {}
        try:
            for step in self.steps:
                parts |= {
                    name: functools.partial(pictures.path, name) for name in step._picture_names()
                }
                if saved := step._line["checkpoint"]:
                    where = self.path, saved["step"], saved["sha256"]
                    parts[saved["sha256"]] = functools.partial(check_checkpoint, *where)
        except RecordError as error:
            yield str(error)
        for check in parts.values():
            try:
                check()
            except RecordError as error:
                yield str(error)

    def step(self, number: int | None = None) -> Step:
        """`steps[number]`, by default the last, with an `InputError` if there is none."""
        expect_argument(number, numbers.Integral | None, "a step is named by its number")
        try:
            return self.steps[-1 if number is None else number]
        except IndexError as error:
            raise InputError(f"{self.path}: {error}") from None

    def _first(self, action_type: str) -> int:
        seen = set()
        for step in self.steps:
            seen |= {action["type"] for action in step.asked}
            if action_type in seen:
                return step.number
        raise InputError(f'this run has no "{action_type}" action. {suggest(action_type, seen)}')
