"""Putting an idle sandbox on disk, and bringing it back when it is next needed."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator

from forkenv.plumbing.errors import ForkenvError
from forkenv.plumbing.process import Scratch, light_scratch


class Parking:
    """All use of the guest goes through `running` or `replacing`. None for `after_s` is never."""

    def __init__(
        self,
        put_away: Callable[[Scratch], None],
        bring_back: Callable[[Scratch], None],
        after_s: float | None,
    ) -> None:
        self._put_away, self._bring_back, self._after_s = put_away, bring_back, after_s
        self._lock = threading.RLock()
        self._depth = 0
        self._timer: threading.Timer | None = None
        self._parked: Scratch | None = None
        self._failure: ForkenvError | None = None

    @contextlib.contextmanager
    def running(self) -> Iterator[bool]:
        """The guest runs meanwhile. Gives whether it had to be brought back."""
        with self._held():
            if self._failure:
                raise self._failure
            parked, self._parked = self._parked, None
            if parked:
                self._bring_back(parked)
            yield parked is not None

    @contextlib.contextmanager
    def replacing(self) -> Iterator[None]:
        """Another world takes this one's place meanwhile."""
        with self._held():
            self._parked = self._failure = None
            yield

    def close(self) -> None:
        with self.replacing():
            self._after_s = None

    @contextlib.contextmanager
    def _held(self) -> Iterator[None]:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            self._timer = None
            self._depth += 1
            try:
                yield
            finally:
                self._depth -= 1
            if self._after_s is not None and not self._depth:
                self._timer = threading.Timer(self._after_s, self._park)
                self._timer.daemon = True
                self._timer.start()

    def _park(self) -> None:
        with self._lock:
            if threading.current_thread() is not self._timer:  # It was used just now.
                return
            try:
                self._put_away(folder := light_scratch())
                self._parked = folder
            except ForkenvError as error:
                self._failure = error
