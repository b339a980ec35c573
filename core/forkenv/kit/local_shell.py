"""The `shell` capability for a world that is a folder and some processes on this computer."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from forkenv.contract.values import CommandResult
from forkenv.guest import shell_jobs
from forkenv.kit.pid_namespace import PidNamespace
from forkenv.plumbing.process import Descendants


class LocalShell:
    """Runs Bash text in `folder`. Let the three shell hooks call it, and `close` close it.

    `environment` is the commands' whole environment, by default ours. They can reach all of our
    files and, without a `namespace`, all of our processes.
    """

    def __init__(
        self,
        folder: Path,
        environment: Mapping[str, str] | None = None,
        namespace: PidNamespace | None = None,
    ) -> None:
        self.folder = folder
        self.environment = environment
        self.launcher = namespace.entering(folder) if namespace else []
        """The words to put before a program of your own, so that it runs where commands do."""
        self._jobs: Descendants | None = None

    def execute(self, command: str, timeout: float) -> CommandResult:
        """What a command leaves in the background runs on until `close`."""
        if not (os.path.isdir(self.folder) and os.access(self.folder, os.X_OK)):
            return CommandResult(1, "", f"the folder {self.folder} has been removed or closed")
        self._jobs = self._jobs or Descendants()
        environment = self._jobs.marked(self.environment)
        job = shell_jobs.ShellJob(command, self.folder, environment, launcher=self.launcher)
        return CommandResult(*job.result(timeout))

    def read_file(self, path: str) -> bytes:
        return shell_jobs.read_file(path, self.folder)

    def write_file(self, path: str, data: bytes) -> None:
        shell_jobs.write_file(path, data, self.folder)

    def close(self) -> None:
        """Kill every job, those of `nohup` and `setsid` too. The shell can be used again."""
        jobs, self._jobs = self._jobs, None
        if jobs:
            jobs.kill()
