"""The first process of a desktop: it starts the others, reaps them, and ends them all.

It runs inside the sandbox, where nothing is installed, so it is sent there as `GuestCode`. It
answers calls on its standard input, and ends when that closes, which the kernel sees to however its
owner dies.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
import threading
import time
from typing import Any

from forkenv.kit import Channel, Peer, ShellJob, read_file, write_file

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_GRACE_S, _POLL_S = 1.0, 0.005


class Children:
    """Starts processes, and reaps both them and the orphans that the kernel hands to us."""

    def __init__(self) -> None:
        self._started: dict[int, subprocess.Popen[Any]] = {}
        self._lock = threading.Lock()

    def start(self, command: list[str], **options: Any) -> subprocess.Popen[Any]:
        with self._lock:
            process = subprocess.Popen(command, **options)
            self._started[process.pid] = process
        return process

    def reap(self) -> None:
        with self._lock, contextlib.suppress(ChildProcessError):
            while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if ended.si_pid in self._started:
                    self._started.pop(ended.si_pid).wait()  # So that it learns its status.
                else:
                    os.waitpid(ended.si_pid, 0)

    def end_all(self) -> None:
        """End our descendants, first politely, so that an X server removes its socket."""
        import psutil

        deadline = time.monotonic() + _GRACE_S
        while descendants := psutil.Process().children(recursive=True):
            ending = signal.SIGTERM if time.monotonic() < deadline else signal.SIGKILL
            for process in descendants:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(ending)
            time.sleep(_POLL_S)
            self.reap()


class Supervisor:
    """Each public method is a call that the owner can make."""

    def __init__(self, children: Children) -> None:
        self._children = children
        self._launched: dict[int, tuple[subprocess.Popen[Any], int]] = {}
        """Each program, with the descriptor of the file that takes its output."""

    def set_variable(self, name: str, value: str) -> None:
        os.environ[name] = value

    def start_server(self, command: list[str], flag: str, timeout: float) -> tuple[int, str]:
        """Start a server that writes a line when it is ready, to the descriptor after `flag`.

        Returns its id and that line, which is empty if it did not start.
        """
        ready, tell = os.pipe()
        with open(ready) as pipe:
            try:
                pid = self.launch([*command, flag, str(tell)], [tell])
            finally:
                os.close(tell)
            has_written = select.select([pipe], [], [], timeout)[0]
            return pid, pipe.readline().strip() if has_written else ""

    def launch(self, command: list[str], descriptors: list[int]) -> int:
        output = os.memfd_create("output")
        process = self._children.start(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
        )
        self._launched[process.pid] = process, output
        return process.pid

    def status(self, pid: int) -> tuple[int | None, str]:
        """A launched program's exit status, if it has ended, and the end of its output."""
        process, output = self._launched[pid]
        status = process.poll()
        written = os.pread(output, os.fstat(output).st_size, 0)
        return status, written.decode(errors="replace")[-2000:]

    def exit_statuses(self, pids: list[int]) -> list[int | None]:
        return [self._launched[pid][0].poll() for pid in pids]

    def execute(self, command: str, timeout: float) -> tuple[int, str, str]:
        return ShellJob(command, start=self._children.start).result(timeout)

    def read_file(self, path: str) -> bytes:
        return read_file(path)

    def write_file(self, path: str, data: bytes) -> None:
        write_file(path, data)

    def serve_viewers(self, descriptor: int, command: list[str]) -> None:
        """Give each connection to a listening socket a process of its own, as inetd does."""
        listener = socket.socket(fileno=descriptor)
        threading.Thread(target=self._admit, args=(listener, command), daemon=True).start()

    def _admit(self, listener: socket.socket, command: list[str]) -> None:
        while True:
            with listener.accept()[0] as link:
                self._children.start(
                    command,
                    stdin=link,
                    stdout=link,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )


def _serve_until_abandoned(children: Children) -> None:
    """Calls are answered on another thread, so that a long one holds up neither of our duties."""
    child_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    supervisor = Supervisor(children)
    calls = {name: getattr(supervisor, name) for name in vars(Supervisor) if name[0] != "_"}
    threading.Thread(target=Peer(Channel(0, 1), calls).serve, daemon=True).start()
    events = select.poll()
    events.register(0, select.POLLHUP)
    events.register(child_ended, select.POLLIN)
    while 0 not in dict(events.poll()):
        os.read(child_ended, 4096)
        children.reap()


def hide_from_pkill() -> None:
    """Agents clean up stray Python processes, by name or by command line. This one must stay."""
    ctypes.CDLL(None).prctl(_PR_SET_NAME, b"desktop", 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: None)  # Not SIG_IGN, which children would inherit.


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # As a sandbox's init, this makes it immune.
    children = Children()
    if os.getpid() == 1:  # When an init ends, the kernel ends its whole namespace.
        _serve_until_abandoned(children)
        return
    import psutil  # noqa: F401  # Now, since our folder may be gone by the time that we need it.

    hide_from_pkill()
    # Leave the group that is killed with our owner, to end the programs that have left it too.
    os.setsid()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        _serve_until_abandoned(children)
    finally:
        children.end_all()


if __name__ == "__main__":
    main()
