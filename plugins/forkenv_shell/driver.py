"""The driver's hooks."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import (
    ActionResult,
    Between,
    DriverError,
    InvalidAction,
    Observation,
    RequirementError,
    Setup,
    hookimpl,
)
from forkenv.actions import Wait
from forkenv_shell.accounts import find_account
from forkenv_shell.interpreter import Interpreter
from forkenv_shell.workspace import Seconds, Workspace


@attrs.frozen
class Run:
    """Run a shell command, with no input. The folder, variables and background jobs last."""

    command: Annotated[str, Between(0, 1_000_000)]
    timeout_s: Seconds | None = None


@attrs.define(eq=False, kw_only=True)
class Shell(Workspace):
    """A shell, in which the agent runs one command after another."""

    user: str | None = None
    _interpreter: Interpreter = attrs.field(init=False)
    _printed: str = attrs.field(init=False, default="")
    _ending: dict[str, Any] = attrs.field(init=False, factory=dict)

    @hookimpl
    def actions(self) -> dict[str, type]:
        return {"run": Run, "wait": Wait}

    @hookimpl
    def preflight(self, machine: str) -> None:
        super().preflight(machine)
        if self.user and not self._in_sandbox:
            raise RequirementError('user needs a sandbox. Use machine = "gvisor".')

    @hookimpl
    def reset(self, workdir: Path, setup: Setup) -> None:
        running = self._open(workdir)
        setup()
        try:
            account = find_account(self.user)
        except LookupError as error:
            raise DriverError(f"user: {error}") from None
        commands = running.commands
        assert commands.environment is not None
        self._interpreter = self._closing(
            Interpreter(
                commands.folder,
                commands.environment,
                commands.launcher,
                running.output.writer,
                account,
            )
        )
        self._printed, self._ending = "", {"exit_status": None}

    @hookimpl
    def validate(self, action: Run | Wait) -> None:
        if isinstance(action, Run) and "\0" in action.command:
            raise InvalidAction("invalid run: a command cannot hold the character NUL")

    @hookimpl
    def act(self, action: Run | Wait, opens_step: bool) -> ActionResult:
        self._ending = {"exit_status": None}
        if isinstance(action, Wait):
            time.sleep(action.seconds)
        else:
            timeout = action.timeout_s or self.timeout_s
            ended = self._interpreter.run(action.command, timeout)
            self._ending["exit_status"] = ended.status
            if ended.timed_out:
                self._ending["timed_out_after_s"] = timeout
        text, left_out = self._running.output.take()
        if left_out:
            self._ending["bytes_left_out"] = left_out
        self._printed = text if opens_step else self._printed + text
        return ActionResult(info=self._ending if isinstance(action, Run) else {})

    @hookimpl
    def observe(self) -> Observation:
        return {"text": self._printed, "structured": dict(self._ending)}

    @hookimpl
    def state(self) -> dict[str, Any]:
        start, now = self._running.commands.folder, Path(self._interpreter.folder)
        folder = now.relative_to(start) if now.is_relative_to(start) else now
        return {"folder": str(folder), **self._files()}
