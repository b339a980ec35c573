"""Child processes and temporary folders that do not outlive their owner, even after SIGKILL.

Each is watched by a shell that blocks reading a pipe of ours. However we end, the kernel closes
the pipe and the shell cleans up. Unlike Linux's parent-death signal, this follows the process
and not the thread that spawned, reaches grandchildren, and works on any POSIX system.
"""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

_watchers: set[_Watcher] = set()


class _Watcher:
    """Runs `cleanup` when released or when we die. It leads a process group of its own."""

    def __init__(self, cleanup: str, *arguments: str) -> None:
        script = f"trap '' INT TERM HUP; read _; {cleanup}"
        self.shell = subprocess.Popen(
            ["/bin/sh", "-c", script, "forkenv-watcher", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            process_group=0,
        )
        _watchers.add(self)

    def let_go(self) -> None:
        assert self.shell.stdin
        self.shell.stdin.close()
        _watchers.discard(self)

    def release(self) -> None:
        self.let_go()
        self.shell.wait()


def _disown() -> None:
    # A forked copy of us must not hold the pipes open, or our death would go unnoticed.
    for watcher in list(_watchers):
        watcher.let_go()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown)


class Child(subprocess.Popen[Any]):
    """A process from `spawn`. Once it is seen to have ended, so has all that it started."""

    def __init__(self, command: Sequence[str | os.PathLike[str]], **options: Any) -> None:
        self._watcher = _Watcher("kill -KILL 0")
        options.setdefault("stdin", subprocess.DEVNULL)
        try:
            super().__init__(command, process_group=self._watcher.shell.pid, **options)
        except BaseException:
            self._watcher.release()
            raise

    def poll(self) -> int | None:
        status = super().poll()
        if status is not None:
            self._watcher.release()
        return status

    def wait(self, timeout: float | None = None) -> int:
        status = super().wait(timeout)
        self._watcher.release()
        return status

    def stop(self, grace: float = 2.0) -> None:
        """Ask the process and its descendants to end, and kill them after `grace` seconds."""
        if self.poll() is None:
            os.killpg(self._watcher.shell.pid, signal.SIGTERM)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(grace)
            self.kill()
            self.wait()
        for pipe in filter(None, (self.stdin, self.stdout, self.stderr)):
            with contextlib.suppress(BrokenPipeError):
                pipe.close()


def spawn(command: Sequence[str | os.PathLike[str]], **options: Any) -> Child:
    """Start a process that dies with this one. `options` are those of `subprocess.Popen`.

    Its descendants die too, unless they leave its process group. Call `stop()` in `close`.
    """
    return Child(command, **options)


class Scratch:
    """A private temporary folder, removed on `remove()`, when dropped, or when we die."""

    def __init__(self, inside: Scratch | None = None) -> None:
        parent = inside.path if inside else None
        self.path: Path = Path(tempfile.mkdtemp(prefix="forkenv-", dir=parent))
        self._inside = inside
        watcher = None
        if inside is None and os.name == "posix":
            # The second try is for dying children that were still writing during the first.
            script = 'rm -rf "$1" || { sleep 1; chmod -R u+rwx "$1"; rm -rf "$1"; }'
            watcher = _Watcher(script, str(self.path))
        self.remove = weakref.finalize(self, _remove, self.path, watcher, os.getpid())


def _remove(path: Path, watcher: _Watcher | None, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
        if watcher:
            watcher.release()
