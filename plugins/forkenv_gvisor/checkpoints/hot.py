"""What a process keeps of the checkpoints that it is using, to restore them again quickly."""

from __future__ import annotations

import collections
import logging
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future

from forkenv import DriverError
from forkenv.kit import Background
from forkenv_gvisor.checkpoints.compatibility import Requirements
from forkenv_gvisor.checkpoints.raw import RawCheckpoint
from forkenv_gvisor.runtime.restore import HeldRestore

_KEPT = 2
_SPARE_WAITS_S = 60
_by_process: dict[int, HotCheckpoints] = {}
_joining = threading.Lock()
_log = logging.getLogger(__name__)


class HotCheckpoint:
    """Its unpacked files, and perhaps a spare: a restore of it that nobody has asked for yet."""

    def __init__(self, needs: Requirements, background: Background) -> None:
        self.needs, self.raw = needs, RawCheckpoint()
        self.restores = 0
        self._background = background
        self._lock = threading.Lock()
        self._spare: tuple[object, Future[HeldRestore], threading.Timer] | None = None

    def make_spare(self, settings: object, make: Callable[[], HeldRestore]) -> None:
        """It will serve only a sandbox whose `settings` are equal."""
        with self._lock:
            if self._spare is None:
                expiry = threading.Timer(_SPARE_WAITS_S, self.drop_spare)
                expiry.daemon = True
                self._spare = settings, self._background.submit(make), expiry
                expiry.start()

    def take_spare(self, settings: object) -> HeldRestore | None:
        if (taken := self._take()) is None:
            return None
        made_for, making = taken
        if made_for == settings and (spare := _made(making)) and spare.process.is_alive:
            return spare
        self._background.submit(_discard, making)
        return None

    def drop_spare(self) -> None:
        if taken := self._take():
            self._background.submit(_discard, taken[1])

    def _take(self) -> tuple[object, Future[HeldRestore]] | None:
        with self._lock:
            spare, self._spare = self._spare, None
        if spare is None:
            return None
        spare[2].cancel()
        return spare[:2]


def _made(making: Future[HeldRestore]) -> HeldRestore | None:
    try:
        return making.result()
    except (OSError, DriverError) as error:  # A restore that is asked for will say so itself.
        _log.debug("no spare sandbox could be made: %s", error)
        return None


def _discard(making: Future[HeldRestore]) -> None:
    if spare := _made(making):
        spare.discard()


class HotCheckpoints:
    """The latest that any of a process's sandboxes restored. It lasts as long as they do.

    So `fork(n)`, and going back to one point again and again, unpack it once.
    """

    def __init__(self) -> None:
        self._by_name: collections.OrderedDict[str, HotCheckpoint] = collections.OrderedDict()
        self._background = Background("forkenv-spare")
        self._lock = threading.Lock()
        self._sandboxes = 0

    @classmethod
    def join(cls) -> HotCheckpoints:
        """This process's, for one more sandbox, which must `leave` when it closes."""
        with _joining:
            hot = _by_process.setdefault(os.getpid(), cls())
            hot._sandboxes += 1
            return hot

    def leave(self) -> None:
        """The files are large, so they go now, and not when a traceback lets go of them."""
        with _joining:
            self._sandboxes -= 1
            if self._sandboxes:
                return
            del _by_process[os.getpid()]
        for checkpoint in self._by_name.values():
            checkpoint.drop_spare()
            self._background.wait()
            checkpoint.raw.remove()

    def find(self, name: str, read_needs: Callable[[], Requirements]) -> HotCheckpoint:
        with self._lock:
            if name not in self._by_name:
                self._by_name[name] = HotCheckpoint(read_needs(), self._background)
            self._by_name.move_to_end(name)
            while len(self._by_name) > _KEPT:
                self._by_name.popitem(last=False)[1].drop_spare()
            return self._by_name[name]
