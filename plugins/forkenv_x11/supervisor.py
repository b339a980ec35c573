"""The first process of a desktop: it starts the others, reaps them, and ends them all.

It runs inside the sandbox, where nothing is installed, so it uses only the standard library. It
answers one line of JSON for each on its standard input, and ends when that closes, which the
kernel sees to however its owner dies.
"""

from __future__ import annotations

import base64
import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 1.0


class Supervisor:
    def __init__(self) -> None:
        self._statuses: dict[int, int | None] = {}
        self._outputs: dict[int, int] = {}
        self._listener: socket.socket | None = None
        self._viewer: list[str] = []
        self._viewers: set[int] = set()
        self._woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def serve(self) -> None:
        while self._wait_for(0, None) and (line := sys.stdin.buffer.readline()):
            name, arguments = json.loads(line)
            try:
                reply = {"value": getattr(self, name)(*arguments)}
            except OSError as error:
                reply = {"errno": error.errno, "error": error.strerror, "file": error.filename}
            print(json.dumps(reply), flush=True)

    def set_variable(self, name: str, value: str) -> None:
        os.environ[name] = value

    def start_server(self, command: list[str], timeout: float) -> tuple[int, str]:
        """Start an X server, and return it with the display number that it writes when ready."""
        ready, tell = os.pipe()
        pid = self.launch([*command, "-displayfd", "3"], tell)
        os.close(tell)
        with open(ready) as pipe:
            return pid, pipe.readline().strip() if self._wait_for(ready, timeout) else ""

    def launch(self, command: list[str], third: int | None = None) -> int:
        output = os.memfd_create("output")
        pid = self._spawn(command, {1: output, 2: output} | ({3: third} if third else {}))
        self._outputs[pid] = output
        return pid

    def status(self, pid: int) -> tuple[int | None, str]:
        """A launched program's exit status, if it has ended, and the end of its output."""
        self._reap()
        return self._statuses[pid], _read_all(self._outputs[pid])[-2000:]

    def execute(self, command: str, timeout: float) -> tuple[int | None, str, str]:
        # Files and not pipes: a program left running in the background keeps them open.
        out, err = os.memfd_create("stdout"), os.memfd_create("stderr")
        try:
            pid = self._spawn(["/bin/bash", "-c", command], {1: out, 2: err})
            if not self._wait_for(lambda: self._statuses[pid] is not None, timeout):
                os.killpg(pid, signal.SIGKILL)
            return self._statuses.pop(pid), _read_all(out), _read_all(err)
        finally:
            os.close(out)
            os.close(err)

    def read_file(self, path: str) -> str:
        if not os.path.isfile(path := os.path.expanduser(path)):
            raise FileNotFoundError(2, "No such regular file", path)
        with open(path, "rb") as file:
            return base64.b64encode(file.read()).decode()

    def write_file(self, path: str, data: str) -> None:
        path = os.path.abspath(os.path.expanduser(path))
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(base64.b64decode(data))

    def serve_viewers(self, listener: int, command: list[str]) -> None:
        """Give each connection to a listening socket a process of its own, as inetd does."""
        self._listener, self._viewer = socket.socket(fileno=listener), command
        self._listener.set_inheritable(False)

    def is_busy(self) -> bool:
        """Whether any program is running, waiting for a core, or waiting for the disk."""
        for pid in _descendants(os.getpid(), self._viewers):
            for task in _listed(f"/proc/{pid}/task"):
                if _contents(f"/proc/{pid}/task/{task}/stat").rpartition(")")[2][1:2] in ("R", "D"):
                    return True
        return False

    def end_all(self) -> None:
        # First politely, so that an X server removes its socket.
        ending, deadline = signal.SIGTERM, time.monotonic() + _GRACE_S
        while pids := list(_descendants(os.getpid(), set())):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, ending)
            select.select([self._woken], [], [], 0.05)
            self._reap()
            ending = signal.SIGKILL if time.monotonic() > deadline else signal.SIGTERM

    def _spawn(self, command: list[str], descriptors: dict[int, int]) -> int:
        actions: list[Any] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
        actions += [(os.POSIX_SPAWN_DUP2, ours, theirs) for theirs, ours in descriptors.items()]
        restored = signal.SIGPIPE, signal.SIGXFSZ
        pid = os.posix_spawnp(
            command[0], command, os.environ, file_actions=actions, setsid=True, setsigdef=restored
        )
        self._statuses[pid] = None
        return pid

    def _wait_for(self, what: int | Callable[[], bool], timeout: float | None) -> bool:
        """Wait for a descriptor or a condition, reaping and admitting viewers meanwhile."""
        deadline = None if timeout is None else time.monotonic() + timeout
        watched: list[Any] = [0, self._woken, *filter(None, [self._listener])]
        while True:
            self._reap()
            if callable(what) and what():
                return True
            left = None if deadline is None else max(0, deadline - time.monotonic())
            ready, _, _ = select.select(
                watched if callable(what) else [*watched, what], [], [], left
            )
            if what in ready or not ready:
                return bool(ready)
            if 0 in ready:  # Nothing is sent during a request, so our owner is gone.
                sys.exit()
            if self._listener and self._listener in ready:
                with self._listener.accept()[0] as link, open(os.devnull, "w") as nowhere:
                    ends = {0: link.fileno(), 1: link.fileno(), 2: nowhere.fileno()}
                    self._viewers.add(self._spawn(self._viewer, ends))

    def _reap(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.read(self._woken, 4096)
        with contextlib.suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] in self._statuses:
                    self._statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])


def _descendants(pid: int, but: set[int]) -> Iterator[int]:
    for task in _listed(f"/proc/{pid}/task"):
        for child in set(map(int, _contents(f"/proc/{pid}/task/{task}/children").split())) - but:
            yield child
            yield from _descendants(child, but)


def _listed(folder: str) -> list[str]:
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
        return os.listdir(folder)
    return []


def _contents(path: str) -> str:
    with (
        contextlib.suppress(FileNotFoundError, ProcessLookupError),
        open(path, errors="replace") as file,
    ):
        return file.read()
    return ""


def _read_all(descriptor: int) -> str:
    return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # As a sandbox's init, this makes it immune.
    is_init = os.getpid() == 1
    if not is_init:
        # Leave the group that is killed with our owner, to end the programs that have left it too.
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    supervisor = Supervisor()
    try:
        supervisor.serve()
    finally:
        if not is_init:  # When an init ends, the kernel ends its whole namespace.
            supervisor.end_all()


if __name__ == "__main__":
    main()
