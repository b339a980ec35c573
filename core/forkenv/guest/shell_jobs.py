"""What `execute`, `read_file` and `write_file` mean, for every world that has Python and Bash.

This file uses only the standard library and imports nothing of ours, so its source can be sent
into a guest.
"""

from __future__ import annotations

import contextlib
import errno
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from typing import IO, Any

# Not /tmp where there is a choice, since set-up commands like to empty it.
_SPOOL = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None


class ShellJob:
    """Bash text that is running. It leads a session of its own.

    `start` takes the arguments of `subprocess.Popen`. It is for a caller that reaps its children.
    """

    def __init__(
        self,
        command: str,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        start: Callable[..., subprocess.Popen[Any]] = subprocess.Popen,
    ) -> None:
        # Files and not pipes: a program left running in the background would keep a pipe open.
        self._stdout = tempfile.TemporaryFile(dir=_SPOOL)  # noqa: SIM115
        self._stderr = tempfile.TemporaryFile(dir=_SPOOL)  # noqa: SIM115
        try:
            self.process = start(
                ["bash", "-c", command],
                cwd=cwd,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=self._stdout,
                stderr=self._stderr,
                start_new_session=True,
            )
        except BaseException:
            self._close_files()
            raise

    def result(self, timeout: float) -> tuple[int, str, str]:
        """Wait for the exit status, stdout and stderr. After `timeout`, kill the job and raise."""
        try:
            status = self.process.wait(timeout)
            return status, _text_of(self._stdout), _text_of(self._stderr)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"the command did not end within {timeout:g} s") from None
        finally:
            if self.process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(self.process.pid, signal.SIGKILL)
                self.process.wait()
            self._close_files()

    def _close_files(self) -> None:
        self._stdout.close()
        self._stderr.close()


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


def _text_of(file: IO[bytes]) -> str:
    size = os.fstat(file.fileno()).st_size
    return os.pread(file.fileno(), size, 0).decode(errors="replace")
