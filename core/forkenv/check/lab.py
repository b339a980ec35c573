"""The worlds and reference runs that the checks share."""

from __future__ import annotations

import contextlib
import copy
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs

from forkenv.actions.common import Done
from forkenv.check.report import Differs, Request, Skip
from forkenv.contract.frame import Frame
from forkenv.contract.records import QUIET, Snapshot
from forkenv.contract.values import Observation, Settling
from forkenv.machines.host import SavedWorld
from forkenv.manifest.filling import with_parameters
from forkenv.manifest.formats import read_document
from forkenv.manifest.model import Manifest
from forkenv.planning.plan import Plan
from forkenv.planning.preflight import preflight
from forkenv.planning.profile import DriverProfile
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import InputError
from forkenv.plumbing.files import tree_digests
from forkenv.proof.comparison import Comparison
from forkenv.restore.replay import await_match
from forkenv.world.live import LiveWorld

A_CLOCK_TICKS_S = 1.1


@attrs.frozen
class Seen:
    """A world after a step. `outcome` is each action's (ok, reward, terminated)."""

    snapshot: Snapshot
    outcome: list[tuple[bool, float | None, bool]] | None = None
    saved: SavedWorld | None = None
    files: dict[str, str] | None = None

    def files_now(self) -> dict[str, str] | None:
        return tree_digests(self.saved.folder.path) if self.saved and self.saved.folder else None


class Lab:
    def __init__(
        self, request: Request, watch: Callable[[str], contextlib.AbstractContextManager[object]]
    ) -> None:
        self.request = request
        self.run_dir = Path(request.folder, "run")
        overrides = PLAIN.decode(request.overrides)
        self.document = with_parameters(read_document(request.manifest, request.task_id, overrides))
        self.manifest = self.document.get((), Manifest)
        self.seed = self.manifest.task.seed
        self.length: int | None = None
        """How many of the task's actions are played before its episode ends, once known."""
        self.points: list[int] = []
        """The steps at which restoration is checked, once chosen."""
        self._watch = watch

    @functools.cached_property
    def plan(self) -> Plan:
        """Without interventions: it is the driver that is checked."""
        plan = preflight(self.document)
        untreated = attrs.evolve(plan.treatment, scheduled=(), setup_changes={})
        return attrs.evolve(plan, watch=self._watch, treatment=untreated, sinks=())

    @property
    def offered_capabilities(self) -> frozenset[str]:
        """The driver's own and its machine's, without what the manifest adds."""
        return DriverProfile.of(
            self.document, self.plan.new_driver(), self.plan.placement
        ).capabilities

    @contextlib.contextmanager
    def world(self, reset: bool = True) -> Iterator[LiveWorld]:
        world = LiveWorld(self.plan)
        try:
            if reset:
                self.reset(world)
            yield world
        finally:
            # Whether `close` works has checks of its own, and must not hide this one's result.
            with contextlib.suppress(Exception):
                world.close()

    def reset(self, world: LiveWorld) -> None:
        world.instruct(world.reset(self.seed))
        world.settle()

    def walk(self, world: LiveWorld, start: int = 0) -> Iterator[tuple[int, Any, Settling]]:
        """Play on from a step. Yields (step, outcome, settling), first for the start itself."""
        yield start, None, world.wait_for_rest()
        script = self.manifest.task.actions[: self.manifest.task.max_steps]
        for step, raw in enumerate(script[start : self.length], start + 1):
            outcome = [(bool(r.ok), r.reward, bool(r.terminated)) for r in world.play(raw, step)]
            yield step, outcome, world.wait_for_rest()
            is_done = any(isinstance(action.value, Done) for action in self.plan.actions.parse(raw))
            if is_done or any(terminated for _, _, terminated in outcome):
                return

    def record(self, world: LiveWorld, save_at: Sequence[int] = ()) -> list[Seen]:
        trace = []
        for step, outcome, settling in self.walk(world):
            snapshot = frozen(world.snapshot(settling))
            saved = world.host.save(step) if step in save_at else None
            if saved:
                saved.wait()
            seen = Seen(snapshot, outcome, saved)
            trace.append(attrs.evolve(seen, files=seen.files_now()))
        return trace

    @functools.cached_property
    def reference(self) -> list[Seen]:
        """The task's actions, played on a new instance."""
        with self.world() as world:
            return self.record(world)

    def choose_points(self) -> None:
        assert self.length is not None
        steps, chosen = range(self.length + 1), self.request.restore_points
        for step in chosen or ():
            if not -len(steps) <= step < len(steps):
                raise InputError(
                    f"--restore-points: the task has steps 0 to {steps[-1]}, not {step}"
                )
        self.points = sorted({steps[step] for step in chosen}) if chosen else list(steps)

    def match(self, world: LiveWorld, expected: Snapshot, when: str) -> None:
        found, comparison = await_match(world, expected, QUIET)
        if comparison.differs:
            raise Differs(
                f"{when}, expected the same world; saw {comparison}",
                only_pixels=not comparison.values,
                changes_by_itself=_changes_by_itself(world, found, comparison),
            )
        if not comparison.compared:
            raise Skip(f"nothing could be compared: {'; '.join(comparison.ignored)}")

    def follow(self, world: LiveWorld, trace: Sequence[Seen], start: int, when: str) -> None:
        """Play on from `start`, and expect what `trace` saw after each later step.

        Where nothing is ever replayed, a world may go its own way; only the outcomes must agree.
        """
        for step, outcome, _ in self.walk(world, start):
            if step > start:
                expected = trace[step].outcome
                if expected is not None and outcome != expected:
                    raise AssertionError(
                        f"{when}, at step {step} expected (ok, reward, terminated) to be"
                        f" {expected}; saw {outcome}"
                    )
                if self.plan.ever_replays:
                    self.match(world, trace[step].snapshot, f"{when}, at step {step}")

    def need_restoration(self) -> None:
        if self.plan.inspect_only:
            raise Skip(f'restore is "off": {self.plan.inspect_only}')

    def need_determinism(self) -> None:
        self.need_restoration()
        if not self.plan.ever_replays:
            raise Skip("its machine saves every step, so the world need not be deterministic")

    def need_checkpoints(self) -> None:
        self.need_restoration()
        if self.plan.restore != "native":
            raise Skip('restore = "replay" takes no checkpoints')

    def need_actions(self) -> None:
        if not self.manifest.task.actions:
            raise Skip("the task lists no actions; give it a known solution in task.actions")


def _changes_by_itself(world: LiveWorld, found: Snapshot, difference: Comparison) -> bool:
    """Whether what differed stays the same when looked at twice, and changes as time passes."""
    looks = [frozen(found)]

    def changed_fields() -> set[str]:
        looks.append(frozen(world.snapshot(QUIET)))
        change = Comparison.of(looks[-2], looks[-1], world.volatile())
        return change.fields.keys() & difference.fields.keys()

    # Twice, since a clock may tick between two looks, but not between three.
    if changed_fields() and changed_fields():
        return False  # It is the looking that changes it.
    time.sleep(A_CLOCK_TICKS_S)
    return bool(changed_fields())


def frozen(snapshot: Snapshot) -> Snapshot:
    """A copy that even a driver which breaks its promises cannot change."""
    return attrs.evolve(snapshot, observation=deep_copy(snapshot.observation))


def deep_copy(observation: Observation) -> Observation:
    return {
        name: Frame.of(value.image()) if isinstance(value, Frame) else copy.deepcopy(value)
        for name, value in observation.items()
    }
