"""A running driver, with the parts that the core does for every one of them."""

from __future__ import annotations

import contextlib
import itertools
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from forkenv.actions.common import AskUser, Done, Wait
from forkenv.actions.space import Action
from forkenv.contract.events import Input, Move
from forkenv.contract.observation import checked_observation, editable
from forkenv.contract.task import Task
from forkenv.contract.values import (
    ActionResult,
    CommandResult,
    Covered,
    EditResponse,
    Observation,
    Settling,
    Setup,
    Verdict,
    Volatile,
)
from forkenv.engine.setup import run_setup
from forkenv.engine.state_probes import run_state_probes
from forkenv.planning.plan import Plan
from forkenv.plumbing.codec import PLAIN, Unencodable
from forkenv.plumbing.errors import InvalidAction, RequirementError, brief
from forkenv.plumbing.process import Scratch
from forkenv.plumbing.structuring import Invalid, structure
from forkenv.proof.snapshot import (
    QUIET,
    UNSETTLED,
    Played,
    Saved,
    Snapshot,
    Unfinished,
    new_saved_folder,
)
from forkenv.record.layout import FORMAT

# A patient wait may last this many times `settle_timeout_s`.
PATIENCE = 5
_THE_CORES_OWN = (AskUser, Done, Wait)
_DELIVERED = ActionResult()
_NOTHING_COVERED = Covered()


class LiveWorld:
    """The engine's side of a `World`: it also resets, validates, saves and loads."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.hooks = plan.new_driver()
        if plan.placement:
            from forkenv.engine.hosting.proxy import hosted  # Most programs never need it.

            self.hooks = hosted(plan, self.hooks)
        if plan.watch:
            plan.watch(self.hooks)
        self.seed = self.task.seed
        self.edit_response: EditResponse | None = None
        self.run_format = FORMAT
        asked = plan.manifest.environment.observe
        self._own_actions = frozenset(self.hooks.call("actions", observe=asked) or ())
        self._screen_size: tuple[int, int] | None = None
        self._scratch: Scratch | None = None
        self._restored_from: Saved | None = None
        self._being_written: list[Saved] = []

    @property
    def task(self) -> Task:
        return self.plan.manifest.task

    @property
    def manifest(self) -> dict[str, Any]:
        return editable(self.plan.document.data)

    @property
    def modalities(self) -> tuple[str, ...]:
        return self.plan.modalities

    @property
    def driver(self) -> Any:
        if self.plan.placement:
            raise RequirementError(f"world.driver cannot be used: {self.plan.placement.no_driver}")
        return self.hooks.instance

    def reset(self, seed: int) -> str:
        """Enter the start state, and return the instruction."""
        self.seed = seed
        setup = Setup(lambda: run_setup(self, self.plan), lambda: self.plan.setup_key(seed))
        instruction = self.hooks.call("reset", setup=setup, **self._context("reset", seed))
        self._restored_from = None
        if not self.hooks.takes("reset", "setup"):
            setup()
        if not isinstance(instruction, str | None):
            raise self.hooks.fault(f"returned {brief(instruction)} from reset, not an instruction")
        return instruction or self.task.instruction

    def validate(self, actions: Sequence[Action]) -> None:
        for action in actions:
            if isinstance(action.lowered, Input) and self._screen_size:
                width, height = self._screen_size
                for event in action.lowered.events:
                    if isinstance(event, Move) and not (event.x < width and event.y < height):
                        raise InvalidAction(
                            f"invalid {action.name}: ({event.x}, {event.y}) is outside the"
                            f" {width}x{height} screen"
                        )
            if self.hooks.has("validate") and self._reaches_driver(action):
                self.hooks.call("validate", action=action.lowered)

    def perform(
        self, action: Action, time_left: float = math.inf, target: Any = None, hurried: bool = False
    ) -> ActionResult:
        if not self._reaches_driver(action):
            if isinstance(action.value, Wait):
                time.sleep(max(0, min(action.value.seconds, time_left)))
            return _DELIVERED
        result = self.hooks.call("act", action=action.lowered, target=target, hurried=hurried)
        if result is None:
            return _DELIVERED
        if not isinstance(result, ActionResult):
            raise self.hooks.fault(f"returned {brief(result)} from act, not an ActionResult")
        return result

    def play(self, actions: Any) -> list[ActionResult]:
        return [self.perform(action) for action in self.plan.actions.parse(actions)]

    def replay(self, played: Played) -> Settling:
        """Play a recorded step again, on the elements that it reached then."""
        actions = self.plan.actions.parse(played.actions)
        for action, target in itertools.zip_longest(actions, played.targets):
            self.perform(action, target=target)
        return self.wait_for_rest(played.patient)

    def settle(self) -> bool:
        return bool(self.wait_for_rest())

    def wait_for_rest(self, patient: bool = False) -> Settling:
        if not self.hooks.has("settle"):
            return QUIET
        timeout = self.plan.settle_timeout_s * (PATIENCE if patient else 1)
        answer = self.hooks.call("settle", timeout=timeout, patient=patient)
        if isinstance(answer, Settling):
            return answer
        return Settling.timed_out() if answer is False else QUIET

    @property
    def without_waiting(self) -> Settling:
        """What is known of the world's rest when nobody has waited for it."""
        return UNSETTLED if self.hooks.has("settle") else QUIET

    def observe(self, modalities: tuple[str, ...] | None = None) -> Observation:
        modalities = self.plan.observe if modalities is None else modalities
        returned = self.hooks.call("observe", modalities=modalities)
        try:
            observation = checked_observation(returned, modalities)
        except ValueError as error:
            raise self.hooks.fault(f"failed in observe: {error}") from None
        if "screen" in observation:
            self._screen_size = observation["screen"].size
        return observation

    def state(self) -> Any:
        own = self._plain_copy(self.hooks.call("state"), "state")
        return _joined(own, run_state_probes(self, self.plan.manifest.environment))

    def snapshot(self, settling: Settling) -> Snapshot:
        """A snapshot that shares nothing with the driver."""
        observation = self.observe()
        if "structured" in observation:
            observation["structured"] = self._plain_copy(observation["structured"], "observe")
        return self.snapshot_with(observation, settling)

    def snapshot_with(self, observation: Observation, settling: Settling) -> Snapshot:
        """A snapshot around what was just observed."""
        own = self._plain_copy(self.hooks.call("state"), "state")
        probed = run_state_probes(self, self.plan.manifest.environment)
        covered = self._covered()
        if "state" in covered.blanked:
            blanked = {**covered.blanked, "state": _joined(covered.blanked["state"], probed)}
            covered = attrs.evolve(covered, blanked=blanked)
        return Snapshot(observation, _joined(own, probed), settling, covered)

    def volatile(self) -> tuple[Volatile, ...]:
        try:
            declared = structure(list(self.hooks.call("volatile") or ()), tuple[Volatile, ...])
        except Invalid as error:
            raise self.hooks.fault(f"failed in volatile: {error}") from None
        return declared + self.plan.manifest.environment.volatile

    def save(self, step: int, just_reset: bool = False) -> Saved:
        wanted = any(self.hooks.takes(hook, "directory") for hook in ("checkpoint", "restore"))
        folder = new_saved_folder() if wanted else None
        directory = folder.path if folder else None
        value = self.hooks.call("checkpoint", directory=directory, just_reset=just_reset)
        if isinstance(value, Unfinished):
            # The folder must last while it is written, even if the checkpoint is dropped at once.
            saved = Saved(step, PLAIN.encode(value.value), folder, value.writing)
            earlier = [one for one in self._being_written if not one.is_complete]
            self._being_written = [*earlier, saved]
            return saved
        with self.plain_values("checkpoint"):
            return Saved(step, PLAIN.encode(value), folder)

    def load(self, saved: Saved, seed: int) -> None:
        self.seed = seed
        saved.wait()
        self.hooks.call(
            "restore",
            checkpoint=PLAIN.decode(saved.value),
            directory=saved.folder.path if saved.folder else None,
            **self._context("restore", seed),
        )
        self._restored_from = saved  # The driver may go on reading its folder.

    def save_and_restore(self) -> None:
        self.load(self.save(0), self.seed)

    def evaluate(self) -> Verdict:
        verdict = self.hooks.call("evaluate")
        if not isinstance(verdict, Verdict):
            raise self.hooks.fault(f"returned {brief(verdict)} from evaluate, not a Verdict")
        return verdict

    def execute(self, command: str, timeout: float = 60.0) -> CommandResult:
        result = self._shell("execute", command=command, timeout=timeout)
        if not isinstance(result, CommandResult):
            raise self.hooks.fault(f"returned {brief(result)} from execute, not a CommandResult")
        return result

    def read_file(self, path: str) -> bytes:
        data = self._shell("read_file", path=path)
        if not isinstance(data, bytes):
            raise self.hooks.fault(f"returned {brief(data)} from read_file, not bytes")
        return data

    def write_file(self, path: str, data: bytes) -> None:
        self._shell("write_file", path=path, data=data)

    def close(self) -> None:
        try:
            self.hooks.call("close")
        finally:
            if self._scratch:
                self._scratch.remove()
            self._scratch = self._restored_from = None
            self._being_written = []

    @contextlib.contextmanager
    def plain_values(self, hook: str) -> Iterator[None]:
        try:
            yield
        except Unencodable as error:
            raise self.hooks.fault(f"failed in {hook}: {error}") from None
        except RecursionError:
            raise self.hooks.fault(
                f"failed in {hook}: a value is nested too deeply, or holds itself"
            ) from None

    def _plain_copy(self, value: Any, hook: str) -> Any:
        with self.plain_values(hook):
            return PLAIN.decode(PLAIN.encode(value))

    def _covered(self) -> Covered:
        if not self.hooks.has("locate"):
            return _NOTHING_COVERED
        rules = tuple(rule for rule in self.volatile() if rule.text or rule.selector)
        covered = (
            self.hooks.call("locate", rules=rules, observe=self.plan.observe) if rules else None
        )
        if covered is None:
            return _NOTHING_COVERED
        if not isinstance(covered, Covered):
            raise self.hooks.fault(f"returned {brief(covered)} from locate, not a Covered")
        return Covered(tuple(covered.regions), self._plain_copy(covered.blanked, "locate"))

    def _shell(self, hook: str, **arguments: Any) -> Any:
        if "shell" not in self.plan.capabilities:
            raise self.hooks.fault(f'has no "shell", which {hook} needs')
        return self.hooks.call(hook, **arguments)

    def _reaches_driver(self, action: Action) -> bool:
        return action.name in self._own_actions or not isinstance(action.value, _THE_CORES_OWN)

    def _context(self, hook: str, seed: int) -> Mapping[str, Any]:
        workdir: Path | None = None
        if self.hooks.takes(hook, "workdir"):
            self._scratch = self._scratch or Scratch()
            workdir = self._scratch.path
        return {
            "seed": seed,
            "task": self.task,
            "workdir": workdir,
            "edit_response": self.edit_response,
            "observe": self.plan.observe,
            "run_format": self.run_format,
            "volatile": self.plan.manifest.environment.volatile,
        }


def _joined(own: Any, probed: dict[str, Any]) -> Any:
    """The driver's state, and what the manifest's commands and folders add to it."""
    if not probed:
        return own
    if own is None:
        return probed
    return own | probed if type(own) is dict else {"driver": own} | probed
