"""Child processes and temporary folders that do not outlive their owner, even after SIGKILL.

Each is watched by a shell that blocks reading a pipe of ours. However we end, the kernel closes
the pipe and the shell cleans up. Unlike Linux's parent-death signal, this follows the process
and not the thread that spawned, reaches grandchildren, and works on any POSIX system.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv.plumbing.descriptors import keep_from_forks

# `setsid` and `nohup` take a process out of its group, but it keeps its environment. The search
# is repeated, because a process may start another between the search and the kill.
_KILL_MARKED = """
for round in 1 2 3 4 5 6 7 8; do
    marked=$(grep -lsaF "$1" /proc/[0-9]*/environ)
    [ -n "$marked" ] || break
    for file in $marked; do pid=${file#/proc/}; kill -KILL "${pid%/*}"; done
done
"""
_KILL_GROUP = "kill -KILL 0"
# The second try is for dying children that were still writing during the first.
_REMOVE_FOLDER = 'rm -rf "$1" || { sleep 1; chmod -R u+rwx "$1"; rm -rf "$1"; }'


class Watcher:
    """Runs the `sh` text `cleanup` when released or when we die. It leads a process group."""

    def __init__(self, cleanup: str, *arguments: str) -> None:
        script = f"trap '' INT TERM HUP; read _; {cleanup}"
        self.shell = subprocess.Popen(
            ["/bin/sh", "-c", script, "forkenv-watcher", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            # Without the marks that we carry, so that it can clean up after we are killed by them.
            env={"PATH": os.environ.get("PATH", os.defpath)},
            process_group=0,
        )
        keep_from_forks(self.shell.stdin)
        _watching.add(self)

    def release(self) -> None:
        assert self.shell.stdin
        self.shell.stdin.close()
        self.shell.wait()
        _watching.discard(self)


# A watcher that was collected would close its pipe, and so clean up too early.
_watching: set[Watcher] = set()


class Descendants:
    """Processes that carry a mark in their environment, and so can be found wherever they go."""

    def __init__(self, then: str = "") -> None:
        self._mark = f"FORKENV_OWNER_{os.urandom(8).hex()}"
        self.watcher = Watcher(_KILL_MARKED + then, self._mark)

    def marked(self, environment: Mapping[str, str] | None) -> dict[str, str]:
        """The environment, by default ours, with which to start one."""
        return {**(os.environ if environment is None else environment), self._mark: "1"}

    def kill(self) -> None:
        """Kill them all. It also happens when we die."""
        self.watcher.release()


class Child(subprocess.Popen[Any]):
    """A process from `spawn`. Once it is seen to have ended, so has all that it started."""

    def __init__(
        self, command: Sequence[str | os.PathLike[str]], *, mark: bool = True, **options: Any
    ) -> None:
        if mark:
            descendants = Descendants(then=_KILL_GROUP)
            self._watcher = descendants.watcher
            options["env"] = descendants.marked(options.get("env"))
        else:
            self._watcher = Watcher(_KILL_GROUP)
        options.setdefault("stdin", subprocess.DEVNULL)
        try:
            super().__init__(command, process_group=self._watcher.shell.pid, **options)
        except BaseException:
            self._watcher.release()
            raise
        keep_from_forks(self.stdin, self.stdout, self.stderr)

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


def spawn(command: Sequence[str | os.PathLike[str]], *, mark: bool = True, **options: Any) -> Child:
    """Start a process that dies with this one. `options` are those of `subprocess.Popen`.

    Its descendants die too. On Linux, those that leave its process group are found by a variable
    that is added to its environment; `mark=False` leaves that out. Call `stop()` in `close`.
    """
    return Child(command, mark=mark, **options)


def python_environment() -> dict[str, str]:
    """The environment in which a child Python finds what this one does."""
    search_path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path if folder)
    return os.environ | {"PYTHONPATH": search_path}


class Scratch:
    """A private temporary folder, removed on `remove()`, when dropped, or when we die."""

    def __init__(self, inside: Scratch | None = None) -> None:
        parent = inside.path if inside else Path(tempfile.gettempdir())
        self.path: Path = parent / f"forkenv-{secrets.token_urlsafe(6)}"
        watcher = None
        # Watched before it exists, since we could be killed between the two.
        if inside is None and os.name == "posix":
            watcher = Watcher(_REMOVE_FOLDER, str(self.path))
        try:
            self.path.mkdir(mode=0o700)
        except OSError:
            if watcher:  # Whatever has that name is not ours to remove.
                watcher.shell.kill()
                watcher.release()
            raise
        self.remove = weakref.finalize(self, _remove, self.path, watcher, os.getpid(), inside)


_parents: weakref.WeakValueDictionary[tuple[int, str], Scratch] = weakref.WeakValueDictionary()


def light_scratch() -> Scratch:
    """A `Scratch` that needs no shell of its own: a process keeps all under one watched parent."""
    parent = _parents.get(key := (os.getpid(), tempfile.gettempdir()))
    if parent is None:
        parent = _parents[key] = Scratch()
    return Scratch(inside=parent)


def _remove(path: Path, watcher: Watcher | None, owner: int, inside: Scratch | None) -> None:
    """`inside` is only held here, so that it lasts until now and no longer."""
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
        if watcher:
            watcher.release()
