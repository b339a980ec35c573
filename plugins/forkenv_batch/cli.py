"""Play tasks x seeds x conditions, or continuations of a saved step, and compare the results."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import sys
from pathlib import Path
from typing import Any

import attrs
from tqdm import tqdm

from forkenv import InputError, from_config, list_tasks, load_agent, load_run
from forkenv.kit import (
    Reference,
    add_agent_arguments,
    add_manifest_arguments,
    agent_from,
    file_digest,
    load_plugin,
    overrides_from,
    positive,
    structure,
    suggest,
    write_whole,
)
from forkenv_batch.engine import Engine
from forkenv_batch.folder import BatchFolder, digest, slug
from forkenv_batch.job import CONTROL, Job, Outcome, Study
from forkenv_batch.pool import play_all
from forkenv_batch.summary import as_csv, as_text, summarise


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
    add("--out", type=Path, metavar="DIR", help="run the same again to finish what is missing")
    add("--engine", default="local", metavar="NAME", help="local (the default) or ray")
    add("--address", help="the Ray cluster; default: the one that this machine belongs to")
    add("--workers", type=positive(int), metavar="N", help="default: one for each core")
    add("--timeout", type=positive(float), default=3600.0, metavar="SECONDS", help="for an episode")
    add("--json", action="store_true", help="print the summary as one JSON object")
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
    with contextlib.redirect_stdout(sys.stderr):
        jobs, facts = (_fresh if study.step is None else _continuations)(study, arguments)
    name = f"batch-{slug(Path(study.source).stem)}-{digest(attrs.asdict(study))[:8]}"
    folder = BatchFolder((arguments.out or Path("runs", name)).absolute())
    with folder.claim(study, facts | _agent_code(study)):
        done = [job for job in jobs if (kept := folder.outcome(job)) and not kept.error]
        finished = set(map(id, done))
        if missing := [folder.next_attempt(job) for job in jobs if id(job) not in finished]:
            with tqdm(total=len(jobs), initial=len(done), unit="episode", mininterval=0.5) as bar:
                _play(missing, folder, arguments, bar)
        summary = summarise(folder.outcomes(first=jobs))
        write_whole(folder.path / "summary.json", json.dumps(summary, indent=1).encode())
        write_whole(folder.path / "episodes.csv", as_csv(summary))
    if arguments.json:
        print(json.dumps(summary | {"batch_dir": str(folder.path)}))
    else:
        print(f"{as_text(summary)}\n\nbatch: {folder.path}")
    return 3 if any(row["errors"] for row in summary["conditions"]) else 0


def _play(jobs: list[Job], folder: BatchFolder, arguments: argparse.Namespace, bar: Any) -> None:
    errors = itertools.count(1)

    def keep(job: Job, outcome: Outcome) -> None:
        folder.keep(job, outcome)
        if outcome.error:
            bar.set_postfix(errors=next(errors), refresh=False)
        bar.update()

    engine: Engine = load_plugin("engines", arguments.engine)(arguments.address)
    with contextlib.closing(engine), contextlib.redirect_stdout(sys.stderr):
        count = min(arguments.workers or engine.capacity(), len(jobs))
        play_all(
            jobs, [engine.new_worker(folder.file) for _ in range(count)], arguments.timeout, keep
        )


def _fresh(study: Study, arguments: argparse.Namespace) -> tuple[list[Job], dict[str, Any]]:
    """Every task, condition and the agent pass the preflight before any episode starts."""
    if study.history or Path(study.source, "run.json").exists():
        raise InputError("to continue a run, say from where: forkenv batch RUN --step N -n COUNT")
    jobs: list[Job] = []
    facts: dict[str, Any] = {}
    for task in dict.fromkeys(arguments.task or list_tasks(study.source)):
        env = from_config(study.source, task, study.overrides, record=False)
        load_agent(env, study.agent, study.agent_options)
        facts[f"the manifest of {task}"] = env.manifest
        for condition in (conditions := _conditions(arguments, env.manifest)):
            one = from_config(
                study.source, task, study.overrides, condition=condition, record=False
            )
            facts[f"a file of {task} under {condition}"] = list(one.files.values())
        jobs += _jobs(study, task, _seeds(arguments, env.task.seed), conditions)
    return jobs, facts


def _continuations(study: Study, arguments: argparse.Namespace) -> tuple[list[Job], dict[str, Any]]:
    saved = load_run(study.source)
    conditions = [saved.condition or CONTROL]
    if arguments.condition:
        conditions = _conditions(arguments, saved.manifest | study.overrides)
    facts: dict[str, Any] = {"the run": saved.id}
    for condition in conditions:  # Once for real, so that a step which cannot resume starts none.
        with study.resume(condition=condition, record=False) as env:
            load_agent(env, study.agent, study.agent_options)
            facts[f"a file under {condition}"] = list(env.files.values())
    return _jobs(study, saved.task_id, _seeds(arguments, 0), conditions), facts


def _agent_code(study: Study) -> dict[str, str]:
    file = structure(study.agent, Reference).file if ":" in (study.agent or "") else None
    return {"the agent's file": file_digest(file)} if file else {}


def _conditions(arguments: argparse.Namespace, manifest: dict[str, Any]) -> list[str]:
    known = list(dict.fromkeys([CONTROL, *manifest.get("conditions", {})]))
    for name in set(arguments.condition or ()).difference(known):
        raise InputError(f'there is no condition "{name}". {suggest(name, known)}')
    return list(dict.fromkeys(arguments.condition or known))


def _seeds(arguments: argparse.Namespace, default: int) -> list[int]:
    return list(dict.fromkeys(arguments.seed or range(arguments.seeds or 0) or [default]))


def _jobs(study: Study, task: str, seeds: list[int], conditions: list[str]) -> list[Job]:
    # A seed's conditions are neighbours, so that an interrupted batch still has whole pairs.
    pairs = itertools.product(seeds, conditions)
    return [Job(study=study, task=task, seed=seed, condition=name) for seed, name in pairs]
