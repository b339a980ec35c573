"""The driver's hooks."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import (
    ActionResult,
    Between,
    CommandResult,
    DriverError,
    Input,
    Observation,
    RequirementError,
    Settling,
    Setup,
    Traits,
    hookimpl,
)
from forkenv.kit import LocalShell, tree_digests
from forkenv_terminal.keyboard import Keyboard
from forkenv_terminal.pty_session import PtySession, environment_in


@attrs.define(eq=False, kw_only=True)
class Terminal:
    """Bash, or another `command`, in a fresh folder that is also its home."""

    command: Annotated[tuple[str, ...], Between(1)] = ("bash", "--noprofile", "--norc")
    columns: Annotated[int, Between(20, 500)] = 80
    rows: Annotated[int, Between(5, 200)] = 24
    _session: PtySession | None = attrs.field(init=False, default=None)
    _shell: LocalShell | None = attrs.field(init=False, default=None)
    _keyboard: Keyboard = attrs.field(init=False, factory=Keyboard)

    @hookimpl
    def capabilities(self) -> set[str]:
        return {"text_observation", "keyboard_action", "state_inspection", "shell"}

    @hookimpl
    def traits(self, machine: str) -> Traits:
        reach = "its shell runs as you, on this computer" if machine == "local" else None
        return Traits(side_effects=reach, settle_timeout_s=5, any_thread=True)

    @hookimpl
    def preflight(self) -> None:
        if sys.platform != "linux":
            raise RequirementError('driver "terminal" needs Linux')
        for program in ("setsid", self.command[0]):
            if not shutil.which(program):
                raise RequirementError(f"{program} is not installed")

    @hookimpl
    def reset(self, workdir: Path, setup: Setup) -> None:
        self.close()
        home = workdir / "home"
        if home.exists():
            shutil.rmtree(home)
        home.mkdir()
        self._shell, self._keyboard = LocalShell(home, environment_in(home)), Keyboard()
        setup()
        self._session = PtySession(self.command, home, self.columns, self.rows)

    @hookimpl
    def observe(self) -> Observation:
        return {"text": self._running.text() if self._session else ""}

    @hookimpl
    def act(self, action: Input) -> ActionResult:
        session = self._running
        typed = self._keyboard.bytes_for(action.events, session.wants_application_keys)
        if why := session.send(typed):
            return ActionResult(ok=False, error=why)
        return ActionResult()

    @hookimpl
    def settle(self, timeout: float) -> Settling:
        return self._session.settle(timeout) if self._session else Settling.quiet()

    @hookimpl
    def state(self) -> dict[str, Any]:
        files = tree_digests(self._commands.folder, skip=lambda folder: folder.name == ".cache")
        session = self._running
        return {"files": files, "programs": session.programs(), "cursor": session.cursor()}

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._commands.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._commands.read_file(path.removeprefix("~/"))

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._commands.write_file(path.removeprefix("~/"), data)

    @hookimpl
    def close(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()
        if self._shell:
            self._shell.close()

    @property
    def _running(self) -> PtySession:
        if self._session is None:
            raise DriverError("the terminal is not running")
        return self._session

    @property
    def _commands(self) -> LocalShell:
        if self._shell is None:
            raise DriverError("the terminal is not running")
        return self._shell
