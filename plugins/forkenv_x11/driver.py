"""The `x11` driver."""

from __future__ import annotations

import os
import secrets
import shutil
import socket
import sys
from typing import Annotated

import attrs

from forkenv import (
    Between,
    CommandResult,
    DriverError,
    Input,
    Observation,
    RequirementError,
    Setup,
    Traits,
    hookimpl,
)
from forkenv_x11 import sandbox
from forkenv_x11.desktop import Desktop, DesktopOptions


@attrs.define(eq=False, kw_only=True)
class X11(DesktopOptions):
    """A desktop of its own on Xvfb, new at each reset, or the display that `display` names."""

    vnc: bool = False
    vnc_port: Annotated[int, Between(0, 65535)] = 0
    vnc_address: tuple[str, int] | None = attrs.field(init=False, default=None)
    # The protocol reads eight characters of a password and no more.
    vnc_password: str = attrs.field(
        init=False, factory=lambda: secrets.token_urlsafe(6), repr=False
    )
    _viewers: socket.socket | None = attrs.field(init=False, default=None)
    _desktop: Desktop | None = attrs.field(init=False, default=None)

    @hookimpl
    def capabilities(self) -> set[str]:
        return {"visual_observation", "pointer_action", "keyboard_action", "shell"}

    @hookimpl
    def traits(self) -> Traits:
        reach = "the desktop has network access" if self.network else None
        reach = "the desktop is not sandboxed" if not self.sandbox else reach
        reach = f"it is attached to the display {self.display}" if self.display else reach
        return Traits(modalities=("screen",), side_effects=reach)

    @hookimpl
    def preflight(self) -> None:
        if sys.platform != "linux":
            raise RequirementError('driver "x11" needs Linux')
        path = sandbox.PATH if self.is_sandboxed else os.environ.get("PATH")
        for program in ["Xvfb"] * (not self.display) + ["x11vnc"] * self.vnc:
            if not shutil.which(program, path=path):
                raise RequirementError(f"{program} is not installed: apt install {program.lower()}")
        if self.is_sandboxed and (reason := sandbox.why_no_sandbox()):
            raise RequirementError(
                f"{reason}. To do without, set the option sandbox = false; the desktop's programs"
                " can then reach your files and the network."
            )
        if self.mounts and not self.is_sandboxed:
            raise RequirementError("mounts needs the sandbox; use a set-up step with copy instead")

    @hookimpl
    def reset(self, setup: Setup) -> None:
        self._stop_desktop()
        if self.vnc and not self._viewers:
            self._viewers = socket.create_server(("127.0.0.1", self.vnc_port))
            host, port = self.vnc_address = self._viewers.getsockname()
            print(f"VNC view at {host}:{port}, password {self.vnc_password}", file=sys.stderr)
        self._desktop = Desktop(self, (self._viewers, self.vnc_password) if self._viewers else None)
        self._desktop.start()
        setup()
        self._desktop.launch()

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        return {"screen": self._running.frame()} if modalities else {}

    @hookimpl
    def act(self, action: Input) -> None:
        self._running.send(action)

    @hookimpl
    def settle(self, timeout: float) -> bool:
        return self._running.settle(timeout)

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._running.session.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._running.session.read_file(path)

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._running.session.write_file(path, data)

    @hookimpl
    def close(self) -> None:
        viewers, self._viewers = self._viewers, None
        if viewers:
            viewers.close()
        self._stop_desktop()

    @property
    def _running(self) -> Desktop:
        if self._desktop is None:
            raise DriverError("the desktop is not running")
        return self._desktop

    def _stop_desktop(self) -> None:
        desktop, self._desktop = self._desktop, None
        if desktop:
            desktop.close()
