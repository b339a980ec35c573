"""One shell that runs command after command, and is started again, as it was, if it ends."""

from __future__ import annotations

import contextlib
import os
import select
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import attrs
import psutil

from forkenv import DriverError, Forfeit
from forkenv.kit import PidNamespace, keep_from_forks, shell_in
from forkenv_shell.accounts import Account

TIMED_OUT = 124
"""The exit status that `timeout` gives too."""
_ASK_AGAIN_S = 0.25
_MOST_TRIES = 12
_START_TIMEOUT_S = 60

# The loop is read from a file, to keep it out of what `ps` shows the agent.
_START = 'exec 96<&{text} {text}<&-; IFS= read -r -d "" forkenv_loop <&96; eval "$forkenv_loop"'
# A line on descriptor 97 says that a command is in the file on 96. The report on 99 has its status
# (with a dot if the shell is exiting), the working folder, and text that gives a new shell this
# one's variables and functions. It is all one line, so that messages count the command's lines.
_LOOP = "; ".join(
    [
        "unset forkenv_loop; exec 97<&0 98>&1 99>&2 </dev/null 2>&1",
        'forkenv_report() { printf "\\n%s\\0%s\\0" "$1" "$PWD"; printf "umask "; umask',
        'if [ -n "$BASH_VERSION" ]; then declare -p; declare -f; alias; else set; export -p; fi',
        'printf "\\0"; } >&99 2>/dev/null',
        "forkenv_return() { return $1; }",
        "[ -z $BASH_VERSION ] || shopt -s expand_aliases",
        "trap 'forkenv_report $?.' EXIT",
        f"trap 'exit {TIMED_OUT}' USR1",
        "forkenv_report 0",
        "while read -r _ <&97; do IFS= read -r -d '' forkenv_command <&96 || :",
        "for _ in once; do forkenv_return ${forkenv_status:-0} && :",
        'eval "$forkenv_command" 96<&- 97<&- >&98 2>&98 99>&- </dev/null; done',
        "{ forkenv_status=$?; unset forkenv_command",
        "forkenv_report $forkenv_status; } 2>/dev/null; done",
    ]
)


@attrs.frozen
class Ended:
    status: int
    timed_out: bool = False


class Interpreter:
    """Bash, or `sh` where there is none. `launcher` are words to put before it."""

    def __init__(
        self,
        folder: Path,
        environment: Mapping[str, str],
        launcher: Sequence[str],
        output: IO[Any],
        account: Account,
    ) -> None:
        self.folder = str(folder)
        """The working folder after the last command."""
        self._first_folder, self._environment = folder, {**environment, **account.variables}
        self._account = account
        self._launcher, self._output = launcher, output
        self._settings = ""
        self._process: subprocess.Popen[bytes] | None = None
        self._text = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def run(self, command: str, timeout: float) -> Ended:
        """After `timeout`, kill the command, but no job that is in the background."""
        if self._process is None or self._process.poll() is not None:
            self._start()
        self._send(command)
        if (status := self._await_report(timeout)) is not None:
            return Ended(status)
        self._interrupt()
        return Ended(TIMED_OUT, timed_out=True)

    def close(self) -> None:
        self._stop()
        self._text.close()

    def _start(self) -> None:
        self._stop()
        if uid := self._account.arguments.get("user"):  # Programs open /dev/stdout again.
            os.fchown(self._output.fileno(), uid, -1)
        try:  # The agent may have removed it, and a shell must not start in any other.
            self._first_folder.mkdir(parents=True, exist_ok=True)
            os.stat(f"{self._first_folder}/.")
        except OSError as error:
            raise Forfeit(f"no shell can start: {error}", reason="broke_world") from None
        shell = shell_in(self._environment)
        self._write(_LOOP)
        self._process = process = subprocess.Popen(
            [*self._launcher, shell, "-c", _START.format(text=self._text.fileno())],
            cwd=self._first_folder,
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=subprocess.PIPE,
            pass_fds=[self._text.fileno()],
            bufsize=0,
            start_new_session=True,
            **self._account.arguments,
        )
        keep_from_forks(process.stdin, process.stderr)
        as_it_was = f"eval {shlex.quote(self._settings)}; cd -- {shlex.quote(self.folder)}"
        if self._await_report(_START_TIMEOUT_S) != 0:
            raise DriverError(f"{shell} did not start")
        self._send(f"{{ {as_it_was}; }} 2>/dev/null; :")
        self._await_report(_START_TIMEOUT_S)

    def _write(self, text: str) -> None:
        """Into a file, since a shell reads a pipe one byte at a time."""
        self._text.truncate(0)
        os.pwrite(self._text.fileno(), text.encode(errors="replace") + b"\0", 0)
        self._text.seek(0)

    def _send(self, command: str) -> None:
        assert self._process and self._process.stdin
        self._write(command)
        with contextlib.suppress(BrokenPipeError):  # It has just been killed, as the wait will say.
            self._process.stdin.write(b"\n")

    def _await_report(self, timeout: float) -> int | None:
        """The command's exit status, or None if the time ran out."""
        assert self._process and self._process.stderr
        reports, report = self._process.stderr.fileno(), b""
        waiting = select.poll()
        waiting.register(reports, select.POLLIN)
        deadline = time.monotonic() + timeout
        while report.count(b"\0") < 3:
            if (left := deadline - time.monotonic()) <= 0:
                return None
            # A job in the background may keep the pipe open, so the shell's end is looked for too.
            is_ready = waiting.poll(1000 * min(left, _ASK_AGAIN_S))
            part = os.read(reports, 1 << 20) if is_ready else b""
            if not part and (status := self._status_if_ended(left if is_ready else 0)) is not None:
                return status
            report += part
        said, folder, settings = map(os.fsdecode, report.split(b"\0")[:3])
        self.folder, self._settings = folder, settings
        if said.endswith("."):
            self._stop()
        # Before its first report, the shell may have warned of something, such as its locale.
        return int(said.rpartition("\n")[2].removesuffix("."))

    def _status_if_ended(self, wait_s: float) -> int | None:
        assert self._process
        try:
            status = self._process.wait(wait_s)
        except subprocess.TimeoutExpired:
            return None
        return 128 - status if status < 0 else status

    def _interrupt(self) -> None:
        """The shell exits on USR1, once the command in the foreground has ended."""
        with contextlib.suppress(psutil.NoSuchProcess):
            shell = self._shell()
            shell.send_signal(signal.SIGUSR1)
            for _ in range(_MOST_TRIES):
                if self._await_report(_ASK_AGAIN_S) is not None:
                    break
                # The newest child is the one in the foreground, or a part of its pipeline.
                if newest := max(shell.children(), key=_age, default=None):
                    _kill([newest, *newest.children(recursive=True)])
        self._stop()

    def _shell(self) -> psutil.Process:
        assert self._process
        started = psutil.Process(self._process.pid)
        return next(iter(started.children()), started) if self._launcher else started

    def _stop(self) -> None:
        if self._process:
            if self._launcher:
                PidNamespace.kill(self._process)
            with self._process:  # It closes the pipes, and waits.
                self._process.kill()
        self._process = None


def _age(process: psutil.Process) -> tuple[float, int]:
    return process.create_time(), process.pid


def _kill(processes: Sequence[psutil.Process]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            process.kill()
