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
        self._changed = threading.Condition()
        self._pool: ThreadPoolExecutor | None = None
        self._unfinished = 0
        self._owner = os.getpid()

    def submit(self, job: Callable[..., T], *arguments: Any) -> Future[T]:
        with self._changed:
            self._pool = self._pool or ThreadPoolExecutor(
                1, self._name, setattr, (_this_thread, "serves", self)
            )
            try:
                future = self._pool.submit(job, *arguments)
            except BaseException:  # After Ctrl-C as its thread starts, Python could never exit.
                self._retire_if_idle()
                raise
            self._unfinished += 1
        future.add_done_callback(self._finished)
        return future

    def wait(self) -> None:
        """Until every job has ended. Their errors are in their futures. A job itself goes on."""
        if getattr(_this_thread, "serves", None) is self:
            return
        with self._changed:
            self._changed.wait_for(lambda: not self._unfinished or os.getpid() != self._owner)

    def _finished(self, _: object) -> None:
        with self._changed:
            self._unfinished -= 1
            self._retire_if_idle()

    def _retire_if_idle(self) -> None:
        if self._pool and not self._unfinished:
            self._pool.shutdown(wait=False)
            self._pool = None
            self._changed.notify_all()


def both(first: Future[None], second: Future[None]) -> Future[None]:
    """It ends when they have, and fails if either does."""

    def wait() -> None:
        second.exception()
        first.result()
        second.result()

    return Background("forkenv-wait").submit(wait)
