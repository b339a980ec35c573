"""A saved run. Opening one needs no driver, executes nothing and reads only its folder."""

from __future__ import annotations

import functools
import json
import math
import numbers
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.agent import Turn
from forkenv.contract.records import is_run_folder
from forkenv.contract.result import Result
from forkenv.contract.turns import actor_of, inbox
from forkenv.contract.values import SCREENS, Observation
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import InputError, RecordError, expect_argument, suggest
from forkenv.plumbing.structuring import structure
from forkenv.record import upgrade
from forkenv.record.checkpoint_files import CheckpointReader
from forkenv.record.header import Parent, read_header
from forkenv.record.layout import RESULT, read_part
from forkenv.record.log import StepLog
from forkenv.record.pictures import PictureReader
from forkenv.record.steps import Step, Steps


@attrs.define
class Pause:
    """What an observer sees at a step: a copy, to edit freely. It holds no true state."""

    step: int
    instruction: str
    observation: Observation
    actions: list[list[dict[str, Any]]]
    """The batches that the agent has sent in this run so far."""
    run_id: str


class SavedRun:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.header = header = read_header(path)
        self.id, self.seed, self.condition = header.id, header.seed, header.condition
        self.task_id, self.driver = header.task, header.driver
        self.parent: Parent | None = header.parent
        self.parameters: dict[str, Any] = PLAIN.decode(header.parameters)
        self.instruction: str = PLAIN.decode(header.instruction)
        self.true_instruction: str = PLAIN.decode(header.true_instruction)
        self.actor_instructions: dict[str, str] = PLAIN.decode(header.actor_instructions)
        # Looked at before the log, so that a run which ends meanwhile does not seem cut short.
        self._had_ended = (path / RESULT).exists()
        self._log = StepLog(path, header)
        self.steps = Steps(self._log)

    def __repr__(self) -> str:
        return f"<Run {self.task_id} at {self.path}>"

    @property
    def manifest(self) -> dict[str, Any]:
        """The merged manifest, with secrets as references."""
        return dict(PLAIN.decode(self.header.manifest))

    @property
    def result(self) -> Result | None:
        """None if the run is still going, or was killed."""
        return self._ending[0] if self._ending else None

    @property
    def inspect_only(self) -> str | None:
        """Why no step of this run can be resumed, or None."""
        return self.header.inspect_only

    def actor_of(self, step: int) -> str | None:
        """Who plays the step of this number, in a task that has several actors."""
        return actor_of(self._turns, step)

    def inbox(self, step: Step) -> Observation:
        """The true `messages` for the actor who plays after `step`; nothing with one agent."""
        return inbox(self._turns, step._line.progress) if self._turns else {}

    @functools.cached_property
    def _turns(self) -> list[str]:
        return list(self.manifest.get("task", {}).get("turns") or self.actor_instructions)

    def why_not_resumable(self, step: Step) -> str | None:
        if self.inspect_only:
            return f"this run can be inspected but not resumed: {self.inspect_only}"
        if step.reason == "broke_world":
            return f"the agent broke the world at step {step.number}. Resume an earlier step."
        nearest = self._log.line(step.number).checkpoint
        assert nearest
        if CheckpointReader(self.path).digest(nearest) is None:
            return (
                f"the checkpoint of step {nearest.step} was not completed: it was still being"
                " written when the run stopped. Resume an earlier step."
            )
        replays = nearest.replays or nearest.step != step.number
        reach = self.header.side_effects
        if replays and reach and self.header.restore != "replay":
            return (
                f"step {step.number} has no checkpoint, and replay would repeat side effects:"
                f" {reach}. Resume step {nearest.step}, or record with checkpoint_every = 1 or"
                ' restore = "replay".'
            )
        return None

    def step(self, number: int | None = None) -> Step:
        """`steps[number]`, by default the last, with an `InputError` if there is none."""
        expect_argument(number, numbers.Integral | None, "a step is named by its number")
        counts_from_end = number is None or number < 0
        if counts_from_end and (damage := self._why_cut_short()):
            raise RecordError(f"{damage}. Name a step that it still has.")
        try:
            return self.steps[-1 if number is None else number]
        except IndexError as error:
            raise InputError(f"{self.path}: {error}") from None

    def pause(
        self, step: int | None = None, *, fraction: float | None = None, before: str | None = None
    ) -> Pause:
        """Stop at a step, at a fraction of the run, or before the first action of a type."""
        if [step, fraction, before].count(None) != 2:
            raise InputError("give exactly one of step, fraction and before")
        if fraction is not None:
            if not 0 <= fraction <= 1:
                raise InputError(f"fraction must be from 0 to 1, not {fraction}")
            length = self.step().number - self.steps.first
            step = self.steps.first + math.floor(round(fraction * length, 9))
        elif before is not None:
            step = self._first_step_with(before) - 1
        paused = self.step(step)
        view = paused.view
        for name in view.keys() & SCREENS:  # Without a path, by which the record could be edited.
            view[name] = {key: view[name][key] for key in view[name] if key != "path"}
        so_far = self.steps.between(self.steps.first + 1, paused.number)
        return Pause(paused.number, self.instruction, view, [one.asked for one in so_far], self.id)

    def history(self, step: int | None = None) -> list[Turn]:
        """The agents' turns from the reset to `step`. For a restored run this opens its parents."""
        return [Turn(one) for one in self.steps_from_reset(step)]

    def steps_from_reset(self, step: int | None = None) -> list[Step]:
        """The steps from 0 to `step`. A restored run's earlier ones come from its parents."""
        run, last = self, self.step(step).number
        latest_first: list[Step] = []
        seen = {run.id}
        while parent := run.parent:
            # A restored run's first step is its parent's, which has the actions that led there.
            latest_first += reversed(list(run.steps.between(run.steps.first + 1, last)))
            run, last = run._open_parent(parent), parent.step
            if run.id in seen:
                raise RecordError(f"{run.path} is among its own parents")
            seen.add(run.id)
        latest_first += reversed(list(run.steps.between(run.steps.first, last)))
        return latest_first[::-1]

    def problems(self) -> list[str]:
        """Check every step, picture and checkpoint, and name each that is missing or damaged."""
        return list(dict.fromkeys(self._problems()))

    @functools.cached_property
    def _ending(self) -> tuple[Result, int] | None:
        """The result, and the last step that the log must have."""
        if not (self.path / RESULT).exists():
            return None
        try:
            stored = PLAIN.decode(json.loads(read_part(self.path, RESULT)))
            stored = upgrade.result(stored, self.header.format, self.steps.first)
            last = self.steps.first + stored.pop("lines") - 1
            return structure(stored, Result), last
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise RecordError(f"{self.path / RESULT} is damaged: {str(error)[:500]}") from None

    def _why_cut_short(self) -> str | None:
        try:
            ending = self._ending if self._had_ended else None
        except RecordError:  # That is a problem of its own, and the steps may well be sound.
            return None
        if ending and self.steps.last < ending[1]:
            has = f"ends at step {self.steps.last}" if len(self.steps) else "has no step"
            return f"{self._log.path} was cut short: it {has}, but the run reached step {ending[1]}"
        return None

    def _problems(self) -> Iterator[str]:
        pictures, checkpoints = PictureReader(self.path), CheckpointReader(self.path)
        checks: dict[object, Callable[[], object]] = {RESULT: lambda: self.result}
        try:
            if damage := self._why_cut_short():
                yield damage
            elif not len(self.steps) and not self._had_ended:
                yield f"{self._log.path} has no step"
            for line in self._log.between(self.steps.first, self.steps.last):
                for name in line.picture_names():
                    checks[name] = functools.partial(pictures.path, name)
                if nearest := line.checkpoint:
                    checks[nearest] = functools.partial(checkpoints.check, nearest)
        except RecordError as error:
            yield str(error)
        for check in checks.values():
            try:
                check()
            except RecordError as error:
                yield str(error)

    def _open_parent(self, parent: Parent) -> SavedRun:
        folder = parent.as_origin(self.path).run_dir
        if is_run_folder(folder) and (run := SavedRun(folder)).id == parent.id:
            return run
        raise RecordError(f"the history before step {parent.step} was in {folder}, now gone")

    def _first_step_with(self, action_type: str) -> int:
        seen = set()
        for step in self.steps:
            seen |= {action["type"] for action in step.asked}
            if action_type in seen:
                return step.number
        raise InputError(f'this run has no "{action_type}" action. {suggest(action_type, seen)}')
