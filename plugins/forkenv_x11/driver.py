"""The `x11` driver."""

from __future__ import annotations

import logging
import os
import secrets
import shutil
import socket
import sys
from typing import Annotated, Any

import attrs

from forkenv import (
    ActionResult,
    Between,
    CommandResult,
    Covered,
    DriverError,
    Input,
    Observation,
    RequirementError,
    Settling,
    Setup,
    Traits,
    Volatile,
    hookimpl,
)
from forkenv.kit import font_warning, keep_from_forks
from forkenv_x11 import sandbox
from forkenv_x11.accessibility.bus import require_at_spi
from forkenv_x11.accessibility.elements import ClickElement, Elements, Fill
from forkenv_x11.connection import require_python_xlib
from forkenv_x11.desktop import NOT_COVERED, SETTLE_TIMEOUT_S, Desktop, DesktopOptions

_NO_TREE = "the programs were started without accessibility; list it in environment.observe"
_log = logging.getLogger(__name__)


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
    _elements: Elements | None = attrs.field(init=False, default=None)

    @hookimpl
    def capabilities(self) -> set[str]:
        seeing = {"visual_observation", "accessibility_observation"}
        return seeing | {"pointer_action", "keyboard_action", "shell"}

    @hookimpl
    def actions(self, observe: tuple[str, ...] | None = None) -> dict[str, type]:
        if observe and "accessibility" in observe:
            return {"click_element": ClickElement, "fill": Fill}
        return {}

    @hookimpl
    def traits(self, machine: str = "local") -> Traits:
        if machine != "local":
            self._refuse_what_a_machine_cannot_give(machine)
        return Traits(
            modalities=("screen", "accessibility"),
            observe=("screen",),  # Describing their windows slows programs down.
            side_effects=self._side_effects() if machine == "local" else None,
            not_covered=NOT_COVERED,
            any_thread=True,
            rests_slowly=True,
            settle_timeout_s=SETTLE_TIMEOUT_S,
        )

    @hookimpl
    def preflight(self, machine: str = "local") -> str | None:
        if sys.platform != "linux":
            raise RequirementError('driver "x11" needs Linux')
        require_python_xlib()
        if machine == "local" and self.sandbox and sandbox.is_in_a_machine():
            raise RequirementError('FORKENV_MACHINE is set, but the machine is "local"; unset it')
        path = sandbox.PATH if self.is_sandboxed else os.environ.get("PATH")
        for program, is_needed in (("Xvfb", not self.display), ("x11vnc", self.vnc)):
            if is_needed and not shutil.which(program, path=path):
                raise RequirementError(f"{program} is not installed: apt install {program.lower()}")
        if self.is_sandboxed and (reason := sandbox.why_no_sandbox()):
            raise RequirementError(
                f"{reason}. To do without, set the option sandbox = false; the desktop's programs"
                " can then reach your files and the network."
            )
        if self.mounts and not self.is_sandboxed and machine == "local":
            raise RequirementError("mounts needs the sandbox; use a set-up step with copy instead")
        return font_warning()

    @hookimpl
    def reset(self, setup: Setup, observe: tuple[str, ...] = ("screen",)) -> None:
        self._stop_desktop()
        if self.vnc and not self._viewers:
            self._viewers = socket.create_server(("127.0.0.1", self.vnc_port))
            keep_from_forks(self._viewers)
            host, port = self.vnc_address = self._viewers.getsockname()
            print(f"VNC view at {host}:{port}, password {self.vnc_password}", file=sys.stderr)
        self._desktop = Desktop(self, (self._viewers, self.vnc_password) if self._viewers else None)
        self._desktop.start()
        if "accessibility" in observe:
            require_at_spi()
            self._elements = Elements(self._desktop)
            self._elements.connect(self.start_timeout_s)
        setup()
        self._desktop.launch()
        if self._elements:
            self._elements.nudge_pointer()

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        readers = {"screen": self._running.frame, "accessibility": self._outline}
        return {name: readers[name]() for name in modalities}

    @hookimpl
    def act(
        self, action: Input | ClickElement | Fill, target: Any = None, hurried: bool = False
    ) -> ActionResult | None:
        if isinstance(action, Input):
            self._running.send(action, hurried)
            return None
        if self._elements is None:
            raise DriverError(_NO_TREE)
        return self._elements.act(action, target, hurried)

    @hookimpl
    def locate(self, rules: tuple[Volatile, ...]) -> Covered | None:
        return self._elements.locate(rules) if self._elements else None

    @hookimpl
    def settle(self, timeout: float, patient: bool = False) -> Settling:
        return self._running.settle(timeout, patient)

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._running.supervisor.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._running.supervisor.read_file(path)

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._running.supervisor.write_file(path, data)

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

    def _refuse_what_a_machine_cannot_give(self, machine: str) -> None:
        for option in ("display", "network", "vnc"):
            if getattr(self, option):
                raise RequirementError(
                    f'the option {option} needs machine = "local": nothing in the machine'
                    f' "{machine}" can reach outside, or be reached'
                )

    def _outline(self) -> str:
        if self._elements is None:
            _log.warning("There is no accessibility tree: %s.", _NO_TREE)
            return f'text "({_NO_TREE})"'
        return self._elements.observe()

    def _side_effects(self) -> str | None:
        if self.display:
            return f"it is attached to the display {self.display}"
        if not self.sandbox:
            return "the desktop is not sandboxed"
        return "the desktop has network access" if self.network else None

    def _stop_desktop(self) -> None:
        desktop, self._desktop = self._desktop, None
        elements, self._elements = self._elements, None
        try:
            if elements:
                elements.close()
        finally:
            if desktop:
                desktop.close()
