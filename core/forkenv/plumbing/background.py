"""Work that is done in the background, one job after another."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")
_this_thread = threading.local()


class Background:
    """Runs jobs in the order given. It has a thread only while it has jobs, so that a process can
    keep thousands of idle environments.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.RLock()
        self._pool: ThreadPoolExecutor | None = None
        self._last: Future[Any] | None = None
        self._owner = os.getpid()

    def submit(self, job: Callable[..., T], *arguments: Any) -> Future[T]:
        with self._lock:
            self._pool = self._pool or ThreadPoolExecutor(
                1, self._name, setattr, (_this_thread, "serves", self)
            )
            try:
                future = self._last = self._pool.submit(job, *arguments)
            except BaseException:  # After Ctrl-C as its thread starts, Python could never exit.
                self._retire_if_idle()
                raise
        future.add_done_callback(self._retire_if_idle)
        return future

    def wait(self) -> None:
        """Until every job has ended. Their errors are in their futures. A job itself goes on."""
        if getattr(_this_thread, "serves", None) is not self and os.getpid() == self._owner:
            while (last := self._last) and not last.done():
                last.exception()

    def _retire_if_idle(self, _: object = None) -> None:
        with self._lock:
            if self._pool and (self._last is None or self._last.done()):
                self._pool.shutdown(wait=False)
                self._pool = self._last = None


def both(first: Future[None], second: Future[None]) -> Future[None]:
    """It ends when they have, and fails if either does."""

    def wait() -> None:
        second.exception()
        first.result()
        second.result()

    return Background("forkenv-wait").submit(wait)
