"""A running driver, with the parts that the core does for every one of them."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forkenv.actions.common import Done, Wait
from forkenv.contract.events import Input, Move
from forkenv.contract.observation import checked_observation, editable
from forkenv.contract.values import (
    ActionResult,
    CommandResult,
    EditResponse,
    Observation,
    Setup,
    Verdict,
    Volatile,
)
from forkenv.engine.setup import run_setup
from forkenv.plumbing.codec import PLAIN, Unencodable
from forkenv.plumbing.errors import InvalidAction, brief
from forkenv.plumbing.process import Scratch
from forkenv.plumbing.structuring import Invalid, structure
from forkenv.proof.snapshot import Saved, Snapshot, new_saved_folder

if TYPE_CHECKING:
    from forkenv.actions.space import Action
    from forkenv.planning.plan import Plan

_DELIVERED = ActionResult()


class LiveWorld:
    """The engine's side of a `World`: it also resets, validates, saves and loads."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.task = plan.manifest.task
        self.hooks = plan.new_driver()
        self.edit_response: EditResponse | None = None
        self._own_actions = frozenset(self.hooks.call("actions") or ())
        self._screen_size: tuple[int, int] | None = None
        self._scratch: Scratch | None = None
        self._restored_from: Saved | None = None

    @property
    def manifest(self) -> dict[str, Any]:
        return editable(self.plan.document.data)

    @property
    def modalities(self) -> tuple[str, ...]:
        return self.plan.modalities

    @property
    def driver(self) -> Any:
        return self.hooks.instance

    def reset(self, seed: int) -> str:
        """Enter the start state, and return the instruction."""
        setup = Setup(lambda: run_setup(self), lambda: self.plan.setup_key)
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

    def perform(self, action: Action, time_left: float = math.inf) -> ActionResult:
        if not self._reaches_driver(action):
            if isinstance(action.value, Wait):
                time.sleep(max(0, min(action.value.seconds, time_left)))
            return _DELIVERED
        result = self.hooks.call("act", action=action.lowered)
        if result is None:
            return _DELIVERED
        if not isinstance(result, ActionResult):
            raise self.hooks.fault(f"returned {brief(result)} from act, not an ActionResult")
        return result

    def play(self, actions: Any) -> list[ActionResult]:
        return [self.perform(action) for action in self.plan.actions.parse(actions)]

    def settle(self, wait: bool = True) -> bool:
        """Whether the world is known to be quiet."""
        if not (wait and self.hooks.has("settle")):
            return not self.hooks.has("settle")
        timeout = self.plan.manifest.environment.settle_timeout_s
        return self.hooks.call("settle", timeout=timeout) is not False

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
        with self.plain_values("state"):
            state = PLAIN.decode(PLAIN.encode(self.hooks.call("state")))
        if commands := self.plan.manifest.environment.state_commands:
            state = state if isinstance(state, dict) else {} if state is None else {"driver": state}
            for name, command in commands.items():
                try:
                    ran = self.execute(command)
                except TimeoutError:
                    raise self.hooks.fault(f'timed out on state command "{name}"') from None
                output = ran.stdout.rstrip("\n")
                state[name] = {"failed": ran.failure()} if ran.returncode else output
        return state

    def snapshot(self, settled: bool) -> Snapshot:
        """A snapshot that shares nothing with the driver."""
        observation = self.observe()
        if "structured" in observation:
            with self.plain_values("observe"):
                observation["structured"] = PLAIN.decode(PLAIN.encode(observation["structured"]))
        return Snapshot(observation, self.state(), settled)

    def volatile(self) -> tuple[Volatile, ...]:
        try:
            declared = structure(list(self.hooks.call("volatile") or ()), tuple[Volatile, ...])
        except Invalid as error:
            raise self.hooks.fault(f"failed in volatile: {error}") from None
        return declared + self.plan.manifest.environment.volatile

    def save(self, step: int, just_reset: bool = False) -> Saved:
        wanted = any(self.hooks.takes(hook, "directory") for hook in ("checkpoint", "restore"))
        folder = new_saved_folder() if wanted else None
        value = self.hooks.call(
            "checkpoint", directory=folder and folder.path, just_reset=just_reset
        )
        with self.plain_values("checkpoint"):
            return Saved(step, PLAIN.encode(value), folder)

    def load(self, saved: Saved, seed: int) -> None:
        self.hooks.call(
            "restore",
            checkpoint=PLAIN.decode(saved.value),
            directory=saved.folder and saved.folder.path,
            **self._context("restore", seed),
        )
        self._restored_from = saved  # The driver may go on reading its folder.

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

    @contextlib.contextmanager
    def plain_values(self, hook: str) -> Iterator[None]:
        try:
            yield
        except Unencodable as error:
            raise self.hooks.fault(f"failed in {hook}: {error}") from None

    def _shell(self, hook: str, **arguments: Any) -> Any:
        if "shell" not in self.plan.capabilities:
            raise self.hooks.fault(f'has no "shell", which {hook} needs')
        return self.hooks.call(hook, **arguments)

    def _reaches_driver(self, action: Action) -> bool:
        return action.name in self._own_actions or not isinstance(action.value, Done | Wait)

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
        }
