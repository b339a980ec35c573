"""Feeding jobs to an engine's workers, a thread for each."""

from __future__ import annotations

import collections
import queue
import threading
from collections.abc import Iterator, Sequence
from typing import Self

from forkenv_batch.engine import Worker
from forkenv_batch.job import Job, Outcome


class Pool:
    """Use it in a `with` block. However that ends, Ctrl-C included, every worker is stopped."""

    def __init__(self, workers: Sequence[Worker], timeout_s: float) -> None:
        self._workers = workers
        self._timeout_s = timeout_s
        self._waiting: collections.deque[Job] = collections.deque()
        self._finished: queue.SimpleQueue[tuple[Job, Outcome] | Exception] = queue.SimpleQueue()
        self._changed = threading.Condition()
        self._closed = False

    def __enter__(self) -> Self:
        for worker in self._workers:
            threading.Thread(target=self._feed, args=[worker], daemon=True).start()
        return self

    def play(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Each job with its outcome, in the order in which they end."""
        with self._changed:
            self._waiting.extend(jobs)
            self._changed.notify_all()
        for _ in jobs:
            finished = self._finished.get()
            if isinstance(finished, Exception):
                raise finished
            yield finished

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._waiting.clear()
            self._changed.notify_all()
        stoppers = [threading.Thread(target=worker.stop) for worker in self._workers]
        for stopper in stoppers:
            stopper.start()
        for stopper in stoppers:
            stopper.join()

    def _feed(self, worker: Worker) -> None:
        try:
            while self._await_work():
                worker.await_ready()  # First, so that no job waits for a machine that is busy.
                with self._changed:
                    job = self._waiting.popleft() if self._waiting else None
                if job:
                    self._finished.put((job, worker.play(job, self._timeout_s)))
        except Exception as error:  # `play` raises it again, and would otherwise wait for ever.
            self._finished.put(error)

    def _await_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            return not self._closed
