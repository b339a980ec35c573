"""The handle that `env.checkpoint()` returns. On disk it is a run of one step."""

from __future__ import annotations

import io
import os
import tarfile
from pathlib import Path
from typing import Any, Self

import attrs

from forkenv.contract.records import Origin
from forkenv.contract.result import Result
from forkenv.manifest.document import Document
from forkenv.planning.plan import Plan, world_as_written
from forkenv.planning.preflight import plan_on_seed
from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import InputError, NotResumable, RecordError
from forkenv.plumbing.files import link_tree
from forkenv.plumbing.process import Scratch, light_scratch
from forkenv.record.header import Header
from forkenv.record.kept import KEPT, keep_in_run, kept_file, kept_in
from forkenv.record.layout import CHECKPOINTS, RunFolders
from forkenv.record.reader import SavedRun
from forkenv.record.writer import Recording, RunWriter
from forkenv.restore.point import RestorePoint
from forkenv.restore.resume import check_same_setup, point_at

_ANOTHER_MANIFEST = (
    "this checkpoint is of another manifest: the driver, its options, the machine, the restore mode"
    " and the set-up must be the same"
)


@attrs.frozen
class _Stored:
    """A loaded checkpoint's header, and its own copy of the folder."""

    header: Header
    folder: Scratch
    kept: dict[str, Path]


class Checkpoint:
    """Enough to resume, any number of times, in any environment of the same manifest.

    What it holds is freed by `release()`, at the end of a `with` block, or when it is dropped.
    It can be saved to a folder, or passed to a `multiprocessing` worker as an argument.
    """

    def __init__(
        self, source: Plan | _Stored, point: RestorePoint, temporary_runs: tuple[Scratch, ...] = ()
    ) -> None:
        self.step = point.record.number
        self._source: Plan | _Stored | None = source
        self._point: RestorePoint | None = point
        self._temporary_runs = temporary_runs

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write it to a new folder, which can be moved, and which `forkenv resume` also takes."""
        return self._save(folder, stands_alone=True)

    def _save(self, folder: str | os.PathLike[str], stands_alone: bool) -> Path:
        source, point = self._held()
        folders = RunFolders(folder, "checkpoint")
        if isinstance(source, _Stored):
            link_tree(source.folder.path, folders.out)
            for digest, file in source.kept.items() if stands_alone else ():
                keep_in_run(folders.out, digest, file)
        else:
            _write_as_run(
                source,
                point,
                Recording(folders, pictures=True, fast_io=True, stands_alone=stands_alone),
            )
        return folders.out

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Checkpoint:
        """Read what `save` wrote. Nothing is executed, and the folder is not needed afterwards."""
        run = SavedRun(Path(folder).expanduser().absolute())
        if len(run.steps) > 1:
            raise InputError(f"{run.path} is a run of several steps; use load_run(...).resume(N)")
        step = run.step()
        if reason := run.why_not_resumable(step):
            raise NotResumable(f"{run.path}: {reason}")
        codec = Codec(Document(run.manifest).secrets())
        point = point_at(run.path, run.header, step.number, codec)
        own = light_scratch()
        # What it ran on may be gigabytes, and goes to the cache.
        checkpoints = run.path / CHECKPOINTS
        kept = {one: file for one in kept_in(run.path) if (file := kept_file(checkpoints, one))}
        link_tree(run.path, own.path, without=checkpoints / KEPT)
        # Its parent is the run that it was taken from, and not this folder, which may be removed.
        origin = run.parent.as_origin(run.path) if run.parent else None
        return cls(_Stored(run.header, own, kept), _from(origin, point))

    def release(self) -> None:
        self._source = self._point = None
        self._temporary_runs = ()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<Checkpoint at step {self.step}{'' if self._point else ', released'}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """What crosses to another process is the saved folder, as bytes."""
        origin = self._held()[1].beginning.origin
        scratch, packed = light_scratch(), io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            archive.add(self._save(scratch.path / "run", stands_alone=False), ".")
        return _unpacked, (packed.getvalue(), origin)

    def _held(self) -> tuple[Plan | _Stored, RestorePoint]:
        if self._source is None or self._point is None:
            raise NotResumable(f"the checkpoint of step {self.step} was released")
        return self._source, self._point

    def _fitted_to(self, plan: Plan) -> tuple[Plan, RestorePoint]:
        """`plan` with this checkpoint's parameters, and the point to restore under it."""
        source, point = self._held()
        if source is not plan:
            plan = plan_on_seed(plan, point.beginning.seed, point.beginning.task.parameters)
        if isinstance(source, _Stored):
            _check_fit(source.header, plan)
        elif source is not plan and source.world_key != plan.world_key:
            raise NotResumable(_ANOTHER_MANIFEST)
        return plan, point


def _check_fit(header: Header, plan: Plan) -> None:
    """On another computer the manifest lies elsewhere, so files count by their content."""
    recorded = world_as_written(PLAIN.decode(header.manifest))
    if recorded != world_as_written(plan.document.data) or header.restore != plan.restore:
        raise NotResumable(_ANOTHER_MANIFEST)
    check_same_setup(header, plan)
    for path, digest in plan.inputs.items():
        if digest not in header.inputs.values():
            raise NotResumable(f"{path} is not as it was when this checkpoint was saved")


def _from(origin: Origin | None, point: RestorePoint) -> RestorePoint:
    return attrs.evolve(point, beginning=attrs.evolve(point.beginning, origin=origin))


def _write_as_run(plan: Plan, point: RestorePoint, recording: Recording) -> None:
    step, reward = point.record.number, point.record.progress.reward
    if not point.has_edits:
        raise RecordError(f"step {step} was recorded without the pictures that it showed")
    writer = RunWriter(plan, recording)
    writer.begin(attrs.evolve(point.beginning, proof=None))
    try:
        point.source.store(step, writer)
        writer.step(attrs.evolve(point.record, acting=None, fired=[], response_edits=(), hosts={}))
        assert writer.pictures
        writer.pictures.submit()
    finally:
        writer.end(Result(reason="closed", steps=step, reward=reward or 0.0))


def _unpacked(packed: bytes, origin: Origin | None) -> Checkpoint:
    scratch = light_scratch()
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        archive.extractall(scratch.path, filter="tar")
    source, point = Checkpoint.load(scratch.path)._held()
    return Checkpoint(source, _from(origin, point))
