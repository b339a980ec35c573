"""The `shell` capability for a world that is a folder and some processes on this computer."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from forkenv.contract.values import CommandResult
from forkenv.guest import shell_jobs
from forkenv.plumbing.process import Descendants


class LocalShell:
    """Runs Bash text in `folder`. Let the three shell hooks call it, and `close` close it.

    `environment` is the commands' whole environment, by default ours. It isolates nothing.
    """

    def __init__(self, folder: Path, environment: Mapping[str, str] | None = None) -> None:
        self.folder = folder
        self.environment = environment
        self._jobs: Descendants | None = None

    def execute(self, command: str, timeout: float) -> CommandResult:
        """What a command leaves in the background runs on until `close`."""
        self._jobs = self._jobs or Descendants()
        job = shell_jobs.ShellJob(command, self.folder, self._jobs.marked(self.environment))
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
