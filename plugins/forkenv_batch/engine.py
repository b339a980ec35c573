"""What an engine is: a source of workers, each of which plays one episode at a time."""

from __future__ import annotations

from pathlib import Path
from typing import Protocol

from forkenv_batch.job import Job, Outcome


class Worker(Protocol):
    def await_ready(self) -> None:
        """Return once it can play. No job is held meanwhile, so it may wait for a free machine."""

    def play(self, job: Job, timeout_s: float) -> Outcome:
        """A crash or a hang is an outcome with the status "error", and the worker carries on."""

    def stop(self) -> None:
        """End it, from another thread, whatever it is doing."""


class Engine(Protocol):
    """Constructed with the `--address` that the user gave, or None."""

    def __init__(self, address: str | None) -> None: ...

    def capacity(self) -> int:
        """The default number of workers."""

    def new_worker(self, batch_file: Path) -> Worker:
        """`batch_file` must be the same file on whichever machine the worker runs."""

    def close(self) -> None: ...
