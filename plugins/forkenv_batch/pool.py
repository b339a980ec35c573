"""Feeding jobs to an engine's workers."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any, Self

from forkenv_batch.engine import Worker
from forkenv_batch.job import Job, Outcome


class Pool:
    """Use it in a `with` block. However that ends, Ctrl-C included, every worker is stopped."""

    def __init__(self, workers: Sequence[Worker], timeout_s: float) -> None:
        self._workers = workers
        self._timeout_s = timeout_s
        # One thread for each worker to play on, and one from which to stop it.
        self._threads = ThreadPoolExecutor(2 * len(workers), "forkenv-batch")
        self._idle = list(workers)
        self._busy: dict[Future[Any], tuple[Worker, Job | None]] = {}
        """A worker without a job is getting ready, which on a full cluster may outlast `play`."""

    def __enter__(self) -> Self:
        return self

    def play(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        """Each job with its outcome, in the order in which they end."""
        waiting, unfinished = collections.deque(jobs), len(jobs)
        while unfinished:
            while waiting and self._idle:
                worker = self._idle.pop()
                self._busy[self._threads.submit(worker.await_ready)] = worker, None
            for future in wait(self._busy, return_when=FIRST_COMPLETED).done:
                (worker, job), outcome = self._busy.pop(future), future.result()
                if job is None and waiting:
                    job = waiting.popleft()
                    playing = self._threads.submit(worker.play, job, self._timeout_s)
                    self._busy[playing] = worker, job
                    continue
                self._idle.append(worker)
                if job:
                    unfinished -= 1
                    yield job, outcome

    def __exit__(self, *_: object) -> None:
        list(self._threads.map(lambda worker: worker.stop(), self._workers))
        self._threads.shutdown(wait=False)
