"""Find the step that lost a run, by letting an agent continue from its steps many times."""

from __future__ import annotations

import argparse
import collections
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
from tqdm import tqdm

from forkenv import InputError, NotResumable, Run, load_agent, load_run
from forkenv.kit import (
    add_agent_arguments,
    agent_from,
    only_ours_on_stdout,
    positive,
    suggest,
    write_whole,
)
from forkenv_batch.blame.report import Episode, as_text, report
from forkenv_batch.blame.search import Search
from forkenv_batch.folder import BatchFolder
from forkenv_batch.job import CONTROL, Job, Outcome, Study
from forkenv_batch.playing import (
    JobRunner,
    add_playing_arguments,
    agent_facts,
    folder_path,
    open_runner,
)
from forkenv_batch.summary import passed

_SMALLEST_ROUND = 4


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add(
        "-n",
        type=positive(int),
        default=50,
        metavar="N",
        help="play at most half of what N episodes from every step would take; default: 50",
    )
    add("--measure", metavar="NAME", help='a measure of the task, or "reward", in place of success')
    add("--lower-is-better", action="store_true", help="look for a rise of the measure")
    add("--no-history", action="store_true", help="do not give the agent the earlier turns")
    add("--manifest-dir", metavar="DIR", help="where the manifest's folder moved to")
    add_playing_arguments(parser)
    add_agent_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    saved = load_run(arguments.run)
    steps = _resumable_steps(saved)
    if arguments.lower_is_better and not arguments.measure:
        raise InputError("--lower-is-better is about a measure: name one with --measure")
    agent, options = agent_from(arguments)
    study = Study(
        source=str(saved.path),
        cwd=str(Path.cwd()),
        step=steps[0],
        history=not arguments.no_history,
        manifest_dir=arguments.manifest_dir,
        agent=agent,
        agent_options=options,
    )
    with only_ours_on_stdout():
        facts = _preflight(study, saved, arguments.measure)
    folder = BatchFolder(folder_path("blame", study, arguments.out), names_steps=True)
    budget = max(arguments.n * (len(steps) - 1) // 2, 2)
    with (
        folder.claim(study, facts),
        open_runner(folder, arguments) as runner,
        tqdm(unit="episode", mininterval=0.5) as bar,
    ):
        experiment = _Experiment(saved, study, arguments, runner, bar)
        round_size = max(_SMALLEST_ROUND, arguments.workers or 0)
        finding = Search(steps, experiment.play, budget, round_size).run()
        content = report(saved, finding, experiment.episodes, arguments.measure) | {
            "run": os.path.relpath(saved.path, folder.path),
            "lower_is_better": arguments.lower_is_better,
            "budget": budget,
        }
        write_whole(folder.path / "blame.json", json.dumps(content, indent=1).encode())
    if arguments.json:
        print(json.dumps(content | {"blame_dir": str(folder.path)}))
    else:
        print(f"{as_text(content, saved)}\n\nblame: {folder.path}")
    return 3 if content["reason"] == "errors" else 0


@attrs.define
class _Experiment:
    """Plays what the search asks for. What an interrupted command played is read from disk."""

    saved: Run
    study: Study
    arguments: argparse.Namespace
    runner: JobRunner
    bar: tqdm[Any]
    episodes: list[Episode] = attrs.field(factory=list)
    _played: collections.Counter[int] = attrs.field(factory=collections.Counter)

    def play(self, steps: Sequence[int]) -> list[float | None]:
        outcomes = self.runner.play([self._next_job(step) for step in steps], self.bar)
        episodes = [self._episode(*pair) for pair in zip(steps, outcomes, strict=True)]
        self.episodes += episodes
        sign = -1 if self.arguments.lower_is_better else 1
        return [None if one.value is None else sign * one.value for one in episodes]

    def _next_job(self, step: int) -> Job:
        # No seed is used twice, or an episode from one step would foretell one from the next.
        seed = self._played[step] * (self.saved.steps[-1].number + 1) + step
        self._played[step] += 1
        return Job(
            study=attrs.evolve(self.study, step=step),
            task=self.saved.task_id,
            seed=seed,
            condition=self.saved.condition or CONTROL,
        )

    def _episode(self, step: int, outcome: Outcome) -> Episode:
        name = self.arguments.measure
        value: Any
        if name is None:
            value = passed(outcome)
        else:
            value = ({"reward": outcome.reward} | outcome.measures).get(name)
        if outcome.error is None and isinstance(value, int | float) and math.isfinite(value):
            return Episode(step, outcome.seed, float(value), None, outcome.run_dir)
        error = outcome.error or f"{name or 'the verdict'} is {value!r}, and not a number"
        return Episode(step, outcome.seed, None, error, outcome.run_dir)


def _resumable_steps(saved: Run) -> list[int]:
    if saved.inspect_only:
        raise NotResumable(f"{saved.path} can be inspected but not resumed: {saved.inspect_only}")
    steps = [step.number for step in saved.steps if not saved.why_not_resumable(step)]
    if len(steps) < 2:
        raise InputError(f"{saved.path} has no two steps to compare; blame needs a longer run")
    return steps


def _preflight(study: Study, saved: Run, measure: str | None) -> dict[str, Any]:
    """Resume once for real, so that what cannot work starts nothing. Returns the folder's facts."""
    if study.history:
        saved.history(study.step)
    with study.resume(record=False) as env:
        load_agent(env, study.agent, study.agent_options)
        task = env.manifest["task"]
        known = ["reward", *(table.get("name", "") for table in task.get("measure", []))]
        if measure is not None and measure not in known:
            raise InputError(f'the task has no measure "{measure}". {suggest(measure, known)}')
        if measure is None and not env.task.verify:
            raise InputError("the task has no verifier to tell success; choose a --measure")
        files = list(env.files.values())
    return {"the run": saved.id, "a file of the task": files} | agent_facts(study)
