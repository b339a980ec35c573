"""A driver in a machine's sandbox. Its hooks cross over, and the machine saves the whole."""

from __future__ import annotations

import collections
import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.actions.common import Wait
from forkenv.contract.task import Task
from forkenv.contract.values import SCREENS, Observation, Setup
from forkenv.machines import messages
from forkenv.machines.connection import GuestConnection
from forkenv.machines.contents import about_driver, contents_of
from forkenv.machines.host import RESTORES_AT_ONCE, Host, SavedWorld, StartArguments
from forkenv.machines.start_cache import CachedStart, StartCache
from forkenv.planning.placement import Placement
from forkenv.planning.plan import Plan
from forkenv.plumbing.background import Background, both
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import DriverError, Forfeit, NotResumable, RequirementError, brief
from forkenv.plumbing.files import sha256
from forkenv.plumbing.process import light_scratch
from forkenv.plumbing.structuring import unstructure
from forkenv.plumbing.text import printable

# Starting a world may take this many times longer than any other call.
_START_FACTOR = 5
_starts = StartCache("machines")
_log = logging.getLogger(__name__)


class SandboxHost(Host):
    def __init__(self, plan: Plan, placement: Placement) -> None:
        super().__init__(plan)
        self._placement = placement
        self._opened: GuestConnection | None = None
        self._screens: dict[str, messages.ScreenReceiver] = collections.defaultdict(
            messages.ScreenReceiver
        )
        self._can_edit = self._has_network = False
        self._watching = Background("forkenv-watch")
        self._logs: dict[str, bytes] = {}

    @property
    def instance(self) -> Any:
        raise RequirementError(
            f'world.driver cannot be used: on machine "{self._placement.name}" the driver\'s object'
            " lives inside the sandbox. Use world.state(), world.execute() or world.read_file()."
        )

    def start(self, arguments: StartArguments, setup: Setup) -> Any:
        # A run that edits nothing may be resumed under a condition that does.
        self._can_edit = bool(arguments.edit_response) or self.plan.treatment.may_edit_responses
        self._has_network = self._placement.keys.has_network
        with self.plan.watch("reset"), self._replacing(arguments):
            self._guest.agent_has_acted = False
            return self._start(arguments, setup)

    def call(self, hook: str, /, **arguments: Any) -> Any:
        if not (self.driver.has(hook) or hook in messages.SHELL_HOOKS):
            return None
        parse: Callable[[Any], Any] = messages.result_from_plain
        if hook == "observe":
            parse = functools.partial(self._observation, arguments["modalities"])
        extra_s = self._rightly_takes_s(hook, arguments)
        plain = messages.arguments_to_plain(arguments, self.plan.actions.types)
        with self.plan.watch(hook), self._running():
            self._guest.agent_has_acted |= hook in ("act", "instruct")
            reply = self._guest.call(hook, "hook", hook, plain, extra_s=extra_s)
            if hook == "observe" and self._placement.machine.has_logs:  # Before the step's save.
                add = functools.partial(messages.logs_from_plain, self._logs)
                self._logs = self._guest.parsed(hook, add, self._guest.call(hook, "logs"))
        return self._guest.parsed(hook, parse, reply)

    def save(self, step: int, just_reset: bool = False) -> SavedWorld:
        folder = light_scratch()
        about = {"machine": self._placement.name, "can_edit": self._can_edit}
        about |= {"has_network": self._has_network, "agent_has_acted": self._guest.agent_has_acted}
        with self.plan.watch("checkpoint"), self._running():
            return SavedWorld(step, about, folder, self._guest.save(folder))

    def after_saving(self, saved: SavedWorld, look: Callable[[Path], None]) -> SavedWorld:
        assert saved.writing

        def watch() -> None:
            assert saved.folder
            # If the agent's programs break the world now, the next step hears of it.
            with contextlib.suppress(Forfeit), self.looking():
                look(saved.folder.path)

        return attrs.evolve(saved, writing=both(saved.writing, self._watching.submit(watch)))

    def restore(self, saved: SavedWorld, arguments: StartArguments) -> None:
        about, name = saved.value, self._placement.name
        if not (isinstance(about, dict) and about.get("machine") == name and saved.folder):
            raise NotResumable(f'this step was not saved by machine "{name}"')
        if arguments.edit_response and not about["can_edit"]:
            raise NotResumable(
                "responses cannot be edited from this step on: its world was started from a"
                " manifest in which no condition edits them. Record the run again."
            )
        if self._placement.keys.has_network and not about.get("has_network"):
            raise NotResumable("this world began with no network, and its programs know of none")
        self._can_edit, self._has_network = about["can_edit"], bool(about.get("has_network"))
        saved.wait()
        with self.plan.watch("restore"), self._replacing(arguments):
            self._guest.agent_has_acted = bool(about.get("agent_has_acted", saved.step))
            self._guest.restore(saved.folder)

    def expect_same_restore(self) -> None:
        if self._guest.parking.has_room_to_spare:
            self._guest.sandbox.expect_same_restore()

    def room_for_forks(self) -> int:
        return self._guest.parking.free_places(RESTORES_AT_ONCE)

    @contextlib.contextmanager
    def looking(self) -> Iterator[None]:
        with self._running(), self._guest.staying_as_saved():
            yield

    def crashed_since_restore(self) -> list[str]:
        return list(map(printable, self._guest.sandbox.crashed_since_restore()))

    def take_hosts(self) -> dict[str, bool]:
        return self._guest.gateway.take_hosts()

    def take_logs(self) -> dict[str, bytes]:
        logs, self._logs = self._logs, {}
        return logs

    def close(self) -> None:
        self._watching.wait()
        guest, self._opened = self._opened, None
        if guest:
            with self.plan.watch("close"):
                guest.close()

    @property
    def _guest(self) -> GuestConnection:
        if self._opened is None:
            raise DriverError(f'machine "{self._placement.name}" was not started by a reset')
        return self._opened

    @contextlib.contextmanager
    def _running(self) -> Iterator[None]:
        self._watching.wait()
        with self._guest.parking.running() as was_parked:
            if was_parked:
                self._screens.clear()
            yield

    @contextlib.contextmanager
    def _replacing(self, arguments: StartArguments) -> Iterator[None]:
        self._watching.wait()
        if self._opened is None:
            placement = self._placement
            sandbox = placement.machine.open(contents_of(self.plan, self.driver))
            label = f'driver "{self.driver.name}" on machine "{placement.name}"'
            park_after_s = self.plan.profile.traits.park_after_s
            self._opened = GuestConnection(sandbox, label, placement.keys, park_after_s)
            self._opened.gateway.phase = lambda: self.phase
        with self._opened.parking.replacing():
            self._opened.edit_response = arguments.edit_response
            self._screens.clear()
            self.take_hosts()  # Those of the world before.
            self.take_logs()
            yield

    def _rightly_takes_s(self, hook: str, arguments: Mapping[str, Any]) -> float:
        if hook not in ("act", "instruct"):
            return float(arguments.get("timeout", 0))
        action = arguments.get("action")
        own = action.seconds if isinstance(action, Wait) else getattr(action, "timeout_s", None)
        return max(own or 0, self.plan.profile.traits.act_timeout_s)

    def _observation(self, modalities: tuple[str, ...], reply: Mapping[str, Any]) -> Observation:
        return {
            name: self._screens[name].from_plain(reply[name])
            if name in SCREENS
            else PLAIN.decode(reply[name])
            for name in modalities
        }

    def _start(self, arguments: StartArguments, setup: Setup) -> Any:
        """Go through the three stages of a start, and restore as many of them as is safe."""
        cache_start = self._placement.keys.cache_start

        def boot() -> Any:
            return self._boot(arguments)

        def set_up(returned: Any) -> Any:
            if returned == messages.WANTS_SETUP or not self.driver.takes("reset", "setup"):
                setup()
            return returned

        # The edits of a first page would be in the cached world, and missing from the record.
        if cache_start is False or arguments.edit_response:
            return self._finish_reset(set_up(boot()))
        if not setup.is_cacheable:
            return self._finish_reset(set_up(self._cached(arguments, "booted", boot)))
        # After the set-up a driver starts the task's programs, which may draw at random.
        starts_programs = self.driver.takes("reset", "setup")
        if starts_programs and not (cache_start or self.driver.takes("reset", "seed")):
            stage = f"set up by {setup.key}"
            return self._finish_reset(self._cached(arguments, stage, lambda: set_up(boot())))
        stage = f"started after {setup.key}"
        return self._cached(arguments, stage, lambda: self._finish_reset(set_up(boot())))

    def _cached(self, arguments: StartArguments, stage: str, make: Callable[[], Any]) -> Any:
        """Become the world that `make` makes, by restoring it if it was made before."""
        guest, folder = self._guest, light_scratch()
        shaping = about_driver(self.plan, self.driver), self._reset_arguments(arguments), stage
        key = sha256(repr((shaping, self.plan.inputs, guest.sandbox.start_key())).encode())[:32]
        with _starts.held(key) as start:
            if not start.is_sound():
                return self._fill(start, make())
            returned = start.copy_to(folder.path)
        try:
            guest.restore(folder)
        except (NotResumable, DriverError, Forfeit) as error:
            _log.warning("the cached start state is made again, since %s", error)
            with _starts.held(key) as start:
                return self._fill(start, make())
        return returned

    def _fill(self, start: CachedStart, returned: Any) -> Any:
        self._guest.save(folder := light_scratch()).result()
        try:
            start.fill(folder.path, returned, f"{self.plan.manifest.task.id}, {self.driver.name}")
        except OSError as error:
            _log.warning("the start state could not be cached: %s", error)
        return returned

    def _boot(self, arguments: StartArguments) -> Any:
        """Start from nothing, and go as far as the set-up. Returns what `reset` has so far."""
        self._screens.clear()
        self._guest.start()
        about = about_driver(self.plan, self.driver) | {"is_editing": bool(arguments.edit_response)}
        self._guest.call("preflight", "open", about, extra_s=self._slack_s)
        return self._in_reset("hook", "reset", self._reset_arguments(arguments))

    def _finish_reset(self, returned: Any) -> Any:
        if returned == messages.WANTS_SETUP:
            returned = self._in_reset("finish_reset")
        # The start is saved, and a timer that is pending in a save spoils its proof.
        self.call("settle", timeout=self.plan.settle_timeout_s, patient=True)
        return returned

    def _in_reset(self, name: str, *arguments: Any) -> Any:
        reply = self._guest.call("reset", name, *arguments, extra_s=self._slack_s)
        return self._guest.parsed("reset", _instruction, reply)

    @property
    def _slack_s(self) -> float:
        return (_START_FACTOR - 1) * self._placement.keys.reply_timeout_s

    def _reset_arguments(self, arguments: StartArguments) -> dict[str, Any]:
        """Only what the driver asks for, so that other seeds and tasks can share a start."""
        takes = functools.partial(self.driver.takes, "reset")
        return {
            "seed": arguments.seed if takes("seed") else 0,
            "task": _without_answers(arguments.task) if takes("task") else {},
            "edit_response": self._can_edit,
            "observe": arguments.observe,
            "run_format": arguments.run_format,
            "volatile": unstructure(arguments.volatile),
        }


def _instruction(reply: Any) -> Any:
    returned = messages.result_from_plain(reply)
    if not (isinstance(returned, str | None) or returned == messages.WANTS_SETUP):
        raise ValueError(f"{brief(returned)} is not an instruction")
    return returned


def _without_answers(task: Task) -> Any:
    told = attrs.evolve(task, actions=(), setup=(), verify=(), measure=(), parameters={})
    return PLAIN.encode(unstructure(told))
