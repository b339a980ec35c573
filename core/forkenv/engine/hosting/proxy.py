"""The driver that the engine sees when the real one runs in a machine. Its hooks cross over."""

from __future__ import annotations

import collections
import logging
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.actions.common import Wait
from forkenv.actions.input import InputAction
from forkenv.contract.hookspecs import hookimpl
from forkenv.contract.task import Task
from forkenv.contract.values import SCREENS, EditResponse, Observation, Setup, Volatile
from forkenv.engine.hosting import crossing
from forkenv.engine.hosting.contents import contents_of, driver_source
from forkenv.engine.hosting.session import Session
from forkenv.engine.hosting.starts import Start
from forkenv.planning.driver import HOOK_PARAMETERS, Driver
from forkenv.planning.plan import Plan
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import DriverError, NotResumable, SetupError
from forkenv.plumbing.files import sha256
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import unstructure
from forkenv.proof.snapshot import Unfinished, new_saved_folder

MACHINE_HOOKS = ("checkpoint", "restore", "execute", "read_file", "write_file", "close")
# Starting a world may take this many times longer than any other call.
_START_FACTOR = 5
_log = logging.getLogger(__name__)


def hosted(plan: Plan, local: Driver) -> Driver:
    """`local` was never started. It answers what a driver can say before it starts."""
    hooks = [hook for hook in HOOK_PARAMETERS if local.has(hook) or hook in MACHINE_HOOKS]
    return Driver(local.name, Proxy(plan, local), only=hooks)


class Proxy:
    def __init__(self, plan: Plan, local: Driver) -> None:
        assert plan.placement
        self._plan, self._placement, self._local = plan, plan.placement, local
        self._opened: Session | None = None
        self._screens: dict[str, crossing.ScreenReceiver] = collections.defaultdict(
            crossing.ScreenReceiver
        )
        self._can_edit = False

    @hookimpl
    def capabilities(self) -> Collection[str]:
        return self._plan.capabilities

    @hookimpl
    def actions(self, observe: tuple[str, ...] | None) -> Any:
        return self._local.call("actions", observe=observe)

    @hookimpl
    def reset(
        self,
        seed: int,
        task: Task,
        setup: Setup,
        edit_response: EditResponse | None,
        observe: tuple[str, ...],
        run_format: int,
        volatile: tuple[Volatile, ...],
    ) -> str | None:
        # A run that edits nothing may be resumed under a condition that does.
        self._can_edit = edit_response is not None or self._plan.treatment.may_edit_responses
        self._open_session()
        self._session.edit_response = edit_response
        self._screens.clear()
        arguments = {
            "seed": seed if self._local.takes("reset", "seed") else 0,
            "task": _without_answers(task) if self._local.takes("reset", "task") else {},
            "setup": setup.key,
            "edit_response": self._can_edit,
            "observe": observe,
            "run_format": run_format,
            "volatile": unstructure(volatile),
        }
        # The edits of a first page would be part of the cached world, and missing from the record.
        if edit_response or not self._placement.keys.cache_start:
            return self._start(arguments, setup)
        return self._start_from_cache(arguments, setup)

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        def parse(reply: Mapping[str, Any]) -> Observation:
            return {
                name: self._screens[name].from_plain(reply[name])
                if name in SCREENS
                else PLAIN.decode(reply[name])
                for name in modalities
            }

        reply = self._session.call("observe", "hook", "observe", {"modalities": modalities})
        return self._session.parsed("observe", parse, reply)

    @hookimpl
    def validate(self, action: Any) -> None:
        self._hook("validate", action=crossing.action_to_plain(action, self._plan.actions.types))

    @hookimpl
    def act(self, action: Any, target: Any, hurried: bool) -> Any:
        plain = crossing.action_to_plain(action, self._plan.actions.types)
        seconds = action.seconds if isinstance(action, Wait) else 0
        return self._hook(
            "act", seconds, action=plain, target=PLAIN.encode(target), hurried=hurried
        )

    @hookimpl
    def settle(self, timeout: float, patient: bool) -> Any:
        return self._hook("settle", timeout, timeout=timeout, patient=patient)

    @hookimpl
    def state(self) -> Any:
        return self._hook("state")

    @hookimpl
    def evaluate(self) -> Any:
        return self._hook("evaluate")

    @hookimpl
    def volatile(self) -> Any:
        return self._hook("volatile")

    @hookimpl
    def locate(self, rules: tuple[Volatile, ...], observe: tuple[str, ...]) -> Any:
        return self._hook("locate", rules=unstructure(rules), observe=observe)

    @hookimpl
    def execute(self, command: str, timeout: float) -> Any:
        return self._hook("execute", timeout, command=command, timeout=timeout)

    @hookimpl
    def read_file(self, path: str) -> Any:
        return self._hook("read_file", path=path)

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._hook("write_file", path=path, data=data)

    @hookimpl
    def checkpoint(self, directory: Path) -> Unfinished:
        about = {"machine": self._placement.name, "can_edit": self._can_edit}
        return Unfinished(about, self._session.save(directory))

    @hookimpl
    def restore(self, checkpoint: Any, directory: Path, edit_response: EditResponse | None) -> None:
        if not (isinstance(checkpoint, dict) and checkpoint.get("machine") == self._placement.name):
            raise NotResumable(f'this step was not saved by machine "{self._placement.name}"')
        if edit_response and not checkpoint["can_edit"]:
            raise NotResumable(
                "responses cannot be edited from this step on: its world was started from a"
                " manifest in which no condition edits them. Record the run again."
            )
        self._can_edit = checkpoint["can_edit"]
        self._open_session()
        self._session.edit_response = edit_response
        self._screens.clear()
        self._session.restore(directory)

    @hookimpl
    def close(self) -> None:
        session, self._opened = self._opened, None
        if session:
            session.close()

    @property
    def _session(self) -> Session:
        if self._opened is None:
            raise DriverError(f'machine "{self._placement.name}" was not started by a reset')
        return self._opened

    def _open_session(self) -> None:
        if self._opened is None:
            placement = self._placement
            sandbox = placement.machine.open(contents_of(self._plan, self._local.instance))
            label = f'driver "{self._local.name}" on machine "{placement.name}"'
            self._opened = Session(sandbox, label, placement.keys.reply_timeout_s)

    def _hook(self, hook: str, extra_s: float = 0, /, **arguments: Any) -> Any:
        reply = self._session.call(hook, "hook", hook, arguments, extra_s=extra_s)
        return self._session.parsed(hook, crossing.result_from_plain, reply)

    def _start_from_cache(self, arguments: dict[str, Any], setup: Setup) -> str | None:
        session, folder = self._session, new_saved_folder()
        shaping = self._about_driver(), arguments, session.sandbox.start_key()
        key = sha256(repr(shaping).encode())[:32]
        with Start.held(key) as start:
            if not start.is_filled:
                return self._start_and_cache(arguments, setup, start)
            instruction = start.copy_to(folder.path)
        try:
            session.restore(folder.path)
        except (NotResumable, DriverError) as error:
            _log.warning("the cached start state is made again, since %s", error)
            with Start.held(key) as start:
                return self._start_and_cache(arguments, setup, start)
        return instruction

    def _start_and_cache(self, arguments: dict[str, Any], setup: Setup, start: Start) -> str | None:
        instruction, folder = self._start(arguments, setup), new_saved_folder()
        self._session.save(folder.path).result()
        try:
            start.fill(
                folder.path, instruction, f"{self._plan.manifest.task.id}, {self._local.name}"
            )
        except OSError as error:
            _log.warning("the start state could not be cached: %s", error)
        return instruction

    def _start(self, arguments: dict[str, Any], setup: Setup) -> str | None:
        session = self._session
        slack_s = (_START_FACTOR - 1) * self._placement.keys.reply_timeout_s
        failures: list[SetupError] = []

        def set_up_once() -> None:
            session.answering("setup", None)
            try:
                setup()
            except SetupError as error:  # The guest is told, but what it tells back is not trusted.
                failures.append(error)
                raise DriverError("the set-up failed") from None

        self._screens.clear()
        session.start()
        about = self._about_driver() | {"is_editing": session.edit_response is not None}
        session.call("preflight", "open", about, extra_s=slack_s)
        if self._local.takes("reset", "setup"):
            session.answering("setup", set_up_once)
        try:
            instruction: str | None = self._hook("reset", slack_s, **arguments)
        finally:
            session.answering("setup", None)
            if failures:
                raise failures[0]
        if not self._local.takes("reset", "setup"):
            setup()
        if self._local.has("settle"):  # The start is saved, and no timer may be pending in a save.
            self.settle(self._plan.settle_timeout_s, patient=True)
        return instruction

    def _about_driver(self) -> dict[str, Any]:
        """All that the guest learns of the manifest."""
        plan, name = self._plan, self._local.name
        document = plan.document.with_options_for(name)
        options_keys = ("environment", "options")
        origins = [
            (keys, str(file))
            for keys, file in document.origins.items()
            if keys == options_keys[: len(keys)] or keys[:2] == options_keys
        ]
        place = _place_of(type(self._local.instance))
        if source := driver_source(plan):
            reference = plan.document.get(("environment", "driver"), Reference)
            place = {"file": str(source), "name": reference.name}
        own = self.actions(plan.manifest.environment.observe) or {}
        brought = {
            action: _place_of(kind)
            for action, kind in plan.actions.types.items()
            if action not in own and not issubclass(kind, InputAction)
        }
        return {
            "name": name,
            "class": place,
            "options": PLAIN.encode(document.data["environment"].get("options", {})),
            "origins": origins,
            "home": os.path.expanduser("~"),
            "actions": brought,
            "observe": plan.manifest.environment.observe,
            "restore": plan.restore,
            "machine": self._placement.name,
            "has_shell": "shell" in self._local.call("capabilities"),
        }


def _place_of(cls: type) -> dict[str, str]:
    return {"module": cls.__module__, "name": cls.__qualname__}


def _without_answers(task: Task) -> Any:
    told = attrs.evolve(task, actions=(), setup=(), verify=(), measure=(), parameters={})
    return PLAIN.encode(unstructure(told))
