"""One running sandbox, as a process of this computer."""

from __future__ import annotations

import collections
import contextlib
import logging
import os
import select
import signal
import socket
import subprocess
import threading
from pathlib import Path

from forkenv import DriverError, Lanes, spawn
from forkenv_gvisor.runtime.runsc import Runsc

_SAVE_TIMEOUT_S = 600
_LOOK_EVERY_S = 0.1
_LAST_WORDS_S = 3
_KEPT_OUTPUT_BYTES = 3000
_log = logging.getLogger(__name__)


class SandboxProcess:
    """`runsc run` or `runsc restore`, in the foreground: when it is killed, so is its sandbox.

    `folder` holds the bundle. A thread keeps the end of the output, and enforces `memory_mb`.
    """

    def __init__(self, runsc: Runsc, folder: Path, verb: list[str], memory_mb: int) -> None:
        self._runsc, self._folder, self._memory_mb = runsc, folder, memory_mb
        # runsc matches ids by prefix, so they all have one length.
        self._id = f"forkenv-{os.urandom(8).hex()}"
        self._output: collections.deque[int] = collections.deque(maxlen=_KEPT_OUTPUT_BYTES)
        self._killed_because = ""
        self._memory_file: Path | None = None
        (calls, their_calls), (callbacks, their_callbacks) = (socket.socketpair() for _ in range(2))
        self.lanes = Lanes(calls, callbacks)
        place = [f"--bundle={folder}", f"--pid-file={folder / 'pid'}", self._id]
        with their_calls, their_callbacks:
            self._process = spawn(
                [*runsc.command(folder / "state"), *verb, *place],
                stdin=their_calls,
                stdout=their_callbacks,
                stderr=subprocess.PIPE,
                env={"PATH": os.environ.get("PATH", os.defpath), "TMPDIR": str(folder)},
                mark=False,
            )
        self._watcher = threading.Thread(target=self._watch, name="forkenv-runsc", daemon=True)
        self._watcher.start()

    @property
    def has_ended(self) -> bool:
        return not self._watcher.is_alive()

    @property
    def pid(self) -> int | None:
        """Of the sandbox's kernel, once that has started."""
        with contextlib.suppress(FileNotFoundError, ValueError):
            return int((self._folder / "pid").read_text())
        return None

    def checkpoint(self, target: Path) -> None:
        flags = ["--leave-running", "--compression=none", "--exclude-committed-zero-pages"]
        client = self._runsc.client_command(self._folder / "state")
        command = [*client, "checkpoint", *flags, f"--image-path={target}", self._id]
        saving = spawn(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, mark=False)
        try:
            said = saving.communicate(timeout=_SAVE_TIMEOUT_S)[0].decode(errors="replace")
        except subprocess.TimeoutExpired:
            raise DriverError(f"runsc took more than {_SAVE_TIMEOUT_S} s") from None
        finally:
            saving.stop(grace=0)
        if saving.returncode:
            raise DriverError(said.strip()[:1000] or f"runsc ended with {saving.returncode}")

    def open_files(self) -> list[str]:
        """What the sandbox's kernel has open of this computer's, by the paths that it sees."""
        return sorted({target for _, target in self._descriptors() if target.startswith("/")})

    def memory_bytes(self) -> int:
        """Its programs' memory and all the files that they have written."""
        try:
            if self._memory_file is None or "runsc-memory" not in os.readlink(self._memory_file):
                found = (link for link, target in self._descriptors() if "runsc-memory" in target)
                self._memory_file = next(found, None)
            return self._memory_file.stat().st_blocks * 512 if self._memory_file else 0
        except FileNotFoundError:  # A restore replaces the file, and an ending removes it.
            self._memory_file = None
            return 0

    def stop(self) -> str:
        """Kill it. Returns why we had done so already, or else the end of its output."""
        if self._has_hung_up():  # It is ending by itself, and may be about to say why.
            self._watcher.join(_LAST_WORDS_S)
        self._kill_kernel()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2 if self.pid else 0)  # It reaps its own processes, if it can.
        self._process.kill()
        self._watcher.join()
        self._process.stop(grace=0)
        output = bytes(self._output).decode(errors="replace").strip()
        return self._killed_because or (output and f"Its output ends:\n{output}")

    def _has_hung_up(self) -> bool:
        if self.lanes.calls.fileno() < 0:  # We have closed it.
            return False
        hang_up = select.poll()
        hang_up.register(self.lanes.calls, select.POLLHUP)
        return bool(hang_up.poll(0))

    def _kill_kernel(self) -> None:
        if (pid := self.pid) and self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def _descriptors(self) -> list[tuple[Path, str]]:
        found = []
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for link in Path(f"/proc/{self.pid}/fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    found.append((link, os.readlink(link)))
        return found

    def _watch(self) -> None:
        assert self._process.stderr
        output = select.poll()
        output.register(descriptor := self._process.stderr.fileno(), select.POLLIN)
        while True:
            if output.poll(_LOOK_EVERY_S * 1000):
                if not (said := os.read(descriptor, 1 << 16)):
                    return
                self._output.extend(said[-_KEPT_OUTPUT_BYTES:])
                _log.debug("sandbox: %r", said[:_KEPT_OUTPUT_BYTES])
            try:
                is_too_large = self.memory_bytes() > self._memory_mb << 20
            except PermissionError:  # For a moment, while it changes its user or ends.
                continue
            if is_too_large:
                self._killed_because = (
                    f"It was stopped for using more than memory_mb = {self._memory_mb}, which"
                    " counts its programs and the files that they write"
                )
                self._kill_kernel()
