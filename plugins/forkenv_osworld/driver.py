"""The `osworld` driver.

Actions bypass `DesktopEnv.step`, which hides errors and retries. Input goes to a program in the
guest that never varies, with typed text beside it as data. Its pyautogui types `<` as `>` and
drops all but ASCII, so `<` is sent as Shift and comma, and other characters on spare keys.
Commands run under Bash in the guest's home, and may outlast the service's limit of 120 s.

The service leaks an X connection for each screenshot, and after about 245 no window can open. So
from 100 on, a program of our own takes the picture.
"""

from __future__ import annotations

import contextlib
import logging

import attrs

from forkenv import (
    CommandResult,
    DriverError,
    Input,
    Observation,
    RequirementError,
    RestoreMode,
    Settling,
    Task,
    Traits,
    Verdict,
    hookimpl,
)
from forkenv.actions import Done
from forkenv_osworld import capability
from forkenv_osworld.options import PORTS, OSWorldOptions
from forkenv_osworld.sdk.client import HOW_TO_INSTALL, Installation, Sdk
from forkenv_osworld.sdk.vm import SdkVm
from forkenv_osworld.service.client import LONGEST_WAIT_S, Service
from forkenv_osworld.service.input import Devices, validate

log = logging.getLogger(__name__)

_BOOT_TIMEOUT_S = 300


@attrs.define(eq=False, kw_only=True)
class OSWorld(OSWorldOptions):
    """An OSWorld guest: one that runs at `endpoint`, or a VM that the SDK starts and reverts."""

    _sdk: Sdk | None = attrs.field(init=False, default=None)
    _machine: SdkVm | None = attrs.field(init=False, default=None)
    _vm_password: str | None = attrs.field(init=False, default=None, repr=False)
    _service: Service | None = attrs.field(init=False, default=None)
    _devices: Devices = attrs.field(init=False)

    @hookimpl
    def capabilities(self) -> set[str]:
        seeing = {"visual_observation", "accessibility_observation"}
        return seeing | {"pointer_action", "keyboard_action", "shell", capability.NAME}

    @hookimpl
    def actions(self) -> dict[str, type]:
        return {"done": Done}

    @hookimpl
    def traits(self) -> Traits:
        reach = "the VM has network access" if self.provider_name else "it is attached to a guest"
        # A tree takes seconds to build, so it must be asked for.
        return Traits(("screen", "accessibility"), observe=("screen",), side_effects=reach)

    @hookimpl
    def preflight(self, restore: RestoreMode) -> None:
        if bool(self.endpoint) == bool(self.provider_name):
            raise RequirementError(
                'set exactly one of the options endpoint (a running guest service, such as "http://'
                '127.0.0.1:5000") and provider_name (a VM from the SDK, such as "docker")'
            )
        if self.provider_name and not Installation(self.sdk_python).exists:
            raise RequirementError(f"provider_name needs OSWorld's SDK: {HOW_TO_INSTALL}")
        if self.endpoint and restore != "off":
            raise RequirementError(
                "a guest at an endpoint cannot be restored, since nothing reverts it to its start."
                ' Set restore = "off", or use provider_name, under which a reset reverts the VM.'
            )
        if self.endpoint and self.task_config:
            raise RequirementError(
                "task_config needs provider_name; with an endpoint, run the task file itself"
            )

    @hookimpl
    def reset(self, task: Task) -> str | None:
        if not self.task_config and any(check["type"] == "driver" for check in task.verify):
            raise RequirementError('a verifier of type "driver" needs the option task_config')
        self._disconnect()
        if self.endpoint:
            self._connect(self.endpoint, patience=0)
            return None
        self._sdk = self._sdk or Sdk(Installation(self.sdk_python), owns_a_vm=True)
        self._machine = self._machine or SdkVm(self._sdk, self)
        started = self._machine.reset()
        self._vm_password = started.password
        self._connect(started.endpoint, _BOOT_TIMEOUT_S)
        return None if task.instruction else started.instruction

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        readers = {"screen": self._guest.screenshot, "accessibility": self._guest.accessibility}
        return {name: readers[name]() for name in modalities}

    @hookimpl
    def validate(self, action: Input | Done) -> None:
        if isinstance(action, Input):
            validate(action)

    @hookimpl
    def act(self, action: Input | Done, hurried: bool = False) -> None:
        if isinstance(action, Input):
            self._devices.send(action, hurried)
        elif self._machine:
            self._machine.finish(action.success)

    @hookimpl
    def settle(self, timeout: float, patient: bool) -> Settling:
        self._devices.timing.end_step()
        timeout, quiet_s = min(timeout, LONGEST_WAIT_S), self.quiet_ms / 1000
        return Settling(*self._guest.run_program("quiet", quiet_s, timeout, patient, takes=timeout))

    @hookimpl
    def evaluate(self) -> Verdict:
        if not (self._machine and self.task_config):
            raise DriverError("only the SDK has a verdict, for the task that task_config names")
        score = self._machine.evaluate()
        self._guest.screen_size()  # The SDK scores even a guest that it cannot reach.
        return Verdict(score >= 1, min(score, 1), f"the SDK scored {score:g}")

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._guest.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._guest.read_file(path)

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._guest.write_file(path, data)

    @hookimpl
    def close(self) -> None:
        with contextlib.ExitStack() as afterwards:
            if self._sdk:
                afterwards.callback(self._sdk.close)
            if self._machine:
                afterwards.callback(self._machine.close)
            self._sdk = self._machine = None
            self._disconnect()

    def guest_password(self) -> str:
        return self._vm_password or self.client_password or "password"

    def guest_screen_size(self) -> tuple[int, int]:
        return self._guest.screen_size()

    def attached_sdk(self, installation: Installation) -> Sdk:
        self._sdk = self._sdk or Sdk(installation)
        if self.endpoint:
            guest = self._guest
            ports = PORTS | {"server_port": guest.port}
            self._sdk.call("attach", guest.host, ports, self.guest_password(), guest.screen_size())
        return self._sdk

    @property
    def _guest(self) -> Service:
        if self._service is None:
            raise DriverError("the guest is not connected")
        return self._service

    def _connect(self, endpoint: str, patience: float) -> None:
        self._service = Service(endpoint, self.timeout_s)
        self._devices = Devices(self._service)
        self._service.wait_until_up(patience)

    def _disconnect(self) -> None:
        service, self._service = self._service, None
        if service is None:
            return
        try:  # A guest at an endpoint outlives us, and must not be left with a key held down.
            self._devices.release_all()
        except DriverError as error:
            log.warning("Keys or buttons may still be held in the guest: %s", error)
        finally:
            service.close()
