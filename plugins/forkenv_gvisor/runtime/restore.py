"""A restore that is done but for its last moment, and waits there for as long as we like.

gVisor loads its state and its list of pages side by side, and starts its clocks only when it has
both. So the list goes through a pipe, of which we hold back the end.
"""

from __future__ import annotations

import contextlib
import logging
import os
import select
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from forkenv import DriverError
from forkenv_gvisor.checkpoints.compatibility import Environment
from forkenv_gvisor.checkpoints.raw import KERNEL, PAGES, PAGES_META, RawCheckpoint
from forkenv_gvisor.runtime.clock import CannotSetClock, Clock, offset_to
from forkenv_gvisor.runtime.process import SandboxProcess
from forkenv_gvisor.runtime.runsc import OLDEST
from forkenv_gvisor.runtime.usage import Limits

_SAVED = "saved"
_LOADS_ON_DEMAND = 20241007
_LOOK_EVERY_MS = 100
_log = logging.getLogger(__name__)


class HeldRestore:
    def __init__(
        self,
        on: Environment,
        limits: Limits,
        raw: RawCheckpoint,
        checkpoint: Path,
        digest: str | None,
    ) -> None:
        self.raw = raw
        self._clock: Clock | CannotSetClock
        # runsc builds an empty sandbox while we unpack, and opens these files only afterwards.
        verb = ["restore", f"--image-path={_SAVED}"]
        verb += ["--background"] * (on.runsc.release >= _LOADS_ON_DEMAND)
        self.process = SandboxProcess(on, verb, limits)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.process.abandon)
            (folder := self.process.folder / _SAVED).mkdir()
            for name in (KERNEL, PAGES):
                (folder / name).symlink_to(raw.path / name)
            os.mkfifo(folder / PAGES_META)
            self._pipe = on_failure.enter_context(open(folder / PAGES_META, "r+b", buffering=0))
            os.set_blocking(self._pipe.fileno(), False)
            self._load(checkpoint, digest)
            on_failure.pop_all()

    def release(self) -> int | None:
        """Let it run. Returns the offset from our clock to its own, if that could be set."""
        offset_ns = None
        try:
            if isinstance(self._clock, CannotSetClock):
                raise self._clock
            self._clock.shift(offset_ns := offset_to(self.raw.saved_at))
        except CannotSetClock as error:
            offset_ns = None
            _log.warning("the sandbox's clocks jump to the present time, since %s", error)
        self._send(self._held_back)
        return offset_ns

    def close(self) -> None:
        """Once the guest has answered, or is gone. Until then, runsc may not have the pipe open."""
        self._pipe.close()

    def discard(self) -> None:
        self.process.abandon()
        self.close()

    def _load(self, checkpoint: Path, digest: str | None) -> None:
        is_oldest = self.process.environment.runsc.release == OLDEST
        self.raw.unpack_state(checkpoint, digest, mend_epoll=is_oldest)
        with ThreadPoolExecutor(1, "forkenv-unpack") as pool:
            unpacking = pool.submit(self.raw.unpack_pages, checkpoint)
            self._let_the_kernel_load()
            unpacking.result()
        listed = memoryview((self.raw.path / PAGES_META).read_bytes())
        # Later releases start their clocks when the list begins, and load the pages on demand.
        at_once = len(listed) - 1 if is_oldest else 0
        self._send(listed[:at_once])
        self._held_back = listed[at_once:]

    def _let_the_kernel_load(self) -> None:
        if (kernel := self.process.wait_until_created()) is None:
            raise DriverError(self.process.abandon())
        self.process.usage.pause()
        try:
            self._clock = Clock(kernel)
        except CannotSetClock as error:
            self._clock = error
        self.process.go_on()

    def _send(self, data: memoryview) -> None:
        room = select.poll()
        room.register(self._pipe, select.POLLOUT)
        while data and self.process.is_alive:
            if room.poll(_LOOK_EVERY_MS):
                data = data[self._pipe.write(data) or 0 :]
