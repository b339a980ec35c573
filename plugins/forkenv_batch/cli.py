"""Play tasks x seeds x conditions, or continuations of a saved step, and compare the results."""

from __future__ import annotations

import argparse
import itertools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import attrs
from tqdm import tqdm

from forkenv import Env, InputError, from_config, list_tasks, load_agent, load_run
from forkenv.kit import (
    add_agent_arguments,
    add_manifest_arguments,
    agent_from,
    only_ours_on_stdout,
    overrides_from,
    positive,
    suggest,
    write_whole,
)
from forkenv_batch.folder import EPISODES, SUMMARY, BatchFolder
from forkenv_batch.job import CONTROL, Job, Study
from forkenv_batch.plan import Conditions
from forkenv_batch.playing import add_playing_arguments, agent_facts, folder_path, open_runner
from forkenv_batch.summary import summarise
from forkenv_batch.tables import as_csv, as_text

_MOST_EPISODES = 1_000_000


@attrs.define
class _Request:
    """What one command asks for."""

    jobs: list[Job] = attrs.field(factory=list)
    conditions: Conditions = attrs.field(factory=dict)
    facts: dict[str, Any] = attrs.field(factory=dict)

    def add(self, study: Study, task: str, seeds: Sequence[int], conditions: Conditions) -> None:
        if len(self.jobs) + len(seeds) * len(conditions) > _MOST_EPISODES:
            raise InputError(
                f"a batch plays at most {_MOST_EPISODES:,} episodes; ask for fewer seeds"
            )
        # A seed's conditions are neighbours, so that an interrupted batch still has whole pairs.
        self.jobs += [
            Job(study=study, task=task, seed=seed, condition=name, factors=conditions[name])
            for seed, name in itertools.product(seeds, conditions)
        ]


def configure(parser: argparse.ArgumentParser) -> None:
    add_manifest_arguments(parser)
    add = parser.add_argument
    add("--task", action="extend", nargs="+", metavar="ID", help="default: all")
    add("--condition", action="extend", nargs="+", metavar="NAME", help="default: control and all")
    seeds = parser.add_mutually_exclusive_group().add_argument
    seeds(
        "--seeds", "-n", type=positive(int), metavar="N", help="seeds 0 to N-1; default: the task's"
    )
    seeds("--seed", action="extend", nargs="+", type=int, metavar="S", help="exactly these seeds")
    add("--step", type=int, metavar="N", help="MANIFEST is a run: continue it from here, -n times")
    add("--manifest-dir", metavar="DIR", help="for continuations: where the manifest moved to")
    add("--history", action="store_true", help="give each continuation the earlier turns")
    add_playing_arguments(parser)
    add_agent_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    agent, options = agent_from(arguments)
    study = Study(
        source=str(Path(arguments.manifest).absolute()),
        cwd=str(Path.cwd()),
        step=arguments.step,
        history=arguments.history,
        overrides=overrides_from(arguments),
        manifest_dir=arguments.manifest_dir,
        agent=agent,
        agent_options=options,
    )
    with only_ours_on_stdout():  # The preflight runs the user's modules, which may print.
        asked = (_fresh if study.step is None else _continuations)(study, arguments)
    folder = BatchFolder(folder_path("batch", study, arguments.out))
    with folder.claim(study, asked.facts | agent_facts(study)):
        plan = folder.header().plan.extended(asked.conditions, asked.jobs)
        folder.keep_plan(plan)
        try:
            with (
                open_runner(folder, arguments) as runner,
                tqdm(total=len(asked.jobs), unit="episode", mininterval=0.5) as bar,
            ):
                runner.play(asked.jobs, bar)
        finally:  # After Ctrl-C too, with what is missing.
            summary = summarise(folder.outcomes(), plan)
            write_whole(folder.path / SUMMARY, json.dumps(summary, indent=1).encode())
            write_whole(folder.path / EPISODES, as_csv(summary))
    if arguments.json:
        print(json.dumps(summary | {"batch_dir": str(folder.path)}))
    else:
        print(f"{as_text(summary)}\n\nbatch: {folder.path}")
    return 3 if any(row["errors"] for row in summary["conditions"]) else 0


def _fresh(study: Study, arguments: argparse.Namespace) -> _Request:
    """Every task, condition and the agent pass the preflight before any episode starts."""
    if study.history or Path(study.source, "run.json").exists():
        raise InputError("to continue a run, say from where: forkenv batch RUN --step N -n COUNT")
    asked = _Request()
    for task in dict.fromkeys(arguments.task or list_tasks(study.source)):
        env = from_config(study.source, task, study.overrides, record=False)
        load_agent(env, study.agent, study.agent_options)
        _check_held_fixed(env)
        asked.facts[f"the manifest of {task}"] = env.manifest
        asked.conditions |= env.conditions
        conditions = _chosen(env.conditions, arguments.condition)
        for condition in conditions:
            one = from_config(
                study.source, task, study.overrides, condition=condition, record=False
            )
            asked.facts[f"a file of {task} under {condition}"] = list(one.files.values())
        asked.add(study, task, _seeds(arguments, env.task.seed), conditions)
    return asked


def _continuations(study: Study, arguments: argparse.Namespace) -> _Request:
    saved = load_run(study.source)
    unstarted, _ = saved.prepare(
        study.step, overrides=study.overrides, manifest_dir=study.manifest_dir, record=False
    )
    _check_held_fixed(unstarted)
    conditions = _chosen(unstarted.conditions, arguments.condition or [saved.condition or CONTROL])
    asked = _Request(conditions=unstarted.conditions, facts={"the run": saved.id})
    for condition in conditions:  # Once for real, so that a step which cannot resume starts none.
        with study.resume(condition=condition, record=False) as env:
            load_agent(env, study.agent, study.agent_options)
            asked.facts[f"a file under {condition}"] = list(env.files.values())
    asked.add(study, saved.task_id, _seeds(arguments, 0), conditions)
    return asked


def _check_held_fixed(env: Env) -> None:
    for name in env.manifest.get("held_fixed", ()):
        if name.startswith("start_state") and "state_inspection" not in env.capabilities:
            raise InputError(
                f'held_fixed has "{name}", but the world of {env.task.id} has no state to compare.'
                " Give it one with environment.state_commands, or leave that out."
            )


def _chosen(known: Conditions, names: list[str] | None) -> Conditions:
    """By default all, but factors bring their own baseline and need no `control` beside it."""
    if names is None:
        combinations = {name: levels for name, levels in known.items() if levels}
        only_factors = combinations and known.keys() - combinations.keys() == {CONTROL}
        return combinations if only_factors else known
    for name in names:
        if name not in known:
            raise InputError(f'there is no condition "{name}". {suggest(name, known)}')
    return {name: known[name] for name in names}


def _seeds(arguments: argparse.Namespace, default: int) -> Sequence[int]:
    if arguments.seed:
        return list(dict.fromkeys(arguments.seed))
    return range(arguments.seeds) if arguments.seeds else [default]
