"""From a run folder back to a plan and a point that an environment can enter."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.frame import Frame
from forkenv.contract.records import Beginning, Edits, Origin
from forkenv.contract.task import Task
from forkenv.contract.values import Observation
from forkenv.manifest.document import Document
from forkenv.manifest.filling import with_parameters
from forkenv.manifest.model import LOCAL
from forkenv.planning.plan import Plan, input_digest
from forkenv.planning.preflight import preflight
from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import InputError, NotResumable
from forkenv.record.checkpoint_files import CheckpointReader
from forkenv.record.header import Header
from forkenv.record.layout import PACKED_FILES
from forkenv.record.log import StepLog
from forkenv.restore.point import ReplayStep, RestorePoint, Source

_NAME_IT = "Put it back, or name its new folder with --manifest-dir (manifest_dir=)."


def plan_of(
    run_dir: Path,
    header: Header,
    condition: str | None,
    overrides: Mapping[str, Any] | None,
    manifest_dir: str | os.PathLike[str] | None,
    allow_changed_inputs: bool,
) -> Plan:
    now = _places_now(run_dir, header, manifest_dir)
    if not allow_changed_inputs:
        # Before the preflight, which would run a changed driver or stumble over a missing file.
        _check_inputs(header.inputs, now)
    document = Document(PLAIN.decode(header.manifest), {k: now(file) for k, file in header.origins})
    try:
        plan = preflight(
            _as_recorded(document, overrides, header), condition, header.seed, resuming=True
        )
    except InputError as error:
        if not document.folder.exists():
            error.add_note(f"The manifest's folder {document.folder} is gone. {_NAME_IT}")
        raise
    if not allow_changed_inputs:  # What the manifest names by an absolute path has not moved.
        used = [path for path in header.inputs if now(path) != Path(path) and path in plan.inputs]
        _check_inputs({path: header.inputs[path] for path in used}, Path)
    if (plan.placement is None) != _was_local(header):
        raise NotResumable("a run can only be resumed on the kind of machine that saved it")
    if plan.restore != header.restore:
        raise NotResumable(f'the run was recorded with restore = "{header.restore}"; keep that')
    check_same_setup(header, plan)
    return plan


def check_inputs(run_dir: Path, header: Header) -> None:
    """Raise `NotResumable` if a file of the run's world has changed or moved. It runs no code."""
    _check_inputs(header.inputs, _places_now(run_dir, header, None))


def _places_now(
    run_dir: Path, header: Header, manifest_dir: str | os.PathLike[str] | None
) -> Callable[[str], Path]:
    manifest, packed = Path(dict(header.origins)[()]), run_dir / PACKED_FILES
    recorded_dir = manifest.parent
    if manifest_dir is None and header.manifest_folder and not packed.is_dir():
        beside_the_run = Path(os.path.normpath(run_dir / header.manifest_folder))
        if not manifest.exists() and (beside_the_run / manifest.name).is_file():
            manifest_dir = beside_the_run

    def now(recorded: str) -> Path:
        path = Path(recorded)
        if manifest_dir is not None:
            moved = Path(os.path.abspath(Path(manifest_dir, os.path.relpath(path, recorded_dir))))
            # A file outside the manifest's folder may have stayed, or moved with the project.
            if path.is_relative_to(recorded_dir) or (moved.exists() and not path.exists()):
                return moved
        return packed / recorded.lstrip("/") if packed.is_dir() else path

    return now


def check_same_setup(header: Header, plan: Plan) -> None:
    if differing := set(header.setup_changes) ^ set(plan.treatment.setup_changes):
        raise NotResumable(
            f"{min(differing)} changes the set-up, which is over when a step is restored. Keep the"
            " run's condition, choose one with the same set-up, or start a new run."
        )


def point_at(run_dir: Path, header: Header, number: int, codec: Codec) -> RestorePoint:
    """The nearest checkpoint at or before a step, and what was executed from there on."""
    log = StepLog(run_dir, header, codec)
    line = log.line(number)
    nearest = line.checkpoint
    assert nearest
    source = Source.from_stored(*CheckpointReader(run_dir).read(nearest, codec))
    if nearest.step < number:
        since = (
            ReplayStep.of(one.number, one.acting(), one.response_edits, one.was_patient)
            for one in log.between(nearest.step + 1, number)
        )
        source = attrs.evolve(
            source,
            # The start is looked at too, or a difference there would be blamed on an action.
            replay=(*source.replay, ReplayStep(nearest.step), *since),
            recorded=lambda step: log.line(step).snapshot() if step >= nearest.step else None,
        )
    beginning = Beginning(
        task=Task(id=header.task, parameters=codec.decode(header.parameters)),
        seed=header.seed,
        step=number,
        instruction=codec.decode(header.instruction),
        true_instruction=codec.decode(header.true_instruction),
        condition=header.condition,
        origin=Origin(header.id, run_dir, number),
        proof=None,
        run_format=header.world_format,
        actor_instructions=codec.decode(header.actor_instructions),
    )
    record = line.record()
    has_edits = header.pictures or not (record.edits.shown or record.edits.view)
    record = attrs.evolve(
        record,
        snapshot=attrs.evolve(record.snapshot, observation=_in_memory(record.observation)),
        edits=Edits(_in_memory(record.edits.shown), _in_memory(record.edits.view)),
    )
    return RestorePoint(beginning, record, source, has_edits)


def _was_local(header: Header) -> bool:
    machine = PLAIN.decode(header.manifest)["environment"].get("machine", LOCAL)
    return machine in (LOCAL, {"type": LOCAL})


def _as_recorded(
    document: Document, overrides: Mapping[str, Any] | None, header: Header
) -> Document:
    """The document with the run's own parameters, whatever their sources would give now."""
    recorded = Codec(document.secrets()).decode(header.parameters)
    changed = document.with_overrides(overrides)
    for name in recorded:
        before, now = (one.data["task"].get("parameters", {}) for one in (document, changed))
        if before[name] != now.get(name):
            raise NotResumable(
                f'the run was played with the parameter "{name}", and a resume keeps its value.'
                " To change it, start a new run."
            )
    return with_parameters(changed, header.seed, recorded)


def _check_inputs(inputs: Mapping[str, str], now: Callable[[str], Path]) -> None:
    for recorded, digest in inputs.items():
        path = now(recorded)
        if not path.exists():
            raise NotResumable(
                f"{path}, an outside input of this run, is missing or has moved. {_NAME_IT}"
            )
        if input_digest(path) != digest:
            raise NotResumable(
                f"{path}, an outside input of this run, has changed. Put it back, or try anyway"
                " with --allow-changed-inputs (allow_changed_inputs=True)."
            )


def _in_memory(observation: Observation) -> Observation:
    """Read the frames now, so that a damaged one is named before anything starts."""
    return {k: Frame.of(v.image()) if isinstance(v, Frame) else v for k, v in observation.items()}
