"""One episode of a batch: what to play, and what came of it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import attrs

from forkenv import Env, ForkenvError, from_config, load_agent, load_run, play
from forkenv.kit import describe, jsonable
from forkenv_batch.held_fixed import Digests, digests_of

CONTROL = "control"


@attrs.frozen(kw_only=True)
class Study:
    """What all episodes of a batch share. With `step`, `source` is a run and not a manifest."""

    source: str
    cwd: str
    step: int | None = None
    history: bool = False
    manifest_dir: str | None = None
    overrides: dict[str, Any] = attrs.field(factory=dict)
    agent: str | None = None
    agent_options: dict[str, Any] = attrs.field(factory=dict)

    def resume(self, **options: Any) -> Env:
        options |= {"overrides": self.overrides, "manifest_dir": self.manifest_dir}
        return load_run(self.source).resume(self.step, **options)[0]


@attrs.frozen(kw_only=True)
class Job:
    """For a continuation the world's seed is the saved run's, and `seed` is the agent's."""

    study: Study
    task: str
    seed: int
    condition: str
    factors: dict[str, str] = attrs.field(factory=dict)
    """In a factorial study, the condition's level of each factor."""
    run_dir: str = ""


@attrs.frozen(kw_only=True)
class Outcome:
    """An error is never a failure: nothing is known of how the agent would have done."""

    task: str
    seed: int
    condition: str
    factors: dict[str, str] = attrs.field(factory=dict)
    status: Literal["passed", "failed", "unjudged", "error"]
    reward: float | None = None
    steps: int | None = None
    reason: str | None = None
    forfeit: str | None = None
    """How the agent failed, if that ended the episode. It is judged and counts like any other."""
    error: str | None = None
    measures: dict[str, Any] = attrs.field(factory=dict)
    tokens: dict[str, int | float] = attrs.field(factory=dict)
    never_fired: list[str] = attrs.field(factory=list)
    held_fixed: Digests = attrs.field(factory=dict)
    run_dir: str = ""

    @classmethod
    def of(cls, job: Job, **facts: Any) -> Outcome:
        return cls(
            task=job.task,
            seed=job.seed,
            condition=job.condition,
            factors=job.factors,
            run_dir=job.run_dir,
            **facts,
        )

    @classmethod
    def broken(cls, job: Job, error: str) -> Outcome:
        return cls.of(job, status="error", error=error)


def play_job(job: Job) -> Outcome:
    study, failure = job.study, "the episode left no result"
    try:
        with _open(job) as env:
            agent = load_agent(env, study.agent, study.agent_options)
            if study.step is None:
                env.reset(job.seed)
            history = load_run(study.source).history(study.step) if study.history else []
            play(env, agent, history=history, seed=job.seed)
    except Exception as error:  # It costs this episode, and is reported with it.
        failure = describe(error)
    return recorded_outcome(job, failure)


def recorded_outcome(job: Job, failure: str) -> Outcome:
    """What the run says, where secrets are references. A verdict stands whatever broke later."""
    try:
        run = load_run(job.run_dir)
        result, notes = run.result, [step.notes for step in run.steps]
    except ForkenvError:  # It failed before there was a run.
        result = None
    if result is None:
        return Outcome.broken(job, failure)
    tokens = _tokens([*notes, result.notes])  # Those of a turn that failed were paid for too.
    if result.status in ("error", "closed"):
        return attrs.evolve(Outcome.broken(job, result.error or failure), tokens=tokens)
    return Outcome.of(
        job,
        status=result.status,
        reward=jsonable(result.reward),
        steps=result.steps,
        reason=result.reason,
        forfeit=result.detail,
        measures=jsonable(result.measures),
        tokens=tokens,
        never_fired=result.never_fired,
        held_fixed=digests_of(run),
    )


def _tokens(all_notes: Iterable[Mapping[str, Any]]) -> dict[str, int | float]:
    """The sum of each number under `usage`. An agent may write anything else there."""
    totals: dict[str, int | float] = {}
    for notes in all_notes:
        usage = notes.get("usage")
        if isinstance(usage, Mapping):
            for name, count in usage.items():
                if type(count) in (int, float) and math.isfinite(count):
                    totals[str(name)] = totals.get(str(name), 0) + count
    return totals


def _open(job: Job) -> Env:
    study = job.study
    common: dict[str, Any] = {"condition": job.condition}
    common |= {"out": job.run_dir, "fast_io": True, "record": True}
    if study.step is None:
        return from_config(study.source, job.task, study.overrides, **common)
    return study.resume(**common)
