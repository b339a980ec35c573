"""What `batch` and `blame` share: the engine's flags, and playing what a folder still lacks."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
from tqdm import tqdm

from forkenv import InputError
from forkenv.kit import Reference, file_digest, load_plugin, positive, structure
from forkenv_batch.digests import digest
from forkenv_batch.engine import Engine
from forkenv_batch.folder import BatchFolder, slug
from forkenv_batch.job import Job, Outcome, Study
from forkenv_batch.pool import Pool

_MOST_WORKERS = 4096


def add_playing_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="run the same again to finish what is missing")
    add("--engine", default="local", metavar="NAME", help="local (the default) or ray")
    add("--address", help="the Ray cluster; default: the one that this machine belongs to")
    add("--workers", type=positive(int), metavar="N", help="default: one for each core")
    add("--timeout", type=positive(float), default=3600.0, metavar="SECONDS", help="for an episode")
    add("--json", action="store_true", help="print the result as one JSON object")


def folder_path(command: str, study: Study, out: Path | None) -> Path:
    """By default the name depends on the study alone, so that the same command goes on with it."""
    name = f"{command}-{slug(Path(study.source).stem)}-{digest(attrs.asdict(study))[:8]}"
    return (out or Path("runs", name)).absolute()


def agent_facts(study: Study) -> dict[str, str]:
    """The digest of the agent's source, if it is a file of the user's."""
    if study.agent and ":" in study.agent and (file := structure(study.agent, Reference).file):
        return {"the agent's file": file_digest(file)}
    return {}


class JobRunner:
    """Plays jobs into a folder. The engine starts with the first job that has no outcome there."""

    def __init__(
        self, folder: BatchFolder, arguments: argparse.Namespace, stack: contextlib.ExitStack
    ) -> None:
        self._folder = folder
        self._arguments = arguments
        self._stack = stack
        self._pool: Pool | None = None
        self._errors = 0

    def play(self, jobs: Sequence[Job], bar: tqdm[Any]) -> list[Outcome]:
        """An outcome for each job. Those that ended in an error before are played again."""
        missing = [self._folder.next_attempt(job) for job in jobs if not self._is_done(job)]
        bar.update(len(jobs) - len(missing))
        if missing:
            self._pool = self._pool or self._start()
            for job, outcome in self._pool.play(missing):
                self._folder.keep(job, outcome)
                if outcome.error:
                    self._errors += 1
                    bar.set_postfix(errors=self._errors, refresh=False)
                bar.update()
        return [kept for job in jobs if (kept := self._folder.outcome(job))]

    def _is_done(self, job: Job) -> bool:
        outcome = self._folder.outcome(job)
        return outcome is not None and outcome.error is None

    def _start(self) -> Pool:
        arguments = self._arguments
        if (arguments.workers or 0) > _MOST_WORKERS:
            raise InputError(f"--workers can be at most {_MOST_WORKERS}")
        engine: Engine = load_plugin("engines", arguments.engine)(arguments.address)
        self._stack.callback(engine.close)
        count = arguments.workers or engine.capacity()
        workers = [engine.new_worker(self._folder.file) for _ in range(count)]
        return self._stack.enter_context(Pool(workers, arguments.timeout))


@contextlib.contextmanager
def open_runner(folder: BatchFolder, arguments: argparse.Namespace) -> Iterator[JobRunner]:
    with contextlib.ExitStack() as stack:
        yield JobRunner(folder, arguments, stack)
