"""A program on a pseudo-terminal: sending it keys, drawing its output, and seeing it wait."""

from __future__ import annotations

import contextlib
import os
import select
import termios
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

from forkenv import DriverError, Settling, spawn
from forkenv.kit import PidNamespace
from forkenv_terminal.screen import Screen

_QUIET_S = 0.15
_QUESTION_S = 1.5
_LOOK_EVERY_S = 0.02
_SEND_TIMEOUT_S = 10
_LOCAL_FLAGS = 3  # Their place in what tcgetattr returns.


class PseudoTerminal:
    """`launcher` is a program that starts `command` as its child, and is none of the `programs`."""

    def __init__(
        self,
        command: Sequence[str],
        launcher: Sequence[str],
        home: Path,
        environment: Mapping[str, str],
        size: tuple[int, int],
    ) -> None:
        columns, rows = size
        self.screen = Screen(columns, rows, self._reply)
        self._has_launcher = bool(launcher)
        self._last_activity = time.monotonic()
        self._closing = threading.Event()
        self._failure: Exception | None = None
        self._master, slave = os.openpty()
        try:
            os.set_blocking(self._master, False)
            self._slave_path = os.ttyname(slave)
            termios.tcsetwinsize(slave, (rows, columns))
            # As the leader of a session, it gets the terminal's Ctrl-C and can control jobs.
            self._process = spawn(
                [*launcher, "setsid", "-c", *command],
                stdin=slave,
                stdout=slave,
                stderr=slave,
                cwd=home,
                env=environment,
            )
        except BaseException:
            os.close(self._master)
            raise
        finally:
            os.close(slave)
        self._has_launcher = bool(launcher)
        self._reader = threading.Thread(target=self._draw_output, name="terminal", daemon=True)
        self._reader.start()

    @property
    def has_ended(self) -> bool:
        # `poll` would also kill what the program has left running, which a verifier may look for.
        return bool(os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def text(self) -> str:
        if self._failure:
            raise DriverError(f"the terminal's emulator failed: {self._failure!r}")
        return self.screen.text()

    def programs(self) -> list[str]:
        family = self._family()[self._has_launcher :]
        return sorted(name for name, status in family if status != psutil.STATUS_ZOMBIE)

    def send(self, typed: bytes) -> bool:
        """Returns whether the program took all of it."""
        while typed:
            has_room = self._poll(select.POLLOUT, _SEND_TIMEOUT_S) & select.POLLOUT
            if not has_room or self.has_ended:
                return False
            with contextlib.suppress(BlockingIOError):
                typed = typed[os.write(self._master, typed[:1024]) :]
        self._last_activity = time.monotonic()
        return True

    def settle(self, timeout: float, longest_sleep: float, in_sandbox: bool) -> Settling:
        """Quiet is when nothing is drawn, nothing runs, and a program waits for the keyboard."""
        began = time.monotonic()
        while True:
            now = time.monotonic()
            if any(status == psutil.STATUS_RUNNING for _, status in self._family()):
                self._last_activity = now
            silence = now - self._last_activity
            if silence >= _QUIET_S:
                if self.has_ended or self._takes_single_keys():
                    return Settling.quiet()
                if not in_sandbox and self._has_blocked_reader():
                    return Settling.quiet()
                # gVisor does not show who reads. A question leaves the cursor behind its text.
                if in_sandbox and silence >= _QUESTION_S and self.screen.cursor()[0]:
                    return Settling.assumed("a command that seems to ask a question")
                if now - began > timeout or min(silence, now - began) > longest_sleep:
                    return Settling.assumed("a command that sleeps, or waits for something")
            elif now - began > timeout:
                return Settling.timed_out("a command that is still at work")
            time.sleep(_LOOK_EVERY_S)

    def close(self) -> None:
        self._closing.set()
        if self._has_launcher:
            PidNamespace.kill(self._process)
        self._process.kill()
        self._process.wait()
        self._reader.join()
        os.close(self._master)

    def _takes_single_keys(self) -> bool:
        """A shell's prompt and an editor turn the terminal's own line editing off."""
        return not termios.tcgetattr(self._master)[_LOCAL_FLAGS] & termios.ICANON

    def _has_blocked_reader(self) -> bool:
        """Linux lets one reader in at a time, so a read of nothing fails while another waits."""
        try:
            slave = os.open(self._slave_path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError:  # A program has claimed the terminal for itself.
            return False
        try:
            os.read(slave, 0)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        finally:
            os.close(slave)
        return False

    def _family(self) -> list[tuple[str, str]]:
        """The name and status of the program, and of all that it has started."""
        found: list[tuple[str, str]] = []
        with contextlib.suppress(psutil.NoSuchProcess):
            first = psutil.Process(self._process.pid)
            for process in (first, *first.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    found.append((process.name(), process.status()))
        return found

    def _poll(self, event: int, timeout: float) -> int:
        """The events that came. A hang-up comes unasked, if nobody holds the other end."""
        waiting = select.poll()
        waiting.register(self._master, event)
        return sum(events for _, events in waiting.poll(1000 * timeout))

    def _reply(self, answer: bytes) -> None:
        with contextlib.suppress(OSError):  # A program that reads nothing is not waiting for it.
            os.write(self._master, answer)

    def _draw_output(self) -> None:
        while not self._closing.is_set():
            if self._poll(select.POLLIN, 0.1):
                try:
                    output = os.read(self._master, 1 << 16)
                except BlockingIOError:
                    continue
                except OSError:  # Nobody holds the other end now. /dev/tty may open it again.
                    self._closing.wait(0.1)
                    continue
                try:
                    self.screen.draw(output)
                except Exception as error:  # Or the screen would stand still, and seem quiet.
                    self._failure = error
                    return
                self._last_activity = time.monotonic()
