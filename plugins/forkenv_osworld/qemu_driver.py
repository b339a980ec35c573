"""The `osworld-qemu` driver."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import attrs

from forkenv import Between, CommandResult, DriverError, Observation, Traits, hookimpl
from forkenv_osworld import capability
from forkenv_osworld.options import PORTS
from forkenv_osworld.sdk.client import Installation, Sdk
from forkenv_osworld.service.client import Service
from forkenv_qemu.driver import Qemu
from forkenv_qemu.process.ports import HOST, ForwardedPort
from forkenv_qemu.vm import Vm


@attrs.define(eq=False, kw_only=True)
class OSWorldQemu(Qemu):
    """An OSWorld guest in QEMU, which gives it checkpoints. Its shell is the guest's service."""

    memory_mb: Annotated[int, Between(16, 1 << 20)] = 4096
    cpus: Annotated[int, Between(1, 255)] = 4
    client_password: str = attrs.field(default="password", repr=False)
    sdk_python: str | None = None
    _ports: dict[str, ForwardedPort] = attrs.field(init=False, factory=dict)
    _client: Service | None = attrs.field(init=False, default=None)
    _client_vm: Vm | None = attrs.field(init=False, default=None)
    _sdk: Sdk | None = attrs.field(init=False, default=None)

    @hookimpl
    def capabilities(self) -> set[str]:
        return super().capabilities() | {"shell", "accessibility_observation", capability.NAME}

    @hookimpl
    def traits(self, machine: str = "local") -> Traits:
        both = ("screen", "accessibility")
        return attrs.evolve(super().traits(machine), modalities=both, observe=("screen",))

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:  # type: ignore[override]
        seen = super().observe()
        if "accessibility" in modalities:
            with self._service() as service:
                seen["accessibility"] = service.accessibility()
        return seen

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        with self._service() as service:
            return service.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        with self._service() as service:
            return service.read_file(path)

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        with self._service() as service:
            service.write_file(path, data)

    @hookimpl
    def close(self) -> None:
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(super().close)
            for part in filter(None, (*self._ports.values(), self._client, self._sdk)):
                afterwards.callback(part.close)
            self._ports, self._client, self._client_vm, self._sdk = {}, None, None, None

    def network_backend(self) -> str:
        # The service needs a network card even when the guest may reach nothing.
        return super().network_backend() or "user,id=net,restrict=on"

    def guest_password(self) -> str:
        return self.client_password

    def guest_screen_size(self) -> tuple[int, int]:
        with self._service() as service:
            return service.screen_size()

    def attached_sdk(self, installation: Installation) -> Sdk:
        self._sdk = self._sdk or Sdk(installation)
        size = self.guest_screen_size()
        ports = {name: forwarded.port for name, forwarded in self._ports.items()}
        self._sdk.call("attach", HOST, ports, self.client_password, size)
        return self._sdk

    def _boot(self, workdir: Path) -> None:
        super()._boot(workdir)
        with self._service() as service:
            service.wait_until_up(self.boot_timeout_s)
        self._vm.settle(self.boot_timeout_s)

    @contextlib.contextmanager
    def _service(self) -> Iterator[Service]:
        if not self._ports:
            self._ports = {
                name: ForwardedPort(lambda: self._vm.qemu, port) for name, port in PORTS.items()
            }
        if self._client is None or self._client_vm is not self._vm:  # It knows things of its guest.
            if self._client:
                self._client.close()
            url = f"http://{HOST}:{self._ports['server_port'].port}"
            self._client, self._client_vm = Service(url, self.answer_timeout_s), self._vm
        try:
            yield self._client
        except DriverError:
            self._vm.qemu.check()  # If the guest has stopped, that is the better explanation.
            raise
