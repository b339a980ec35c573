"""What `execute`, `read_file` and `write_file` mean, for every world that has Python and Bash.

This file uses only the standard library and imports nothing of ours, so its source can be sent
into a guest.
"""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any

# Not /tmp where there is a choice, since set-up commands like to empty it.
_SPOOL = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
# The text comes on standard input, since any process may read another's arguments.
_RUN_INPUT = 'IFS= read -r -d "" forkenv_text; exec </dev/null; eval "$forkenv_text"'
MOST_OUTPUT_BYTES = 100 << 20
_LOOK_EVERY_S = 0.1


class ShellJob:
    """Bash text that is running. It leads a session of its own.

    `start` takes the arguments of `subprocess.Popen`. It is for a caller that reaps its children.
    `launcher` are words to put before the shell.
    """

    def __init__(
        self,
        command: str,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        start: Callable[..., subprocess.Popen[Any]] = subprocess.Popen,
        launcher: Sequence[str] = (),
    ) -> None:
        # Files and not pipes: a program left running in the background would keep a pipe open.
        self._stdout = tempfile.TemporaryFile(dir=_SPOOL)  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile(dir=_SPOOL)  # noqa: SIM115
        try:
            with tempfile.TemporaryFile(dir=_SPOOL) as text:
                os.pwrite(text.fileno(), os.fsencode(command), 0)
                self.process = start(
                    [*launcher, shell_in(env), "-c", _RUN_INPUT],
                    cwd=cwd,
                    env=env,
                    stdin=text,
                    stdout=self._stdout,
                    stderr=self._stderr,
                    start_new_session=True,
                )
        except BaseException:
            self._close_files()
            raise

    def result(self, timeout: float) -> tuple[int, str, str]:
        """Wait for the exit status, stdout and stderr. After `timeout`, kill the job and raise.

        A job that floods its output is killed too, and has failed.
        """
        deadline = time.monotonic() + timeout
        try:
            while _size(self._stdout) + _size(self._stderr) <= MOST_OUTPUT_BYTES:
                if self.process.returncode is not None:
                    return self.process.returncode, _text_of(self._stdout), _text_of(self._stderr)
                if (left := deadline - time.monotonic()) <= 0:
                    raise TimeoutError(f"the command did not end within {timeout:g} s")
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(min(left, _LOOK_EVERY_S))
            return -signal.SIGKILL, "", f"it wrote more than {MOST_OUTPUT_BYTES >> 20} MB"
        finally:
            if self.process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()
            self._close_files()

    def _close_files(self) -> None:
        self._stdout.close()
        self._stderr.close()


def shell_in(env: Mapping[str, str] | None) -> str:
    """Bash or, in an image as small as Alpine, its own shell."""
    return "bash" if shutil.which("bash", path=env.get("PATH") if env else None) else "sh"


def read_file(path: str, cwd: str | os.PathLike[str] = ".") -> bytes:
    """A regular file's bytes. Anything else is `FileNotFoundError`, since a pipe could hang."""
    path = os.path.join(cwd, os.path.expanduser(path))
    if not os.path.isfile(path):
        raise FileNotFoundError(errno.ENOENT, "No such regular file", path)
    with open(path, "rb") as file:
        return file.read()


def write_file(path: str, data: bytes, cwd: str | os.PathLike[str] = ".") -> None:
    path = os.path.abspath(os.path.join(cwd, os.path.expanduser(path)))
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as file:
        file.write(data)


def _size(file: IO[bytes]) -> int:
    return os.fstat(file.fileno()).st_size


def _text_of(file: IO[bytes]) -> str:
    return os.pread(file.fileno(), _size(file), 0).decode(errors="replace")
