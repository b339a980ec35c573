"""Writing one run. A step's line goes last, so that all it names but pictures is already there."""

from __future__ import annotations

import contextlib
import io
import json
import math
import os
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import attrs

from forkenv.contract.frame import Frame
from forkenv.contract.result import Result
from forkenv.contract.values import PICTURES, Observation
from forkenv.plumbing.codec import PLAIN, Codec, Unencodable
from forkenv.plumbing.errors import InputError, RecordError, expect_argument
from forkenv.plumbing.files import open_private, write_whole
from forkenv.plumbing.structuring import Invalid, structure
from forkenv.proof.snapshot import Origin
from forkenv.record.checkpoints import Base, write_checkpoint
from forkenv.record.header import Header, Parent
from forkenv.record.layout import HEADER, RESULT, STEPS, RunFolders, new_run_id, seal
from forkenv.record.pictures import PictureWriter

if TYPE_CHECKING:
    from forkenv.planning.plan import Plan

# Unless told otherwise, a run spends about this much on checkpoints for each step.
_CHECKPOINT_BYTES_A_STEP = 128 << 10
_MOST_STEPS_TO_REPLAY = 50


@attrs.frozen
class Recording:
    """Where an environment and its forks write their runs, and whether with pictures."""

    folders: RunFolders
    pictures: bool
    fast_io: bool


def check_notes(notes: Mapping[str, Any] | None) -> None:
    """Refuse, before the step, notes that could not be written or read."""
    expect_argument(notes, Mapping | None, "notes are a dict")
    if notes:
        try:
            PLAIN.encode(notes)
            structure({"usage": notes.get("usage", {})}, dict[str, dict[str, int]])
        except (Unencodable, Invalid) as error:
            raise InputError(f"invalid notes: {error}") from None


class RunWriter:
    def __init__(self, plan: Plan, recording: Recording) -> None:
        self.run_id = new_run_id()
        self.run_dir = recording.folders.take(self.run_id)
        self.pictures = PictureWriter(self.run_dir) if recording.pictures else None
        self._recording = recording
        self._plan = plan
        self._codec = Codec(plan.document.secrets())
        self._log: io.FileIO | None = None
        self._checkpoint: dict[str, Any] | None = None
        self._next_checkpoint = 0

    def open(self, seed: int, instruction: str, origin: Origin | None, proof: str | None) -> None:
        plan, document = self._plan, self._plan.document
        path = origin and os.path.relpath(origin.run_dir, self.run_dir)
        header = Header(
            id=self.run_id,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            task=plan.manifest.task.id,
            driver=plan.manifest.environment.driver,
            condition=plan.condition,
            seed=seed,
            instruction=self._codec.encode(instruction),
            fast_io=self._recording.fast_io,
            pictures=self._recording.pictures,
            restore=plan.restore,
            inspect_only=plan.inspect_only,
            side_effects=plan.side_effects,
            parent=Parent(origin.run_id, origin.step, str(path)) if origin else None,
            proof=proof,
            inputs=plan.inputs,
            manifest=PLAIN.encode(document.data),
            origins=[(tuple(map(str, keys)), str(file)) for keys, file in document.origins.items()],
        )
        with self._writing():
            self.run_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.run_dir.iterdir()):
                self.run_dir.chmod(0o700)
            self._log = io.FileIO(self.run_dir / STEPS, "x", opener=open_private)
            text = json.dumps(attrs.asdict(header), indent=2)
            write_whole(self.run_dir / HEADER, text.encode())

    def checkpoint_is_due(self, step: int) -> bool:
        return step >= self._next_checkpoint

    def append(
        self,
        step: int,
        fields: Mapping[str, Any],
        observations: Mapping[str, Observation],
        base: Base | None,
    ) -> None:
        """Log a step. Fields that are empty are left out."""
        assert self._log
        line = {
            "step": step,
            **self._codec.encode({k: v for k, v in fields.items() if _tells(k, v)}),
        }
        for role, observation in observations.items():
            if observation:
                line[role] = {k: self._stored(role, k, v) for k, v in observation.items()}
        with self._writing():
            if base:
                self._write_checkpoint(step, base)
            data = memoryview(seal(line | {"checkpoint": self._checkpoint}))
            while data:
                data = data[self._log.write(data) :]

    def close(self, result: Result) -> None:
        """Write the result, once, and wait for the pictures."""
        log, self._log = self._log, None
        with self._writing(), contextlib.ExitStack() as afterwards:
            if self.pictures:
                afterwards.callback(self.pictures.close)
            if log:
                log.close()
                text = json.dumps(self._codec.encode(attrs.asdict(result)), indent=2)
                write_whole(self.run_dir / RESULT, text.encode())

    def _write_checkpoint(self, step: int, base: Base) -> None:
        digest, size = write_checkpoint(self.run_dir, step, base, self._codec)
        replays = base.saved is None or base.saved.step != step
        self._checkpoint = {"step": step, "sha256": digest, "replays": replays}
        by_size = min(math.ceil(size / _CHECKPOINT_BYTES_A_STEP), _MOST_STEPS_TO_REPLAY)
        every = self._plan.checkpoint_every or by_size
        self._next_checkpoint = (step // every + 1) * every

    def _stored(self, role: str, modality: str, value: Any) -> Any:
        if modality not in PICTURES or value is None:
            return self._codec.encode(value)
        size = value.size if isinstance(value, Frame) else value.shape[1::-1]
        name = self.pictures.name(f"{role} {modality}", value) if self.pictures else None
        return {"frame": name, "size": list(size)}

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RecordError(f"cannot write the run in {self.run_dir}: {error}") from error


def _tells(key: str, value: Any) -> bool:
    return value is not None and (key == "state" or value not in ([], {}))
