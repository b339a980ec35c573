"""A batch's folder: `batch.json`, a run for each attempt, and an outcome for each episode."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs
import filelock

from forkenv import InputError, RecordError
from forkenv.kit import jsonable, structure, write_whole
from forkenv_batch.digests import digest
from forkenv_batch.job import Job, Outcome, Study
from forkenv_batch.plan import Plan

T = TypeVar("T")

FORMAT = 1
SUMMARY, EPISODES = "summary.json", "episodes.csv"


def slug(text: str) -> str:
    """A file name for a name that the user chose; different names give different ones."""
    plain = re.sub(r"[^a-z0-9_-]+", "_", text.lower())[:60]
    return plain if plain == text else f"{plain}-{digest(text)[:6]}"


@attrs.frozen
class Header:
    """`batch.json`."""

    format: int = FORMAT
    source: str = ""
    facts: dict[str, str] = attrs.field(factory=dict)
    """A digest of each thing that must stay the same for episodes to be comparable."""
    plan: Plan = Plan()
    agent_options: list[str] = attrs.field(factory=list)
    """For a reader to tell batches apart."""


def _option_words(options: Mapping[str, Any], table: str = "") -> Iterator[str]:
    """Text may be a secret, so all but a model's name is given by a short digest."""
    for key, value in options.items():
        if isinstance(value, Mapping):
            yield from _option_words(value, f"{table}{key}.")
        elif isinstance(value, int | float) or key in ("model", "type"):
            yield f"{table}{key} = {json.dumps(jsonable(value))}"
        else:
            yield f"{table}{key} #{digest(value)[:4]}"


@attrs.frozen
class BatchFolder:
    path: Path
    names_steps: bool = False
    """Whether its episodes start from different steps, so that their names must tell which."""

    @property
    def file(self) -> Path:
        return self.path / "batch.json"

    @contextlib.contextmanager
    def claim(self, study: Study, inputs: Mapping[str, Any]) -> Iterator[None]:
        """Hold the folder. A batch may gain tasks, seeds and conditions, but not change."""
        if (self.path / "run.json").exists():
            raise InputError(f"{self.path} holds a run. Choose another --out.")
        (self.path / "outcomes").mkdir(mode=0o700, parents=True, exist_ok=True)
        # Digests, because options given on the command line may hold secrets.
        facts = {
            k: digest(v)
            for k, v in attrs.asdict(study).items()
            if k not in ("cwd", "source", "manifest_dir")
        }
        facts |= {name: digest(value) for name, value in inputs.items()}
        try:
            held = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another batch is running in {self.path}") from None
        with held:
            before = self.header() if self.file.exists() else Header()
            if changed := [k for k, value in facts.items() if before.facts.get(k, value) != value]:
                raise InputError(
                    f"{self.path} holds another batch: {', '.join(changed)} changed, so the"
                    " episodes could not be compared. Choose another --out."
                )
            options = list(_option_words(study.overrides.get("agent", {}) | study.agent_options))
            self._write(Header(FORMAT, study.source, before.facts | facts, before.plan, options))
            yield

    def header(self) -> Header:
        if not self.file.is_file():
            raise InputError(f"{self.path} is no batch: it has no {self.file.name}")
        version = self._read(self.file, dict[str, Any]).get("format")
        if isinstance(version, int) and version > FORMAT:
            raise InputError(f"{self.path} was made by a newer forkenv")
        return self._read(self.file, Header)

    def keep_plan(self, plan: Plan) -> None:
        header = self.header()
        if plan != header.plan:  # Figures of a part must never pass for those of the whole.
            for name in (SUMMARY, EPISODES):
                (self.path / name).unlink(missing_ok=True)
            self._write(attrs.evolve(header, plan=plan))

    def outcome(self, job: Job) -> Outcome | None:
        file = self._outcome_file(job)
        return self._read(file, Outcome) if file.exists() else None

    def outcomes(self) -> list[Outcome]:
        return [self._read(file, Outcome) for file in sorted(self.path.glob("outcomes/[!.]*.json"))]

    def next_attempt(self, job: Job) -> Job:
        """The job with a run folder that is free. Earlier attempts are kept."""
        run_dir, attempt = self.path / "runs" / self._name(job), 1
        while run_dir.exists():
            attempt += 1
            run_dir = run_dir.with_name(f"{self._name(job)}.{attempt}")
        return attrs.evolve(job, run_dir=str(run_dir))

    def keep(self, job: Job, outcome: Outcome) -> None:
        movable = attrs.evolve(outcome, run_dir=os.path.relpath(outcome.run_dir, self.path))
        write_whole(self._outcome_file(job), json.dumps(attrs.asdict(movable)).encode())

    def _name(self, job: Job) -> str:
        if self.names_steps:
            return f"step-{job.study.step}.{job.seed}"
        return f"{slug(job.task)}.{slug(job.condition)}.{job.seed}"

    def _outcome_file(self, job: Job) -> Path:
        return self.path / "outcomes" / f"{self._name(job)}.json"

    def _write(self, header: Header) -> None:
        write_whole(self.file, json.dumps(attrs.asdict(header)).encode())

    def _read(self, file: Path, cls: type[T]) -> T:
        try:
            return structure(json.loads(file.read_bytes()), cls)
        except (ValueError, RecursionError) as error:
            raise RecordError(f"{file} is damaged: {error}") from None
