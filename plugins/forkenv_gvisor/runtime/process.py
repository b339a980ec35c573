"""One running sandbox, as a process of this computer."""

from __future__ import annotations

import collections
import contextlib
import json
import logging
import os
import re
import select
import signal
import socket
import subprocess
import threading
import time

from forkenv import Lanes, spawn
from forkenv.kit import light_scratch
from forkenv_gvisor.checkpoints.compatibility import Environment
from forkenv_gvisor.checkpoints.saving import Saving
from forkenv_gvisor.runtime import control, exits
from forkenv_gvisor.runtime.bundle import CREATED, GO_ON, write_bundle
from forkenv_gvisor.runtime.runsc import STATE
from forkenv_gvisor.runtime.usage import Limits, Usage

_CREATE_TIMEOUT_S = 120
_LOOK_EVERY_S = 0.1
_CATCH_UP_S = 0.02
_LAST_WORDS_S = 3
_KEPT_OUTPUT_BYTES = 3000
_KILLED = re.compile(r"the driver's process ended with status -(\d+)$", re.MULTILINE)
_log = logging.getLogger(__name__)


class SandboxProcess:
    """`runsc run` or `runsc restore`, in the foreground: when it is killed, so is its sandbox.

    A thread keeps the end of the output, and enforces the limits.
    """

    def __init__(self, on: Environment, verb: list[str], limits: Limits) -> None:
        self.environment, self._limits = on, limits
        self._bundle = light_scratch()
        self.folder = folder = self._bundle.path
        first = write_bundle(folder, on.layout, on.image.file if on.image else None, on.command)
        self._pid: int | None = None
        self._usage: Usage | None = None
        # Open at both ends, so that neither runsc's hook nor we can hang in opening them.
        self._created, self._go_on = (
            open(folder / name, "r+b", buffering=0)  # noqa: SIM115
            for name in (CREATED, GO_ON)
        )
        self.exits = exits.Exits(folder)
        # runsc matches ids by prefix, so they all have one length.
        self._id = f"forkenv-{os.urandom(8).hex()}"
        self._output: collections.deque[int] = collections.deque(maxlen=_KEPT_OUTPUT_BYTES)
        self._limit_passed: str | None = None
        (calls, their_calls), (callbacks, their_callbacks) = (socket.socketpair() for _ in range(2))
        self.lanes = Lanes(calls, callbacks)
        place = [f"--bundle={folder}", self._id]
        with their_calls, their_callbacks:
            self._process = spawn(
                [*on.runsc.command(first), exits.FLAG, *verb, *place],
                stdin=their_calls,
                stdout=their_callbacks,
                stderr=subprocess.PIPE,
                env={"PATH": os.environ.get("PATH", os.defpath), "TMPDIR": str(folder)},
                cwd=folder,
                mark=False,
            )
        self._watcher = threading.Thread(target=self._watch, name="forkenv-runsc", daemon=True)
        self._watcher.start()

    @property
    def usage(self) -> Usage:
        assert self._usage
        return self._usage

    @property
    def is_alive(self) -> bool:
        return self._watcher.is_alive()

    def wait_until_created(self) -> int | None:
        """The kernel's process id, or None if runsc has failed. It now waits for `go_on`."""
        created = select.poll()
        created.register(self._created, select.POLLIN)
        created.register(listener := self.exits.socket.fileno(), select.POLLIN)
        deadline = time.monotonic() + _CREATE_TIMEOUT_S
        while not self._pid and self.is_alive and time.monotonic() < deadline:
            for ready, _ in created.poll(_LOOK_EVERY_S * 1000):
                if ready == listener:
                    created.unregister(listener)
                    self.exits.accept()
                else:
                    self._pid = int(json.loads(self._created.read(1 << 16))["pid"])
                    self._usage = Usage(self._pid, self._limits)
        return self._pid

    def go_on(self) -> None:
        self._go_on.write(b"\n")

    def checkpoint(self, saving: Saving) -> None:
        def keep_pace() -> None:
            if saving.is_far_ahead():
                self.signal_kernel(signal.SIGSTOP)
                while saving.is_far_ahead():
                    time.sleep(_CATCH_UP_S)
                self.signal_kernel(signal.SIGCONT)

        self.usage.pause()
        try:
            files = [file.fileno() for file in saving.files]
            control.checkpoint(self.folder / STATE / f"runsc-{self._id}.sock", files, keep_pace)
        finally:
            self.usage.resume()

    def stop(self) -> str:
        """Kill it. Returns why we had done so already, or else the end of its output."""
        if self._has_hung_up():  # It is ending by itself, and may be about to say why.
            self._watcher.join(_LAST_WORDS_S)
        self.end()
        if self._limit_passed:
            return f"It was stopped, since it {self._limit_passed}"
        return self._last_output and f"Its output ends:\n{self._last_output}"

    def end(self) -> None:
        if self._go_on.closed:
            return
        self.signal_kernel(signal.SIGKILL)
        self.go_on()  # If it still waits, it now finds its kernel gone.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(2 if self._pid else 0)  # It reaps its own processes, if it can.
        self._process.kill()
        self._watcher.join()
        self._process.stop(grace=0)
        self._created.close()
        self._go_on.close()
        self.exits.socket.close()
        self._bundle.remove()

    def abandon(self) -> str:
        """Stop one whose lanes were never handed out."""
        self.lanes.calls.close()
        self.lanes.callbacks.close()
        return self.stop()

    def signal_kernel(self, number: signal.Signals) -> None:
        if self._pid and self._process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def broken_from_inside(self) -> str | None:
        """How one of its programs ended it, if one did. Ask after `stop`."""
        if self._limit_passed:
            return f"the sandbox {self._limit_passed}"
        killed = _KILLED.search(self._last_output)
        if killed and int(killed[1]) not in exits.CRASHES:
            name = {int(one): one.name for one in signal.Signals}.get(int(killed[1]), "a signal")
            return f"a program in the sandbox ended the driver with {name}"
        return None

    @property
    def _last_output(self) -> str:
        return bytes(self._output).decode(errors="replace").strip()

    def _has_hung_up(self) -> bool:
        if self.lanes.calls.fileno() < 0:  # We have closed it.
            return False
        hang_up = select.poll()
        hang_up.register(self.lanes.calls, select.POLLHUP)
        return bool(hang_up.poll(0))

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
            if self._usage and (passed := self._usage.limit_passed()):
                self._limit_passed = passed
                self.signal_kernel(signal.SIGKILL)
