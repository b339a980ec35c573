"""A running driver, with the parts that the core does for every one of them."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import Any

import attrs

from forkenv.actions.common import AskUser, Done, SendMessage, Wait
from forkenv.actions.space import Action
from forkenv.contract.events import Input, Move
from forkenv.contract.observation import checked_observation, editable
from forkenv.contract.records import QUIET, UNSETTLED, Snapshot
from forkenv.contract.task import Task
from forkenv.contract.values import (
    ActionResult,
    CommandResult,
    Covered,
    EditResponse,
    Observation,
    Settling,
    Verdict,
    Volatile,
)
from forkenv.machines.host import Host, SavedWorld, StartArguments
from forkenv.machines.local import LocalHost
from forkenv.planning.plan import Plan
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.descriptors import allow_more_files
from forkenv.plumbing.errors import InvalidAction, brief, suggest
from forkenv.plumbing.structuring import Invalid, structure
from forkenv.record.layout import FORMAT
from forkenv.world.setup import setup_of
from forkenv.world.state_probes import Execute, run_state_probes

# A patient wait may last this many times `settle_timeout_s`.
PATIENCE = 5
_THE_CORES_OWN = (AskUser, Done, SendMessage, Wait)
_DELIVERED = ActionResult()
_NOTHING_COVERED = Covered()


class LiveWorld:
    """The engine's side of a `World`: it also resets, validates, saves and loads."""

    def __init__(self, plan: Plan) -> None:
        self.host = _host_for(plan)
        self.has = self.host.driver.has
        self._fault = self.host.driver.fault
        self.seed = self.task.seed
        self.edit_response: EditResponse | None = None
        self.run_format = FORMAT
        asked = plan.manifest.environment.observe
        self._own_actions = frozenset(self.host.driver.call("actions", observe=asked) or ())
        self._screen_size: tuple[int, int] | None = None
        self._opens_step = True
        self._actor: str | None = None

    @property
    def plan(self) -> Plan:
        return self.host.plan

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
        return self.host.instance

    @property
    def as_agent(self) -> LiveWorld:
        return self

    def reset(self, seed: int) -> str:
        """Enter the start state, and return the instruction."""
        self.seed = seed
        allow_more_files()
        with self.host.in_phase("setup"):
            instruction = self.host.start(self._start_arguments(), setup_of(self, self.plan))
        if not isinstance(instruction, str | None):
            raise self._fault(f"returned {brief(instruction)} from reset, not an instruction")
        return instruction or self.task.instruction

    def instruct(self, instruction: str) -> None:
        self.host.call("instruct", instruction=instruction)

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
            if isinstance(action.value, SendMessage) and (to := action.value.to) is not None:
                names = [actor.name for actor in self.plan.manifest.actors]
                if to not in names:
                    raise InvalidAction(f'there is no actor "{to}". {suggest(to, names)}')
            if self.has("validate") and self._reaches_driver(action):
                self.host.call("validate", action=action.lowered)

    def begin_step(self, number: int | None) -> None:
        """The actions from here on are those of this step; or, with None, of no agent."""
        self._opens_step = True
        self._actor = None if number is None else self.plan.manifest.actor_of(number)

    def perform(
        self, action: Action, time_left: float = math.inf, target: Any = None, hurried: bool = False
    ) -> ActionResult:
        if not self._reaches_driver(action):
            if isinstance(action.value, Wait):
                time.sleep(max(0, min(action.value.seconds, time_left)))
            return _DELIVERED
        opens_step, self._opens_step = self._opens_step, False
        try:
            result = self.host.call(
                "act",
                action=action.lowered,
                target=target,
                hurried=hurried,
                opens_step=opens_step,
                actor=self._actor,
            )
        except InvalidAction as error:  # Too late to refuse the batch, and not the world's fault.
            return ActionResult(ok=False, error=str(error))
        if result is None:
            return _DELIVERED
        if not isinstance(result, ActionResult):
            raise self._fault(f"returned {brief(result)} from act, not an ActionResult")
        return result

    def play(self, actions: Any, step: int | None = None) -> list[ActionResult]:
        self.begin_step(step)
        return [self.perform(action) for action in self.plan.actions.parse(actions)]

    def settle(self) -> bool:
        return bool(self.wait_for_rest())

    def wait_for_rest(self, patient: bool = False) -> Settling:
        if not self.has("settle"):
            return QUIET
        timeout = self.plan.settle_timeout_s * (PATIENCE if patient else 1)
        answer = self.host.call("settle", timeout=timeout, patient=patient)
        if isinstance(answer, Settling):
            return answer
        return Settling.timed_out() if answer is False else QUIET

    @property
    def without_waiting(self) -> Settling:
        """What is known of the world's rest when nobody has waited for it."""
        return UNSETTLED if self.has("settle") else QUIET

    def observe(self, modalities: tuple[str, ...] | None = None) -> Observation:
        modalities = self.plan.observe if modalities is None else modalities
        returned = self.host.call("observe", modalities=modalities)
        try:
            observation = checked_observation(returned, modalities)
        except ValueError as error:
            raise self._fault(f"failed in observe: {error}") from None
        if "screen" in observation:
            self._screen_size = observation["screen"].size
        return observation

    def state(self, execute: Execute | None = None) -> Any:
        """`execute` runs the manifest's state commands, if they are not to run as usual."""
        own = self._plain_copy(self.host.call("state"), "state")
        probed = run_state_probes(execute or self.execute, self.plan.manifest.environment)
        return _joined(own, probed)

    def snapshot(self, settling: Settling) -> Snapshot:
        """A snapshot that shares nothing with the driver."""
        observation = self.observe()
        if "structured" in observation:
            observation["structured"] = self._plain_copy(observation["structured"], "observe")
        return self.snapshot_with(observation, settling)

    def snapshot_with(self, observation: Observation, settling: Settling) -> Snapshot:
        """A snapshot around what was just observed."""
        own = self._plain_copy(self.host.call("state"), "state")
        probed = run_state_probes(self.execute, self.plan.manifest.environment)
        covered = self._covered()
        if "state" in covered.blanked:
            blanked = {**covered.blanked, "state": _joined(covered.blanked["state"], probed)}
            covered = attrs.evolve(covered, blanked=blanked)
        return Snapshot(observation, _joined(own, probed), settling, covered)

    def volatile(self) -> tuple[Volatile, ...]:
        try:
            declared = structure(list(self.host.call("volatile") or ()), tuple[Volatile, ...])
        except Invalid as error:
            raise self._fault(f"failed in volatile: {error}") from None
        return declared + self.plan.manifest.environment.volatile

    def load(self, saved: SavedWorld, seed: int) -> None:
        self.seed = seed
        allow_more_files()
        self.host.restore(saved, self._start_arguments())

    def save_and_restore(self) -> None:
        self.load(self.host.save(0), self.seed)

    def evaluate(self) -> Verdict:
        verdict = self.host.call("evaluate")
        if not isinstance(verdict, Verdict):
            raise self._fault(f"returned {brief(verdict)} from evaluate, not a Verdict")
        return verdict

    def execute(self, command: str, timeout: float = 60.0) -> CommandResult:
        result = self._shell("execute", command=command, timeout=timeout)
        if not isinstance(result, CommandResult):
            raise self._fault(f"returned {brief(result)} from execute, not a CommandResult")
        return result

    def read_file(self, path: str) -> bytes:
        data = self._shell("read_file", path=path)
        if not isinstance(data, bytes):
            raise self._fault(f"returned {brief(data)} from read_file, not bytes")
        return data

    def write_file(self, path: str, data: bytes) -> None:
        self._shell("write_file", path=path, data=data)

    def close(self) -> None:
        self.host.close()

    def _plain_copy(self, value: Any, hook: str) -> Any:
        with self.host.plain_values(hook):
            return PLAIN.decode(PLAIN.encode(value))

    def _covered(self) -> Covered:
        if not self.has("locate"):
            return _NOTHING_COVERED
        rules = tuple(rule for rule in self.volatile() if rule.text or rule.selector)
        covered = (
            self.host.call("locate", rules=rules, observe=self.plan.observe) if rules else None
        )
        if covered is None:
            return _NOTHING_COVERED
        if not isinstance(covered, Covered):
            raise self._fault(f"returned {brief(covered)} from locate, not a Covered")
        return Covered(tuple(covered.regions), self._plain_copy(covered.blanked, "locate"))

    def _shell(self, hook: str, **arguments: Any) -> Any:
        if "shell" not in self.plan.capabilities:
            raise self._fault(f'has no "shell", which {hook} needs')
        return self.host.call(hook, **arguments)

    def _reaches_driver(self, action: Action) -> bool:
        return action.name in self._own_actions or not isinstance(action.value, _THE_CORES_OWN)

    def _start_arguments(self) -> StartArguments:
        return StartArguments(
            seed=self.seed,
            task=self.task,
            edit_response=self.edit_response,
            observe=self.plan.observe,
            run_format=self.run_format,
            volatile=self.plan.manifest.environment.volatile,
        )


def _host_for(plan: Plan) -> Host:
    if plan.placement is None:
        return LocalHost(plan)
    from forkenv.machines.sandboxed import SandboxHost  # Most programs never need it.

    return SandboxHost(plan, plan.placement)


def _joined(own: Any, probed: dict[str, Any]) -> Any:
    """The driver's state, and what the manifest's commands and folders add to it."""
    if not probed:
        return own
    if own is None:
        return probed
    return own | probed if type(own) is dict else {"driver": own} | probed
