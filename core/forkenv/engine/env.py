"""The environment: what an agent's loop calls."""

from __future__ import annotations

import contextlib
import functools
import operator
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

from forkenv.contract.frame import Frame
from forkenv.contract.observation import editable
from forkenv.contract.result import Result
from forkenv.contract.sink import Sink
from forkenv.contract.task import Task
from forkenv.contract.values import MESSAGES, Observation, Verdict
from forkenv.contract.world import World
from forkenv.engine.acting import Batch
from forkenv.engine.episode import Episode
from forkenv.engine.evaluation import evaluate
from forkenv.engine.screens import Screens
from forkenv.manifest.conditions import conditions_of
from forkenv.planning.plan import Plan
from forkenv.planning.preflight import plan_on_seed
from forkenv.plumbing.errors import (
    AgentError,
    Forfeit,
    ForkenvError,
    InputError,
    NotResumable,
    NotRunning,
    describe,
    expect_argument,
)
from forkenv.plumbing.process import Scratch, light_scratch
from forkenv.proof.proof import Proof
from forkenv.record.layout import RunFolders
from forkenv.record.writer import Recording, RunWriter, check_notes
from forkenv.restore.checkpoint import Checkpoint
from forkenv.restore.fork import check_count, restore_each, waves
from forkenv.restore.point import RestorePoint
from forkenv.world.live import LiveWorld

T = TypeVar("T")


class Env:
    """One world, and the episode that is running in it. Make it with `from_config`."""

    def __init__(
        self, plan: Plan, fast_io: bool, recording: Recording | None, sinks: Sequence[Sink] = ()
    ) -> None:
        self._plan = plan
        self.fast_io = fast_io
        self._recording = recording
        self._temporary_runs: tuple[Scratch, ...] = ()
        """This episode's and its parents', if only a verifier wants them recorded."""
        self._sinks = tuple(sinks)
        self._world: LiveWorld | None = None
        self._episode: Episode | None = None
        self._pending_restore: Callable[[], None] | None = None
        """What the episode still needs before its world can be used."""
        self._screens = Screens(fast_io, None)
        self._closed = False
        self._owner: int | None = None
        """The process that started the world."""

    def reset(self, seed: int | None = None) -> Observation:
        """Start an episode, in a new run. A seed is drawn and recorded if none is given."""
        seed = int.from_bytes(os.urandom(4)) >> 1 if seed is None else operator.index(seed)
        episode = self._begin(plan_on_seed(self._plan, seed), seed)
        self._guarded(episode.start)
        episode.world.host.expect_same_restore()
        return self._guarded(self._screens.present, episode.shown)

    def step(
        self,
        actions: Any = (),
        *,
        mark_done: bool = False,
        settle: bool | None = None,
        notes: Mapping[str, Any] | None = None,
        stop_on_failure: bool = False,
        unrestricted: bool = False,
    ) -> tuple[Observation, float, bool, dict[str, Any]]:
        """Play one action or a list, and return (observation, reward, done, info).

        An invalid action raises before any is sent. `mark_done` ends the episode and runs the
        verifiers. `settle` overrides the mode's default. `notes` are plain values for the record.
        With `stop_on_failure`, the actions after one that fails are not played. `unrestricted`
        also allows those of `all_action_types` that agents are not offered.
        """
        episode = self._running()
        if self.done:
            reason = episode.result.reason if episode.result else episode.limit_reached
            raise NotRunning(f"the episode is over ({reason}); call reset or restore")
        space = self._plan.actions
        asked = (space if unrestricted else space.of_the_agent).parse(actions)
        with contextlib.suppress(Forfeit):  # The step itself ends the episode for that.
            episode.world.validate(asked)
        check_notes(notes)
        settle = not self.fast_io if settle is None else settle
        batch = Batch(asked, notes, stop_on_failure, episode.actor)
        reward, info = self._guarded(episode.step, batch, mark_done, settle)
        observation = self._guarded(self._screens.present, episode.shown)
        if episode.result:
            episode.close()
        return observation, reward, episode.result is not None, info

    def capture_observation(self) -> Observation:
        """Observe again, as the agent would, without taking a step."""
        shown = self._guarded(self._agents_world().capture)
        return self._guarded(self._screens.present, shown)

    def finish(self, forfeit: Forfeit | None = None) -> Result:
        """End the episode without a further step, unless it is over, and return its result.

        `forfeit` says how the agent failed, if that is why. It is judged all the same.
        """
        expect_argument(forfeit, Forfeit | None, "forfeit is a forkenv.Forfeit")
        check_notes(forfeit.notes if forfeit else None)
        episode = self._running()
        result = self._guarded(episode.finish, forfeit)
        episode.close()
        return result

    def validate(self, actions: Any) -> None:
        """Raise `InvalidAction` if `step` would."""
        self._running().world.validate(self._plan.actions.of_the_agent.parse(actions))

    def evaluate(self) -> Verdict:
        """What the verifiers say now. The episode goes on, as if they had not run."""
        episode = self._agents_world()
        if not self._plan.verifiers.checks:
            raise InputError("the task has no verifier, so there is nothing to evaluate")
        return self._guarded(evaluate, episode)

    def add_secret(self, name: str) -> None:
        """Keep this environment variable's value out of the record from now on.

        The manifest refers to it in `task.metadata`, so a resume needs the variable.
        """
        writer, document = self._running().writer, self._plan.document
        reference = f"${{env:{name}}}"
        if document.with_secrets(reference, ("task",)) == reference:
            raise InputError(f"{name!r} is not the name of an environment variable")
        document.data.setdefault("task", {}).setdefault("metadata", {})[f"${name}"] = reference
        if writer:
            writer.mask_new_secrets()

    def checkpoint(self) -> Checkpoint:
        """Save the world and the episode as they are now."""
        if self._plan.inspect_only:
            raise NotResumable(f"this environment cannot be restored: {self._plan.inspect_only}")
        if self._running().is_broken:
            raise NotResumable("the agent broke this world. Restore an earlier step.")
        return Checkpoint(self._plan, self._guarded(self._running().point), self._temporary_runs)

    def restore(
        self,
        checkpoint: Checkpoint,
        *,
        verify: bool = True,
        allow_changed_pixels: bool = False,
        write_now: bool = False,
    ) -> Observation:
        """Go back to a checkpoint, in a new run. Sets `proof`, or raises `RestoreDiverged`.

        With `allow_changed_pixels` it goes on if the state matches and only pixels differ. The new
        run's folder is made at its first step, or at once with `write_now`.
        """
        expect_argument(checkpoint, Checkpoint, "restore takes what checkpoint() returned")
        self._restore_when_used(checkpoint, verify, allow_changed_pixels)
        episode = self._running()
        episode.world.host.expect_same_restore()
        if write_now:
            self._guarded(episode.announce)
        return self._guarded(self._screens.present, episode.shown)

    def fork(
        self, n: int = 2, *, verify: bool = True, allow_changed_pixels: bool = False
    ) -> list[Env]:
        """`n` new environments at this step, each with its own driver. The caller closes them.

        On a machine, those for which there is no room are restored and proved at their first use.
        """
        check_count(n)
        with self.checkpoint() as checkpoint, contextlib.ExitStack() as on_failure:
            forks = [on_failure.enter_context(self._sibling()) for _ in range(n)]
            for fork in forks:
                fork._restore_when_used(checkpoint, verify, allow_changed_pixels)
            for wave in waves(forks, self._running().world.host.room_for_forks):
                restore_each(wave, Env._running, self._plan.any_thread)
            on_failure.pop_all()
        return forks

    def close(self) -> None:
        """Stop the world and complete the record. Safe twice."""
        self._closed = True
        self._stop(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._closed = True
        self._note_failure(error)
        self._stop(describe(error) if error else None)

    @property
    def task(self) -> Task:
        """With this episode's parameters filled in; before the first, with its own seed's."""
        return self._plan.manifest.task

    @property
    def manifest(self) -> dict[str, Any]:
        """The merged manifest, with secrets as references."""
        return editable(self._plan.document.data)

    @property
    def conditions(self) -> dict[str, dict[str, str]]:
        """Every condition of the manifest, each with its level of each factor, if it has any."""
        found = conditions_of(self._plan.document, self._plan.manifest)
        return {name: condition.levels for name, condition in found.items()}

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
        return self._agents_world().world

    @property
    def capabilities(self) -> frozenset[str]:
        return self._plan.capabilities

    @property
    def modalities(self) -> tuple[str, ...]:
        """The keys of an observation."""
        return (*self._plan.observe, MESSAGES) if self.actors else self._plan.observe

    @property
    def action_types(self) -> Mapping[str, type]:
        return self._plan.actions.of_the_agent.types

    @property
    def all_action_types(self) -> Mapping[str, type]:
        """With those that the driver keeps for the experimenter."""
        return self._plan.actions.types

    @property
    def instruction(self) -> str:
        """The task's instruction, or the driver's for this episode; for `actor`, with its own."""
        if self._episode is None:
            return self.task.instruction
        beginning = self._episode.beginning
        return beginning.actor_instructions.get(self.actor or "", beginning.instruction)

    @property
    def actors(self) -> tuple[str, ...]:
        """The names of the task's actors, if it has several."""
        return tuple(actor.name for actor in self._plan.manifest.actors)

    @property
    def actor(self) -> str | None:
        """Whose turn is next. `observation` and `instruction` are that actor's."""
        return self._plan.manifest.actor_of(self.step_count + 1)

    @property
    def observation(self) -> Observation:
        """A new copy of what the last reset, step or restore returned."""
        return self._screens.present(self._running().shown)

    @property
    def seed(self) -> int | None:
        return self._episode.beginning.seed if self._episode else None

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
        episode = self._running() if self._pending_restore else self._episode
        return episode.proof if episode else None

    @property
    def run_dir(self) -> Path | None:
        """The current run's folder, which a restored run makes at its first step."""
        if self._recording and self._episode and self._episode.writer:
            return self._episode.writer.run_dir
        return self._recording.folders.out if self._recording else None

    def _restore_when_used(self, checkpoint: Checkpoint, verify: bool, allow_pixels: bool) -> None:
        plan, point = checkpoint._fitted_to(self._plan)
        episode = self._begin(plan, point.beginning.seed, point, checkpoint._temporary_runs)
        self._pending_restore = functools.partial(
            episode.restore, point, verify, allow_pixels, self._keep_difference
        )

    def _sibling(self) -> Env:
        """An environment like this one, not yet started, whose runs go beside this one's."""
        return Env(self._plan, self.fast_io, self._recording, self._sinks)

    @property
    def _is_inherited(self) -> bool:
        return self._owner not in (None, os.getpid())

    def _check_usable(self) -> None:
        if self._closed:
            raise NotRunning("this environment is closed")
        if self._is_inherited:
            raise NotRunning(
                f"this environment was started in process {self._owner}, of which this one is a"
                " forked copy. Call from_config in the worker; to go on from a step, pass it"
                " env.checkpoint() and restore that."
            )

    def _begin(
        self,
        plan: Plan,
        seed: int,
        point: RestorePoint | None = None,
        parents: tuple[Scratch, ...] = (),
    ) -> Episode:
        self._check_usable()
        self._owner, self._pending_restore = os.getpid(), None
        if self._episode:
            self._episode.close()
            if self._episode.is_broken:
                self._stop(None)
        self._world = self._world or LiveWorld(plan)
        self._plan = self._world.host.plan = plan
        recording = self._recording
        if recording is None and plan.verifiers.reads_earlier_steps:
            self._temporary_runs = (*parents, light_scratch())
            recording = Recording(
                RunFolders(self._temporary_runs[-1].path, ""),
                True,
                self.fast_io,
                stands_alone=False,
            )
        writer = RunWriter(plan, recording) if recording else None
        self._screens.close()
        self._screens = Screens(self.fast_io, writer)
        self._episode = Episode(self._world, seed, point, writer, self._plan.sinks + self._sinks)
        return self._episode

    def _running(self) -> Episode:
        self._check_usable()
        if self._episode is None:
            raise NotRunning("call reset first")
        if self._world is None:
            raise NotRunning("the episode ended in an error; call reset or restore")
        if restore := self._pending_restore:
            self._pending_restore = None
            self._guarded(restore)
        return self._episode

    def _agents_world(self) -> Episode:
        """The episode, with nothing in its world that verifiers wrote."""
        episode = self._running()
        self._guarded(episode.undo_judging)
        return episode

    def _guarded(self, work: Callable[..., T], *arguments: Any) -> T:
        """After a failure or Ctrl-C nobody knows the world's state, so it is stopped."""
        try:
            return work(*arguments)
        except Forfeit as forfeit:  # Something that the agent left running broke the world.
            if self._episode and self._episode.result is None:
                self.finish(forfeit)
            raise
        except BaseException as error:
            try:
                self._stop(describe(error))
            except ForkenvError as also:
                error.add_note(f"Then, while stopping: {also}")
            raise

    def _stop(self, error: str | None) -> None:
        if self._is_inherited:  # The world and the run are still the parent's.
            return
        world, self._world, self._pending_restore = self._world, None, None
        self._screens.close()
        try:
            if self._episode:
                self._episode.close(error)
                if world and error and self._episode.writer:
                    self._episode.writer.abandon()
        finally:
            if world:
                world.close()

    def _note_failure(self, error: BaseException | None) -> None:
        if isinstance(error, AgentError) and self._episode:
            check_notes(error.notes)
            self._episode.failure_notes = error.notes

    def _keep_difference(self, step: int, picture: Frame) -> Path | None:
        recording = self._recording
        return recording.folders.keep_difference(step, picture.png()) if recording else None


GymAnythingEnv = Env
