"""The installed agent, as a process."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping
from typing import IO, Any

import psutil

from forkenv.kit import LocalShell, shell_in


class Program:
    """Shell text that runs where `commands` do. `changed` is set when it ends."""

    def __init__(
        self,
        text: str,
        commands: LocalShell,
        variables: Mapping[str, str],
        output: IO[Any],
        changed: threading.Event,
    ) -> None:
        environment = {**(commands.environment or {}), **variables}
        # nsenter stops itself whenever its own child stops, so another stands between the two.
        self._launcher = [*commands.launcher, "setsid", "-fw"] if commands.launcher else []
        self._process = subprocess.Popen(
            [*self._launcher, shell_in(environment), "-c", text],
            cwd=commands.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        self.is_paused = False
        self._watcher = threading.Thread(target=self._watch, args=[changed], daemon=True)
        self._watcher.start()

    @property
    def exit_status(self) -> int | None:
        status = self._process.returncode
        return status if status is None or status >= 0 else 128 - status

    def pause(self) -> None:
        """While it waits for its model it writes no log, so a step's files stay as recorded."""
        self._signal(signal.SIGSTOP)
        self.is_paused = True

    def resume(self) -> None:
        self._signal(signal.SIGCONT)
        self.is_paused = False

    def close(self) -> None:
        self._signal(signal.SIGKILL)
        self._process.kill()
        self._watcher.join()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError, psutil.NoSuchProcess, IndexError):
            leader = self._process.pid
            if self._launcher:
                leader = psutil.Process(leader).children()[0].children()[0].pid
            os.killpg(leader, number)

    def _watch(self, changed: threading.Event) -> None:
        self._process.wait()
        changed.set()
