"""The driver's hooks."""

from __future__ import annotations

import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import (
    ActionResult,
    Between,
    CommandResult,
    DriverError,
    Forfeit,
    Input,
    Observation,
    RequirementError,
    Settling,
    Setup,
    Traits,
    hookimpl,
)
from forkenv.kit import LocalShell, PidNamespace, image_folder, image_variables
from forkenv_terminal.files import SKIPPED_FOLDERS, file_digests
from forkenv_terminal.keyboard import Keyboard, LinuxConsoleKeyboard
from forkenv_terminal.pseudo_terminal import PseudoTerminal

_PATIENCE = 5
"""A patient wait is given this many times `settle_timeout_s`."""
_ENDED = "the terminal's program has ended"


@attrs.define(eq=False, kw_only=True)
class Terminal:
    """Bash, or another `command`, in a fresh folder that is also its home."""

    command: Annotated[tuple[str, ...], Between(1)] = ("bash", "--noprofile", "--norc")
    columns: Annotated[int, Between(20, 500)] = 80
    rows: Annotated[int, Between(5, 200)] = 24
    pid_namespace: bool = True
    _in_sandbox: bool = attrs.field(init=False, default=False)
    _is_old_run: bool = attrs.field(init=False, default=False)
    _terminal: PseudoTerminal | None = attrs.field(init=False, default=None)
    _shell: LocalShell | None = attrs.field(init=False, default=None)
    _keyboard: Keyboard = attrs.field(init=False, factory=Keyboard)
    _started: contextlib.ExitStack = attrs.field(init=False, factory=contextlib.ExitStack)

    @hookimpl
    def capabilities(self) -> set[str]:
        return {"text_observation", "keyboard_action", "state_inspection", "shell"}

    @hookimpl
    def traits(self, machine: str) -> Traits:
        return Traits(
            side_effects="its shell runs as you, on this computer" if machine == "local" else None,
            settle_timeout_s=5,
            not_covered=("files outside its folder", f"folders named {SKIPPED_FOLDERS}"),
            any_thread=True,
        )

    @hookimpl
    def preflight(self, machine: str) -> None:
        self._in_sandbox = machine != "local"
        if sys.platform != "linux":
            raise RequirementError('driver "terminal" needs Linux')
        for_namespace = ("unshare", "nsenter") if self._has_namespace else ()
        for program in ("setsid", *for_namespace, self.command[0]):
            if not shutil.which(program):
                raise RequirementError(f"{program} is not installed")

    @hookimpl
    def reset(self, workdir: Path, setup: Setup, run_format: int) -> None:
        self.close()
        self._is_old_run = run_format < 3
        self._keyboard = LinuxConsoleKeyboard() if self._is_old_run else Keyboard()
        # This kind of folder can be removed whatever modes the agent has set in it.
        scratch = tempfile.TemporaryDirectory(dir=workdir, ignore_cleanup_errors=True)
        home = Path(self._started.enter_context(scratch), "home")
        home.mkdir()
        environment = {
            "HOME": str(home),
            "PATH": os.environ.get("PATH", os.defpath),
            "LANG": "C.UTF-8",
            "TERM": self._keyboard.TERM,
            "PS1": r"\w $ ",
            "HISTFILE": "",
            **image_variables(),
        }
        folder = image_folder() or home
        if self._in_sandbox:  # Its way to the network, if it has one.
            environment |= {k: v for k, v in os.environ.items() if k.lower().endswith("_proxy")}
        namespace = None
        if self._has_namespace:
            namespace = self._started.enter_context(contextlib.closing(PidNamespace()))
        self._shell = self._started.enter_context(
            contextlib.closing(LocalShell(folder, environment, namespace))
        )
        setup()
        size = self.columns, self.rows
        self._terminal = PseudoTerminal(
            self.command, self._shell.launcher, folder, environment, size
        )
        self._started.callback(self._terminal.close)

    @hookimpl
    def observe(self) -> Observation:
        return {"text": self._terminal.text() if self._terminal else ""}

    @hookimpl
    def act(self, action: Input) -> ActionResult:
        terminal = self._running
        if terminal.has_ended:
            if self._is_old_run:  # It went on after this, and so must its replay.
                return ActionResult(ok=False, error=_ENDED)
            raise Forfeit(_ENDED, reason="broke_world")
        typed = self._keyboard.bytes_for(action.events, terminal.screen.wants_application_keys)
        if not terminal.send(typed):
            return ActionResult(ok=False, error="the program in the terminal takes no more input")
        return ActionResult()

    @hookimpl
    def settle(self, timeout: float, patient: bool) -> Settling:
        if not self._terminal:
            return Settling.quiet()
        # In a sandbox every step is patient. That is for work, and not for a server that idles.
        longest_sleep = timeout / _PATIENCE if patient and self._in_sandbox else timeout
        return self._terminal.settle(timeout, longest_sleep, self._in_sandbox)

    @hookimpl
    def state(self) -> dict[str, Any]:
        return {
            "files": file_digests(self._commands.folder),
            "programs": self._running.programs(),
            "cursor": self._running.screen.cursor(),
        }

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._commands.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._commands.read_file(self._expanded(path))

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._commands.write_file(self._expanded(path), data)

    @hookimpl
    def close(self) -> None:
        self._terminal = self._shell = None
        self._started.close()

    @property
    def _has_namespace(self) -> bool:
        return self.pid_namespace and not self._in_sandbox

    @property
    def _running(self) -> PseudoTerminal:
        if self._terminal is None:
            raise DriverError("the terminal is not running")
        return self._terminal

    def _expanded(self, path: str) -> str:
        environment = self._commands.environment
        assert environment is not None
        return f"{environment['HOME']}{path[1:]}" if path.startswith("~/") else path

    @property
    def _commands(self) -> LocalShell:
        if self._shell is None:
            raise DriverError("the terminal is not running")
        return self._shell
