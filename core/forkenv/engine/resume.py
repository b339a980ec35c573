"""From a run folder back to a plan and a point that an environment can enter."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.frame import Frame
from forkenv.contract.values import Observation
from forkenv.manifest.document import Document
from forkenv.planning.plan import Plan, input_digest
from forkenv.planning.preflight import preflight
from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import InputError, NotResumable
from forkenv.proof.snapshot import Origin, Played, Progress, RestorePoint
from forkenv.record.checkpoints import played_from, read_checkpoint
from forkenv.record.header import Header
from forkenv.record.steps import Step, Steps

_NAME_IT = "Put it back, or name its new folder with --manifest-dir (manifest_dir=)."


def plan_of(
    header: Header,
    condition: str | None,
    overrides: Mapping[str, Any] | None,
    manifest_dir: str | os.PathLike[str] | None,
    allow_changed_inputs: bool,
) -> Plan:
    recorded_dir = Path(dict(header.origins)[()]).parent

    def now(recorded: str) -> Path:
        if manifest_dir is None or not Path(recorded).is_relative_to(recorded_dir):
            return Path(recorded)
        return Path(manifest_dir).absolute() / Path(recorded).relative_to(recorded_dir)

    # Before the preflight, which would run a changed driver or stumble over a missing file.
    for recorded, digest in {} if allow_changed_inputs else header.inputs.items():
        if not (path := now(recorded)).exists():
            raise NotResumable(
                f"{path}, an outside input of this run, is missing or has moved. {_NAME_IT}"
            )
        if input_digest(path) != digest:
            raise NotResumable(
                f"{path}, an outside input of this run, has changed. Put it back, or try anyway"
                " with --allow-changed-inputs (allow_changed_inputs=True)."
            )
    document = Document(PLAIN.decode(header.manifest), {k: now(file) for k, file in header.origins})
    try:
        plan = preflight(document.with_overrides(overrides), condition)
    except InputError as error:
        if not document.folder.exists():
            error.add_note(f"The manifest's folder {document.folder} is gone. {_NAME_IT}")
        raise
    if plan.restore != header.restore:
        raise NotResumable(f'the run was recorded with restore = "{header.restore}"; keep that')
    return plan


def point_at(run_dir: Path, header: Header, number: int, plan: Plan) -> RestorePoint:
    """The nearest checkpoint at or before a step, and what was executed from there on."""
    codec = Codec(plan.document.secrets())
    steps = Steps(run_dir, header.parent.step if header.parent else 0, codec)
    (step,) = steps.between(number, number)
    nearest = step._line["checkpoint"]
    base = read_checkpoint(run_dir, nearest["step"], nearest["sha256"], codec)
    since = tuple(map(_played, steps.between(nearest["step"] + 1, number)))
    if since:  # The start is looked at too, or a difference there would be blamed on an action.
        start = _played(steps[nearest["step"]])
        since = attrs.evolve(start, actions=(), edits=()), *since
    snapshot = step._snapshot()
    edits = {role: _in_memory(step._frames(role)) for role in ("shown", "view")}
    return RestorePoint(
        seed=header.seed,
        instruction=codec.decode(header.instruction),
        progress=Progress(**step._read("progress")),
        saved=base.saved,
        trail=base.trail + since,
        responses_seen=base.responses_seen,
        interventions=step._read("interventions", {}),
        snapshot=attrs.evolve(snapshot, observation=_in_memory(snapshot.observation)),
        edits=edits if header.pictures or not any(edits.values()) else None,
        origin=Origin(header.id, run_dir, number),
    )


def _played(step: Step) -> Played:
    played = played_from(step.number, step.executed, step._read("response_edits", []))
    return attrs.evolve(played, witness=step._snapshot if step.settled else None)


def _in_memory(observation: Observation) -> Observation:
    """Read the frames now, so that a damaged one is named before anything starts."""
    return {k: Frame.of(v.image()) if isinstance(v, Frame) else v for k, v in observation.items()}
