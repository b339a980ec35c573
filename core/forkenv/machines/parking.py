"""Putting an idle sandbox on disk, and bringing it back when it is next needed.

Its clocks stand still meanwhile, so its programs notice nothing.
"""

from __future__ import annotations

import contextlib
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator

import psutil

from forkenv.plumbing.errors import ForkenvError
from forkenv.plumbing.process import Scratch

# Without `max_live`, sandboxes are parked when less than this share of the memory is free.
_FREE_SHARE = 0.15
_live: weakref.WeakSet[Parking] = weakref.WeakSet()
_live_lock = threading.Lock()
os.register_at_fork(after_in_child=_live.clear)  # Those are the parent's.


class Parking:
    """All use of one sandbox goes through `running` or `replacing`.

    It is parked after `after_s` of idleness, or when another needs its place.
    """

    def __init__(
        self,
        put_away: Callable[[], Scratch],
        bring_back: Callable[[Scratch], None],
        after_s: float | None,
        max_live: int | None,
    ) -> None:
        self._put_away, self._bring_back = put_away, bring_back
        self._after_s, self._max_live = after_s, max_live
        self._lock = threading.RLock()
        self._depth = 0
        self._used_at = 0.0
        self._timer: threading.Timer | None = None
        self._parked: Scratch | None = None
        self._failure: ForkenvError | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[bool]:
        """The sandbox runs meanwhile. Gives whether it had to be brought back."""
        with self._in_use():
            if self._failure:
                raise self._failure
            parked, self._parked = self._parked, None
            # The limit may have been passed while the others were in use.
            if parked or (self._max_live and self._is_crowded()):
                self._take_a_place()
            if parked:
                self._bring_back(parked)
            yield parked is not None

    @contextlib.contextmanager
    def replacing(self) -> Iterator[None]:
        """Another world takes this one's place meanwhile."""
        with self._in_use():
            self._parked = self._failure = None
            self._take_a_place()
            yield

    @property
    def has_room_to_spare(self) -> bool:
        return self._max_live is None and _free_share() > 2 * _FREE_SHARE

    def free_places(self, most: int) -> int:
        """How many more sandboxes could start before one has to be parked."""
        if self._max_live is None:
            return 0 if self._is_crowded() else most
        return max(0, min(most, self._max_live - len(_live)))

    def close(self) -> None:
        with self._in_use():
            self._parked = self._after_s = None
            self._leave()

    @contextlib.contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
                self._used_at = time.monotonic()
            if self._after_s is not None and not self._depth:
                self._timer = threading.Timer(self._after_s, self._time_is_up)
                self._timer.daemon = True
                self._timer.start()

    def _take_a_place(self) -> None:
        """Park those that were used longest ago. One that is in use is never waited for."""
        with _live_lock:
            others = sorted(set(_live) - {self}, key=lambda one: one._used_at)
            _live.add(self)
        for other in others:
            if not self._is_crowded():
                break
            if other._lock.acquire(blocking=False):
                try:
                    other._park()
                finally:
                    other._lock.release()

    def _is_crowded(self) -> bool:
        if self._max_live is not None:
            return len(_live) > self._max_live
        return _free_share() < _FREE_SHARE

    def _time_is_up(self) -> None:
        with self._lock:
            if threading.current_thread() is self._timer:  # Else it was used just now.
                self._park()

    def _park(self) -> None:
        if self._depth or self not in _live:
            return
        self._leave()
        try:
            self._parked = self._put_away()
        except ForkenvError as error:  # It is this sandbox's own episode that hears of it.
            self._failure = error

    def _leave(self) -> None:
        with _live_lock:
            _live.discard(self)


def _free_share() -> float:
    memory = psutil.virtual_memory()
    return memory.available / memory.total
