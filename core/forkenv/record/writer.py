"""Writing one run. A step's line goes last, so that all it names is there or is on its way."""

from __future__ import annotations

import contextlib
import io
import json
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.records import Beginning, Snapshot, StepRecord
from forkenv.contract.result import Result
from forkenv.planning.plan import Plan
from forkenv.plumbing.background import Background
from forkenv.plumbing.codec import MAX_DEPTH, PLAIN, Codec, Unencodable, is_too_deep
from forkenv.plumbing.descriptors import allow_more_files
from forkenv.plumbing.errors import Forfeit, InputError, RecordError, expect_argument
from forkenv.plumbing.files import open_private, write_whole
from forkenv.plumbing.process import Scratch
from forkenv.plumbing.secrets import hide
from forkenv.plumbing.structuring import unstructure
from forkenv.record.checkpoint_files import CheckpointWriter
from forkenv.record.header import Header, Parent
from forkenv.record.layout import HEADER, LOGS, RESULT, STEPS, RunFolders, new_run_id, seal
from forkenv.record.line import CheckpointName, LineEncoder
from forkenv.record.log import StepLog
from forkenv.record.pictures import PictureWriter


@attrs.frozen
class Recording:
    """Where an environment and its forks write their runs, and whether with pictures."""

    folders: RunFolders
    pictures: bool
    fast_io: bool
    stands_alone: bool = True
    """Whether a run keeps what it ran on. One that only serves this computer for now does not."""


def check_notes(notes: Mapping[str, Any] | None) -> None:
    """Refuse, before the step, notes that could not be written or read."""
    expect_argument(notes, Mapping | None, "notes are a dict")
    if not notes:
        return
    if is_too_deep(notes):
        raise InputError(f"invalid notes: nested more than {MAX_DEPTH} deep, or in themselves")
    try:
        PLAIN.encode(notes)
    except Unencodable as error:
        raise InputError(f"invalid notes: {error}") from None


class RunWriter:
    """Writes one run folder. Give it a step's checkpoint before the step itself.

    It is no sink: an episode also asks it for pictures, and for what it wrote.
    """

    def __init__(self, plan: Plan, recording: Recording) -> None:
        self.run_id = new_run_id()
        self.run_dir = recording.folders.take(self.run_id)
        self.pictures = PictureWriter(self.run_dir) if recording.pictures else None
        self._recording = recording
        self._plan = plan
        self._codec = Codec(plan.document.secrets())
        self._encoder = LineEncoder(self._codec, self.pictures)
        self._checkpoints = CheckpointWriter(self.run_dir, self._codec, recording.stands_alone)
        self._checkpoint: CheckpointName | None = None
        self._background = Background("forkenv-checkpoints")
        self._unfinished: list[Future[None]] = []
        self._log: io.FileIO | None = None
        """Open for as long as the run goes on, by which the viewer tells it from a killed one."""
        self._lines = 0
        self._header: Header | None = None

    @property
    def has_begun(self) -> bool:
        return self._lines > 0

    def begin(self, beginning: Beginning) -> None:
        self._header = self._header_of(beginning)
        text = json.dumps(attrs.asdict(self._header), indent=2)
        with self._writing():
            allow_more_files()
            self.run_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.run_dir.iterdir()):
                self.run_dir.chmod(0o700)
            self._log = io.FileIO(self.run_dir / STEPS, "x", opener=open_private)
            write_whole(self.run_dir / HEADER, text.encode())

    def mask_new_secrets(self) -> None:
        """The manifest has gained a secret, which a resume must ask for too."""
        document = self._plan.document
        self._codec.use(document.secrets())
        if self._header:
            self._header = attrs.evolve(self._header, manifest=PLAIN.encode(document.data))
            text = json.dumps(attrs.asdict(self._header), indent=2)
            with self._writing():
                write_whole(self.run_dir / HEADER, text.encode())

    def keep(
        self,
        step: int,
        plain: Any,
        folder: Scratch | None,
        filling: Future[None] | None,
        replays: bool,
    ) -> int:
        """Store a checkpoint, and return its size: 0 if its folder is still `filling`."""
        with self._writing():
            if filling:
                fulfil = self._checkpoints.promise(step, plain, folder, filling)
                self._unfinished.append(self._background.submit(fulfil))
                digest, size = None, 0
            else:
                self._collect(wait=True)
                digest, size = self._checkpoints.write(step, plain, folder)
        self._checkpoint = CheckpointName(step, digest, replays)
        return size

    def step(self, record: StepRecord) -> None:
        assert self._log
        line = self._encoder.encode(record, self._checkpoint)
        with self._writing():
            unwritten = memoryview(seal(line))
            while unwritten:
                unwritten = unwritten[self._log.write(unwritten) :]
            self._lines += 1
            self._collect(wait=False)

    def logs(self, printed: Mapping[str, bytes]) -> None:
        for name, text in printed.items():
            with self._writing():
                (folder := self.run_dir / LOGS).mkdir(mode=0o700, exist_ok=True)
                with open(folder / f"{name}.log", "ab", opener=open_private) as file:
                    file.write(hide(text.decode(errors="replace")).encode())

    def end(self, result: Result) -> None:
        """Write the result, and wait for the pictures and checkpoints."""
        log, self._log = self._log, None
        with self._writing(), contextlib.ExitStack() as afterwards:
            afterwards.callback(self._collect, wait=True)
            afterwards.callback(self._background.wait)
            if self.pictures:
                afterwards.callback(self.pictures.close)
            if log:
                log.close()
                stored = self._codec.encode(attrs.asdict(result, recurse=False))
                text = json.dumps(stored | {"lines": self._lines}, indent=2)
                write_whole(self.run_dir / RESULT, text.encode())

    def abandon(self) -> None:
        """After a failure: a folder in which nothing was written can serve the next episode."""
        if not (self.run_dir / STEPS).exists():
            self._recording.folders.give_back(self.run_dir)

    def files_for_verifiers(self) -> Path | None:
        """The run's folder, once it holds the pictures so far. None while there is none."""
        if self.pictures:
            self.pictures.flush()
        return self.run_dir if self.has_begun else None

    def recorded_state(self, step: int) -> Snapshot | None:
        """A step's state, read back from the log. None for one that this run does not have."""
        if self._header is None or step < self._header.first_step:
            return None
        snapshot = StepLog(self.run_dir, self._header, self._codec).line(step).snapshot()
        return attrs.evolve(snapshot, observation={})

    def _collect(self, wait: bool) -> None:
        """Raise the error of any checkpoint that has failed in the background."""
        while self._unfinished and (wait or self._unfinished[0].done()):
            with contextlib.suppress(Forfeit):  # The episode hears of it at its next call.
                self._unfinished.pop(0).result()

    def _header_of(self, beginning: Beginning) -> Header:
        plan, document = self._plan, self._plan.document
        parent = None
        if origin := beginning.origin:
            path = os.path.relpath(origin.run_dir, self.run_dir)
            parent = Parent(origin.run_id, origin.step, path)
        return Header(
            id=self.run_id,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            task=plan.manifest.task.id,
            driver=plan.manifest.environment.driver,
            condition=plan.condition,
            seed=beginning.seed,
            parameters=self._codec.encode(beginning.task.parameters),
            instruction=self._codec.encode(beginning.instruction),
            true_instruction=self._codec.encode(beginning.true_instruction),
            actor_instructions=self._codec.encode(beginning.actor_instructions),
            setup_changes=tuple(plan.treatment.setup_changes),
            fast_io=self._recording.fast_io,
            pictures=self._recording.pictures,
            restore=plan.restore,
            inspect_only=plan.inspect_only,
            side_effects=plan.side_effects,
            parent=parent,
            proof=beginning.proof,
            inputs=plan.inputs,
            manifest=PLAIN.encode(document.data),
            origins=[(tuple(map(str, keys)), str(file)) for keys, file in document.origins.items()],
            manifest_folder=os.path.relpath(document.folder, self.run_dir),
            first_step=beginning.step,
            world_format=beginning.run_format,
            volatile=self._codec.encode(unstructure(beginning.volatile)),
        )

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RecordError(f"cannot write the run in {self.run_dir}: {error}") from error
