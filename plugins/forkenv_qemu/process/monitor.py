"""One QEMU process and its monitor. Whatever goes wrong is reported in QEMU's own words."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, Literal

from qemu.qmp import ExecuteError, QMPClient, QMPError

from forkenv import DriverError, Forfeit, spawn
from forkenv.kit import LoopThread

_FATAL_EVENTS = ("GUEST_PANICKED", "SHUTDOWN", "BLOCK_IO_ERROR")
_LINES_SHOWN = 50  # Enough to reach back over a kernel's stack trace.
_LAST_WORDS_S = 2.0
_LONGEST_PAUSE_S = 0.01

# The library logs each failure that it also raises.
logging.getLogger("qemu.qmp").addHandler(logging.NullHandler())


class Refused(DriverError):
    """QEMU or the guest agent is alive, and said no."""


class QemuProcess:
    """The monitor is one end of a socket pair, so it has no address for others to reach."""

    def __init__(
        self, command: Sequence[str], descriptors: Sequence[int], log: Path, timeout: float
    ) -> None:
        self.timeout = timeout
        self._log = log
        self._fatal: str | None = None
        self._stopped_itself: Literal["shut down", "crashed"] | None = None
        self.agent_input: Literal["none", "pending", "settled"] = "none"
        """Whether the agent has given this VM input, and whether it has been at rest since."""
        self.port_events: list[bool] = []
        """Each time that the guest agent's port was opened (true) or closed, in the guest."""
        self.pausing = threading.Lock()
        """Held by whoever stops the guest, until they let it go on."""
        self._socket, theirs = socket.socketpair()
        monitor = ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "qmp,mode=control"]
        with theirs, log.open("wb") as output:
            passed = [theirs.fileno(), *descriptors]
            self._child = spawn([*command, *monitor], pass_fds=passed, stdout=output, stderr=output)
        self.pid = self._child.pid
        self._loop = LoopThread("forkenv-qemu")
        self._qmp = QMPClient()

    def connect(self) -> None:
        self._run(self._connect(), "its start")

    def call(self, command: str, arguments: dict[str, Any] | None = None) -> Any:
        return self._run(self._qmp.execute(command, arguments), command)

    def ask(self, command_line: str) -> str:
        """The output of a command that only the human monitor has."""
        return str(self.call("human-monitor-command", {"command-line": command_line}))

    def hand_over(self, name: str, descriptor: int) -> None:
        """Give QEMU a descriptor, which a later command can use by `name`."""

        async def send() -> None:
            self._qmp.send_fd_scm(descriptor)
            await self._qmp.execute("getfd", {"fdname": name})

        self._run(send(), "getfd")

    def check(self) -> None:
        """Raise if QEMU has ended or the guest has stopped for good. Costs no round trip."""
        if self._child.poll() is not None:
            raise self.failure("the VM is gone")
        if self._fatal:
            raise self.failure("the guest has stopped")

    def wait_until(self, condition: Callable[[], object], otherwise: str) -> None:
        """Ask again and again, for what QEMU has no event for."""
        started = time.monotonic()
        while not condition():
            self.check()
            waited = time.monotonic() - started
            if waited > self.timeout:
                raise self.failure(f"{otherwise} within {self.timeout:g} s")
            time.sleep(min(waited / 4, _LONGEST_PAUSE_S))

    def broken_inside(self, what: str) -> DriverError | Forfeit:
        """For what only a program in the guest can do, and none does of itself."""
        if self.agent_input == "none":
            return self.failure(what)
        return Forfeit(what, reason="broke_world")

    def failure(self, what: str, lost: bool = False) -> DriverError | Forfeit:
        """An error that adds all that QEMU can tell. With `lost`, it is expected to be ending."""
        # A shutdown takes its time. A kernel can crash of itself, so that must come with input.
        blamed = ("pending", "settled") if self._stopped_itself == "shut down" else ("pending",)
        if self._stopped_itself and self.agent_input in blamed:
            return Forfeit(f"the guest {self._stopped_itself}", reason="broke_world")
        lines = [what + "."]
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(_LAST_WORDS_S if lost else 0)
        status = self._child.returncode
        if status is not None:
            how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            lines.append(f"QEMU {how}.")
        if self._fatal:
            lines.append(f"QEMU reported {self._fatal}.")
        if said := _end_of(self._log.read_text(errors="replace")):
            lines.append(f"QEMU said:\n{said}")
        if status is None:
            with contextlib.suppress(QMPError, TimeoutError):
                lines += self._loop.run(self._examine(), _LAST_WORDS_S)
        return DriverError("\n".join(lines))

    def kill(self) -> None:
        """Begin to end the process. Nothing in it needs saving."""
        self._child.kill()

    def close(self) -> None:
        self.kill()
        with contextlib.suppress(QMPError, EOFError, OSError):
            self._loop.run(self._qmp.disconnect(), _LAST_WORDS_S)
        self._loop.close()
        self._socket.close()
        self._child.wait()

    def _run(self, work: Coroutine[Any, Any, Any], what: str) -> Any:
        try:
            return self._loop.run(work, self.timeout)
        except ExecuteError as error:
            self.check()
            raise Refused(f"QEMU refused {what}: {error}") from None
        except TimeoutError:
            raise self.failure(f"QEMU did not answer {what} within {self.timeout:g} s") from None
        except (QMPError, OSError):
            raise self.failure(f"the VM was lost during {what}", lost=True) from None

    async def _connect(self) -> None:
        await self._qmp.connect(self._socket)
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        async for event in self._qmp.events:
            name: Any = event["event"]
            data: Any = event.get("data", {})
            if name == "VSERPORT_CHANGE":
                self.port_events.append(data["open"])
            elif name in _FATAL_EVENTS and not self._fatal:
                if name == "GUEST_PANICKED" or data.get("guest"):
                    self._stopped_itself = "shut down" if name == "SHUTDOWN" else "crashed"
                self._fatal = f"{name} {data}"

    async def _examine(self) -> list[str]:
        status: Any = await self._qmp.execute("query-status")
        console = await self._qmp.execute("ringbuf-read", {"device": "console", "size": 65536})
        lines = [f'QEMU gives the VM\'s status as "{status["status"]}".']
        if shown := _end_of(str(console)):
            lines.append(f"The guest's serial console ends:\n{shown}")
        return lines


def _end_of(text: str) -> str:
    # The guest chooses these bytes, and they go to the user's terminal.
    lines = ("".join(filter(str.isprintable, line)) for line in text.splitlines()[-_LINES_SHOWN:])
    return "\n".join(f"  {line}" for line in lines if line)
