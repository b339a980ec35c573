"""The `osworld-qemu` driver."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Annotated

import attrs

from forkenv import Between, CommandResult, DriverError, Observation, Traits, hookimpl
from forkenv_osworld import capability
from forkenv_osworld.options import PORTS
from forkenv_osworld.sdk.client import Installation, Sdk
from forkenv_osworld.service.client import Service
from forkenv_qemu.driver import Qemu
from forkenv_qemu.vm import Vm

_HOST = "127.0.0.1"
# A line of QEMU's `info usernet`: the descriptor, our address and port, then the guest's.
_FORWARD = re.compile(r"HOST_FORWARD\]\s+\d+\s+\S+\s+(\d+)\s+\S+\s+(\d+)")


@attrs.frozen
class _Link:
    """The way into one QEMU process. A restore starts another, with other ports."""

    vm: Vm
    ports: dict[str, int]
    service: Service


@attrs.define(eq=False, kw_only=True)
class OSWorldQemu(Qemu):
    """An OSWorld guest in QEMU, which gives it checkpoints. Its shell is the guest's service."""

    memory_mb: Annotated[int, Between(16, 1 << 20)] = 4096
    cpus: Annotated[int, Between(1, 255)] = 4
    client_password: str = attrs.field(default="password", repr=False)
    sdk_python: str | None = None
    _link: _Link | None = attrs.field(init=False, default=None)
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
            seen["accessibility"] = self._connect().service.accessibility()
        return seen

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._connect().service.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._connect().service.read_file(path)

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._connect().service.write_file(path, data)

    @hookimpl
    def close(self) -> None:
        sdk, self._sdk = self._sdk, None
        try:
            if sdk:
                sdk.close()
            self._disconnect()
        finally:
            super().close()

    def network_backend(self) -> str:
        # The service needs a network card even when the guest may reach nothing.
        return super().network_backend() or "user,id=net,restrict=on"

    def guest_password(self) -> str:
        return self.client_password

    def guest_screen_size(self) -> tuple[int, int]:
        return self._connect().service.screen_size()

    def attached_sdk(self, installation: Installation) -> Sdk:
        self._sdk = self._sdk or Sdk(installation)
        ports = self._connect().ports
        self._sdk.call("attach", _HOST, ports, self.client_password, self.guest_screen_size())
        return self._sdk

    def _boot(self, workdir: Path) -> None:
        super()._boot(workdir)
        self._connect().service.wait_until_up(self.boot_timeout_s)
        self._vm.settle(self.boot_timeout_s)

    def _connect(self) -> _Link:
        vm = self._vm
        if self._link is None or self._link.vm is not vm:
            self._disconnect()
            ports = _forward_ports(vm)
            service = Service(f"http://{_HOST}:{ports['server_port']}", self.answer_timeout_s)
            self._link = _Link(vm, ports, service)
        return self._link

    def _disconnect(self) -> None:
        link, self._link = self._link, None
        if link:
            link.service.close()


def _forward_ports(vm: Vm) -> dict[str, int]:
    """Have QEMU choose a free loopback port for each of the guest's."""
    for port in PORTS.values():
        if refusal := vm.qemu.ask(f"hostfwd_add net tcp:{_HOST}:0-:{port}").strip():
            raise DriverError(f"QEMU cannot forward the guest's port {port}: {refusal}")
    listed = _FORWARD.findall(vm.qemu.ask("info usernet"))
    ours = {int(guests): int(hosts) for hosts, guests in listed}
    return {name: ours[port] for name, port in PORTS.items()}
