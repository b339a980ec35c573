"""Feeding jobs to an engine's workers, a thread for each."""

from __future__ import annotations

import collections
import queue
import threading
from collections.abc import Callable, Sequence

from forkenv_batch.engine import Worker
from forkenv_batch.job import Job, Outcome


def play_all(
    jobs: Sequence[Job],
    workers: Sequence[Worker],
    timeout_s: float,
    on_outcome: Callable[[Job, Outcome], None],
) -> None:
    """However this ends, Ctrl-C included, every worker is stopped."""
    waiting = collections.deque(jobs)
    finished: queue.SimpleQueue[tuple[Job, Outcome] | Exception] = queue.SimpleQueue()

    def feed(worker: Worker) -> None:
        try:
            while waiting:
                worker.await_ready()
                try:
                    job = waiting.popleft()
                except IndexError:
                    return
                finished.put((job, worker.play(job, timeout_s)))
        except Exception as error:  # Raised again on the main thread, which would else wait.
            finished.put(error)

    try:
        for worker in workers:
            threading.Thread(target=feed, args=[worker], daemon=True).start()
        for _ in jobs:
            if isinstance(item := finished.get(), Exception):
                raise item
            on_outcome(*item)
    finally:
        waiting.clear()
        stoppers = [threading.Thread(target=worker.stop) for worker in workers]
        for stopper in stoppers:
            stopper.start()
        for stopper in stoppers:
            stopper.join()
