"""Fork a step of a run for yourself: its screen in your browser, or its shell in this terminal."""

from __future__ import annotations

import argparse
import os
import shlex
import sys
from typing import Any

from forkenv import Checkpoint, Env, Run, load_run
from forkenv.kit import (
    add_restore_arguments,
    branch_folder,
    only_ours_on_stdout,
    overrides_from,
    result_text,
)
from forkenv_recorder.console.person import Person
from forkenv_recorder.console.prompt import Prompt
from forkenv_recorder.recording import Recording, missing_for_a_page
from forkenv_recorder.server import PageServer, add_page_arguments
from forkenv_recorder.taking_over import check_not_over, restore


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--step", type=int, metavar="N", help="default: the last")
    add_restore_arguments(parser)
    add_page_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    parent = load_run(arguments.run)
    env, checkpoint = _prepared(parent, arguments)
    try:
        with env:
            with only_ours_on_stdout():
                restore(env, checkpoint, arguments.allow_changed_pixels)
            if missing_for_a_page(env):
                _in_this_terminal(Person(env, arguments.manifest_dir))
            else:
                _in_a_page(env, arguments)
    finally:  # After Ctrl-C or an error too, since the steps so far are still of use.
        _report(env)
    return 0


def _prepared(parent: Run, arguments: argparse.Namespace) -> tuple[Env, Checkpoint]:
    overrides = overrides_from(arguments)

    def prepare() -> tuple[Env, Checkpoint]:
        return parent.prepare(
            arguments.step,
            out=arguments.out or branch_folder(parent),
            condition=arguments.condition or parent.condition,
            overrides=overrides,
            fast_io=True,
            record=True,
            manifest_dir=arguments.manifest_dir,
            allow_changed_inputs=arguments.allow_changed_inputs,
        )

    env, checkpoint = prepare()
    with env, checkpoint:
        limits = _fresh_limits(env, parent, arguments.step)
    overrides["task"] = limits | overrides.get("task", {})
    return prepare()


def _fresh_limits(env: Env, parent: Run, number: int | None) -> dict[str, Any]:
    """What the agent used up is given back, so that a run which ran out can be opened too."""
    step, task = parent.step(number), env.task
    used = {"max_steps": step.number, "timeout_s": step.elapsed_s}
    return {key: getattr(task, key) + used[key] for key in used if getattr(task, key)}


def _in_a_page(env: Env, arguments: argparse.Namespace) -> None:
    check_not_over(env)
    with only_ours_on_stdout(), PageServer(arguments.port) as server:
        recording = Recording(env, arguments.manifest_dir, command="open")
        server.invite(f"Step {env.step_count} is open at", not arguments.no_open)
        server.serve(recording)


def _in_this_terminal(person: Person) -> None:
    if person.has_terminal and sys.stdin.isatty() and sys.stdout.isatty():
        from forkenv_recorder.console.mirror import Mirror  # termios is not on every system.

        Mirror(person).attach()
    else:
        Prompt(person).converse()


def _report(env: Env) -> None:
    if not (env.result and env.run_dir and (env.run_dir / "run.json").exists()):
        return
    if env.result.reason != "closed":
        print(result_text(env.result))
    print(f"run: {env.run_dir}")
    if env.result.reason != "terminated":
        folder = min(str(env.run_dir), os.path.relpath(env.run_dir), key=len)
        print(f"An agent goes on from step {env.step_count}: forkenv resume {shlex.quote(folder)}")
