"""The folder and the processes that commands run among, and the hooks that reach into them."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import Between, CommandResult, DriverError, RequirementError, Traits, hookimpl
from forkenv.kit import LocalShell, PidNamespace
from forkenv_shell.listing import LARGEST_TO_READ, MOST_ENTRIES, SKIPPED, Listing
from forkenv_shell.output import Output

Seconds = Annotated[float, Between(0.1, 86400)]
_NOT_COVERED = (
    "files outside the first working folder",
    f"its entries beyond the first {MOST_ENTRIES}, and those in {', '.join(SKIPPED)}",
    f"the content of files over {LARGEST_TO_READ >> 20} MB",
)


@attrs.frozen
class Running:
    commands: LocalShell
    listing: Listing
    output: Output


@attrs.define(eq=False, kw_only=True)
class Workspace:
    """The base of a driver whose world is a folder and some processes."""

    folder: str | None = None
    variables: dict[str, str] = attrs.field(factory=dict)
    max_output_bytes: Annotated[int, Between(100, 50 << 20)] = 1 << 20
    timeout_s: Seconds = 120.0
    pid_namespace: bool = True
    _in_sandbox: bool = attrs.field(init=False, default=False)
    _opened: Running | None = attrs.field(init=False, default=None)
    _cleanup: contextlib.ExitStack = attrs.field(init=False, factory=contextlib.ExitStack)

    @hookimpl
    def capabilities(self) -> set[str]:
        return {"text_observation", "structured_observation", "state_inspection", "shell"}

    @hookimpl
    def traits(self, machine: str) -> Traits:
        return Traits(
            side_effects="its commands run as you, on this computer"
            if machine == "local"
            else None,
            not_covered=_NOT_COVERED,
            any_thread=True,
            act_timeout_s=self.timeout_s,
        )

    @hookimpl
    def preflight(self, machine: str) -> None:
        self._in_sandbox = machine != "local"
        if sys.platform != "linux":
            raise RequirementError("this driver needs Linux")
        leaves = self.folder and (os.path.isabs(self.folder) or ".." in Path(self.folder).parts)
        if leaves and not self._in_sandbox:
            raise RequirementError(
                f'folder = "{self.folder}" would be one of this computer. Use machine = "gvisor".'
            )

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        return self._running.commands.execute(command, timeout)

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return self._running.commands.read_file(self._expanded(path))

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._running.commands.write_file(self._expanded(path), data)

    @hookimpl
    def close(self) -> None:
        self._opened = None
        self._cleanup.close()

    @property
    def _running(self) -> Running:
        if self._opened is None:
            raise DriverError("the world is not running")
        return self._opened

    def _open(self, workdir: Path) -> Running:
        self.close()
        namespace = None
        if self._in_sandbox:
            start, environment = Path.cwd(), dict(os.environ)
        else:
            # This kind of folder can be removed whatever modes the agent has set in it.
            scratch = tempfile.TemporaryDirectory(dir=workdir, ignore_cleanup_errors=True)
            start = Path(self._cleanup.enter_context(scratch))
            path = os.environ.get("PATH", os.defpath)
            environment = {"HOME": str(start), "PATH": path, "LANG": "C.UTF-8"}
        output = self._closing(Output(self.max_output_bytes))
        if self.pid_namespace and not self._in_sandbox:
            namespace = self._closing(PidNamespace())
        folder = start / (self.folder or "")
        folder.mkdir(parents=True, exist_ok=True)
        commands = self._closing(LocalShell(folder, environment | self.variables, namespace))
        self._opened = Running(commands, Listing(folder), output)
        return self._opened

    def _files(self) -> dict[str, Any]:
        files, are_all = self._running.listing.take()
        return {"files": files} if are_all else {"files": files, "has_more_files": True}

    def _closing(self, thing: Any) -> Any:
        return self._cleanup.enter_context(contextlib.closing(thing))

    def _expanded(self, path: str) -> str:
        environment = self._running.commands.environment
        assert environment is not None
        return f"{environment['HOME']}{path[1:]}" if path.startswith("~/") else path
