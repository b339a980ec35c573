"""A PID namespace, from which `pkill python` or `kill -9 -1` reaches no process outside."""

from __future__ import annotations

import contextlib
import os
import subprocess
from pathlib import Path
from typing import Any

import psutil

from forkenv.plumbing.errors import RequirementError
from forkenv.plumbing.process import spawn

# No signal from inside reaches a namespace's first process, unless it has a handler for it.
# Ignoring SIGCHLD makes the kernel reap the orphans that it inherits.
_FIRST_PROCESS = ("env", "--ignore-signal=CHLD", "cat")


class PidNamespace:
    """All that runs in it ends with `close`, which may be called twice, or with this process."""

    def __init__(self) -> None:
        self._needs_user_namespace = os.geteuid() != 0
        as_user = ["--map-current-user"] if self._needs_user_namespace else []
        self._unshare = spawn(
            ["unshare", *as_user, "--pid", "--mount-proc", "--kill-child", *_FIRST_PROCESS],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            env={"PATH": os.environ.get("PATH", os.defpath)},  # The agent can read it.
        )
        assert self._unshare.stdin and self._unshare.stdout
        with contextlib.suppress(BrokenPipeError):  # It has failed already, and says why below.
            self._unshare.stdin.write(b"ready\n")
        said = self._unshare.stdout.readline()
        if said != b"ready\n":
            self.close()
            raise RequirementError(
                "a shell cannot be given a PID namespace here"
                f' ({said.decode(errors="replace").strip()}). Use machine = "gvisor", or set'
                " options.pid_namespace = false, which lets the agent kill your processes."
            )

    def entering(self, folder: Path) -> list[str]:
        """The words that make the command after them run inside, in `folder`."""
        outside = f"/proc/{self._unshare.pid}/ns"
        words = ["nsenter", f"--pid={outside}/pid_for_children", f"--mount={outside}/mnt"]
        if self._needs_user_namespace:
            words += [f"--user={outside}/user", "--preserve-credentials"]
        return [*words, "env", f"--chdir={folder}"]

    @staticmethod
    def kill(launcher: subprocess.Popen[Any]) -> None:
        """Kill a program that was started with `entering`, and then its launcher.

        In the other order nobody would reap the program, and the namespace could not end.
        """
        if launcher.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                for program in psutil.Process(launcher.pid).children():
                    program.kill()
                launcher.wait(1)
        launcher.kill()

    def close(self) -> None:
        assert self._unshare.stdin
        # `cat` then ends, and `unshare` sees that only once every process inside has gone.
        self._unshare.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._unshare.wait(5)
        self._unshare.stop(grace=0)
