"""Many episodes, in parallel, with a summary. Engines register under `forkenv.engines`."""

from forkenv_batch.engine import Engine, Worker
from forkenv_batch.job import Job, Outcome

__all__ = ["Engine", "Job", "Outcome", "Worker"]
