"""The environment: what an agent's loop calls."""

from __future__ import annotations

import contextlib
import numbers
import operator
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

from forkenv.contract.frame import Frame
from forkenv.contract.observation import editable
from forkenv.contract.result import Result
from forkenv.contract.values import Observation
from forkenv.contract.world import World
from forkenv.engine.checkpoint import Checkpoint
from forkenv.engine.episode import Episode
from forkenv.engine.rebuild import Proof
from forkenv.engine.world import LiveWorld
from forkenv.manifest.formats import read_document
from forkenv.manifest.model import Task
from forkenv.planning.plan import Plan
from forkenv.planning.preflight import preflight
from forkenv.plumbing.errors import (
    ForkenvError,
    InputError,
    NotResumable,
    NotRunning,
    describe,
    expect_argument,
)
from forkenv.plumbing.process import Scratch
from forkenv.proof.snapshot import RestorePoint
from forkenv.record.layout import RunFolders
from forkenv.record.writer import Recording, check_notes

T = TypeVar("T")


def from_config(
    env_dir: str | os.PathLike[str],
    task_id: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    fast_io: bool = False,
    condition: str | None = None,
    out: str | os.PathLike[str] | None = None,
    record: bool | None = None,
) -> Env:
    """Read and check a manifest file or folder. Nothing starts until `reset`.

    `overrides` is a nested dict laid over the manifest; its lists replace. With `fast_io`, steps do
    not settle and screens are images in memory. `record` is True for everything, False for nothing
    at all, and by default everything but the fast path's pictures. `out` is the run folder.
    """
    expect_argument(task_id, str | None, "task_id is a string")
    plan = preflight(read_document(env_dir, task_id).with_overrides(overrides), condition)
    return new_env(plan, fast_io, out, record)


def new_env(
    plan: Plan, fast_io: bool, out: str | os.PathLike[str] | None, record: bool | None
) -> Env:
    if record is False:
        return Env(plan, fast_io, None)
    folders = RunFolders(out, plan.manifest.task.id)
    return Env(plan, fast_io, Recording(folders, bool(record) or not fast_io, fast_io))


class Env:
    """One world, and the episode that is running in it. Make it with `from_config`."""

    def __init__(self, plan: Plan, fast_io: bool, recording: Recording | None) -> None:
        self._plan = plan
        self.fast_io = fast_io
        self._recording = recording
        self._world: LiveWorld | None = None
        self._episode: Episode | None = None
        self._closed = False
        self._loose_frames: Scratch | None = None

    def reset(self, seed: int | None = None) -> Observation:
        """Start an episode, in a new run. A seed is drawn and recorded if none is given."""
        seed = int.from_bytes(os.urandom(4)) >> 1 if seed is None else operator.index(seed)
        episode = self._begin(seed)
        self._guarded(episode.start)
        return self._guarded(self._present, episode.shown)

    def step(
        self,
        actions: Any = (),
        *,
        mark_done: bool = False,
        settle: bool | None = None,
        notes: Mapping[str, Any] | None = None,
    ) -> tuple[Observation, float, bool, dict[str, Any]]:
        """Play one action or a list, and return (observation, reward, done, info).

        An invalid action raises before any is sent. `mark_done` ends the episode and runs the
        verifiers. `settle` overrides the mode's default. `notes` are plain values for the record.
        """
        episode = self._running()
        if self.done:
            reason = episode.result.reason if episode.result else episode.limit_reached
            raise NotRunning(f"the episode is over ({reason}); call reset or restore")
        asked = self._plan.actions.parse(actions)
        episode.world.validate(asked)
        check_notes(notes)
        settle = not self.fast_io if settle is None else settle
        reward, info = self._guarded(episode.step, asked, mark_done, settle, notes)
        observation = self._guarded(self._present, episode.shown)
        if episode.result:
            episode.close()
        return observation, reward, episode.result is not None, info

    def capture_observation(self) -> Observation:
        """Observe again, as the agent would, without taking a step."""
        return self._guarded(self._present, self._guarded(self._running().capture))

    def finish(self) -> Result:
        """End the episode without a further step, unless it is over, and return its result."""
        episode = self._running()
        result = self._guarded(episode.finish)
        episode.close()
        return result

    def validate(self, actions: Any) -> None:
        """Raise `InvalidAction` if `step` would."""
        self._running().world.validate(self._plan.actions.parse(actions))

    def checkpoint(self) -> Checkpoint:
        """Save the world and the episode as they are now."""
        if self._plan.inspect_only:
            raise NotResumable(f"this environment cannot be restored: {self._plan.inspect_only}")
        return Checkpoint(self._plan, self._guarded(self._running().point))

    def restore(self, checkpoint: Checkpoint, *, verify: bool = True) -> Observation:
        """Go back to a checkpoint, in a new run. Sets `proof`, or raises `RestoreDiverged`."""
        expect_argument(checkpoint, Checkpoint, "restore takes what checkpoint() returned")
        return self._enter(checkpoint._point_for(self._plan), verify)

    def fork(self, n: int = 2, *, verify: bool = True) -> list[Env]:
        """`n` new environments at this step, each with its own driver. The caller closes them."""
        if not isinstance(n, numbers.Integral) or n < 1:
            raise InputError(f"fork needs at least 1 copy, not {n!r}")
        with self.checkpoint() as checkpoint, contextlib.ExitStack() as on_failure:
            copies = (Env(self._plan, self.fast_io, self._recording) for _ in range(n))
            forks = [on_failure.enter_context(copy) for copy in copies]
            for fork in forks:
                fork.restore(checkpoint, verify=verify)
            on_failure.pop_all()
        return forks

    def _enter(self, point: RestorePoint, verify: bool, write_now: bool = False) -> Observation:
        """The engine's way in for `restore` and `Run.resume`."""
        episode = self._begin(point.seed, point)
        self._guarded(episode.restore, point, verify)
        if write_now:
            self._guarded(episode.open_restored_run)
        return self._guarded(self._present, episode.shown)

    def close(self) -> None:
        """Stop the world and complete the record. Safe twice."""
        self._closed = True
        self._stop(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._closed = True
        self._stop(describe(error) if error else None)

    @property
    def task(self) -> Task:
        return self._plan.manifest.task

    @property
    def manifest(self) -> dict[str, Any]:
        """The merged manifest, with secrets as references."""
        return editable(self._plan.document.data)

    @property
    def files(self) -> dict[Path, str]:
        """The digest of each file that the driver, set-up, verifiers and interventions name."""
        return self._plan.files

    @property
    def inspect_only(self) -> str | None:
        """Why this environment cannot be restored, or None."""
        return self._plan.inspect_only

    @property
    def world(self) -> World:
        """The running world, true state included. It is for the experimenter, not the agent."""
        return self._running().world

    @property
    def capabilities(self) -> frozenset[str]:
        return self._plan.capabilities

    @property
    def modalities(self) -> tuple[str, ...]:
        """The keys of an observation."""
        return self._plan.observe

    @property
    def action_types(self) -> Mapping[str, type]:
        return self._plan.actions.types

    @property
    def instruction(self) -> str:
        """The task's instruction, or the one that the driver gave for this episode."""
        return self._episode.instruction if self._episode else self.task.instruction

    @property
    def observation(self) -> Observation:
        """A new copy of what the last reset, step or restore returned."""
        return self._present(self._running().shown)

    @property
    def seed(self) -> int | None:
        return self._episode.seed if self._episode else None

    @property
    def step_count(self) -> int:
        return self._episode.progress.step if self._episode else 0

    @property
    def done(self) -> bool:
        episode = self._episode
        return episode is not None and bool(episode.result or episode.limit_reached)

    @property
    def result(self) -> Result | None:
        return self._episode.result if self._episode else None

    @property
    def proof(self) -> Proof | None:
        """What the restore that began this episode was held against; None after a reset."""
        return self._episode.proof if self._episode else None

    @property
    def run_dir(self) -> Path | None:
        """The current run's folder, which a restored run makes at its first step."""
        if self._episode and self._episode.writer:
            return self._episode.writer.run_dir
        return self._recording.folders.out if self._recording else None

    def _begin(self, seed: int, point: RestorePoint | None = None) -> Episode:
        if self._closed:
            raise NotRunning("this environment is closed")
        if self._episode:
            self._episode.close()
        self._loose_frames = None
        self._world = self._world or LiveWorld(self._plan)
        self._episode = Episode(self._world, self._recording, seed, point)
        return self._episode

    def _running(self) -> Episode:
        if self._closed:
            raise NotRunning("this environment is closed")
        if self._episode is None:
            raise NotRunning("call reset first")
        if self._world is None:
            raise NotRunning("the episode ended in an error; call reset or restore")
        return self._episode

    def _guarded(self, work: Callable[..., T], *arguments: Any) -> T:
        """After a failure or Ctrl-C nobody knows the world's state, so it is stopped."""
        try:
            return work(*arguments)
        except BaseException as error:
            try:
                self._stop(describe(error))
            except ForkenvError as also:
                error.add_note(f"Then, while stopping: {also}")
            raise

    def _stop(self, error: str | None) -> None:
        world, self._world, self._loose_frames = self._world, None, None
        try:
            if self._episode:
                self._episode.close(error)
        finally:
            if world:
                world.close()

    def _present(self, shown: Observation) -> Observation:
        observation = editable(shown)
        writer = self._episode and self._episode.writer
        if frame := observation.get("screen"):
            if self.fast_io or not writer:
                screen = {"image": frame.image(), "format": "pil", "mode": "RGB"}
            else:
                screen = {"path": str(self._file_of(frame))}
            observation["screen"] = screen | {"resolution": list(frame.size)}
        if writer and writer.pictures:
            writer.pictures.submit()  # Last, so that the encoder does not compete with this step.
        return observation

    def _file_of(self, frame: Frame) -> Path:
        episode = self._running()
        if episode.writer and episode.writer.pictures and not episode.unwritten:
            return episode.writer.pictures.path(frame)
        self._loose_frames = self._loose_frames or Scratch()
        path = self._loose_frames.path / f"{os.urandom(4).hex()}.png"
        path.write_bytes(frame.png())
        return path


GymAnythingEnv = Env
