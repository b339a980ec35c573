"""Do a task yourself, or take over a saved run, and get the run and the manifest's actions."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from forkenv import Env, InputError, RequirementError, load_run
from forkenv.kit import (
    add_episode_arguments,
    only_ours_on_stdout,
    open_episode,
    overrides_from,
    result_text,
)
from forkenv_recorder.recording import Recording, missing_for_a_page
from forkenv_recorder.server import PageServer, add_page_arguments
from forkenv_recorder.taking_over import check_not_over, restore


def configure(parser: argparse.ArgumentParser) -> None:
    add_episode_arguments(parser)
    taking_over = parser.add_argument_group("to take over, give a run folder as MANIFEST")
    taking_over.add_argument("--step", type=int, metavar="N", help="default: the last")
    taking_over.add_argument(
        "--manifest-dir", metavar="DIR", help="where the manifest's folder moved to"
    )
    add_page_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    is_run = Path(arguments.manifest, "run.json").is_file()
    env, begin = _taking_over(arguments) if is_run else _starting(arguments)
    recording = None
    try:
        with only_ours_on_stdout(), env, PageServer(arguments.port) as server:
            _check_screen(env)
            begin()
            recording = Recording(env, arguments.manifest_dir)
            server.invite("Do the task at", not arguments.no_open)
            server.serve(recording)
    finally:  # After Ctrl-C or an error too, since the steps so far are still of use.
        if recording:
            _report(env, recording)
    return 1 if env.result and env.result.passed is False else 0


def _starting(arguments: argparse.Namespace) -> tuple[Env, Callable[[], object]]:
    for flag, value in (("--step", arguments.step), ("--manifest-dir", arguments.manifest_dir)):
        if value is not None:
            raise InputError(f"{flag} is for a saved run, and {arguments.manifest} has no run.json")
    env, seed = open_episode(arguments)
    return env, lambda: env.reset(seed)


def _taking_over(arguments: argparse.Namespace) -> tuple[Env, Callable[[], object]]:
    for flag in ("task", "seed", "driver", "machine"):
        if getattr(arguments, flag) is not None:
            raise InputError(f"--{flag} cannot be changed in a saved run")
    parent = load_run(arguments.manifest)
    parent.history(arguments.step)  # The actions begin at the reset, so its parents must open.
    env, checkpoint = parent.prepare(
        arguments.step,
        out=arguments.out,
        condition=arguments.condition or parent.condition,
        overrides=overrides_from(arguments),
        fast_io=True,
        record=True,
        manifest_dir=arguments.manifest_dir,
    )

    def begin() -> None:
        restore(env, checkpoint)
        check_not_over(env)

    return env, begin


def _check_screen(env: Env) -> None:
    if capability := missing_for_a_page(env):
        raise RequirementError(
            "a person needs a screen and a pointer, and the driver"
            f' "{env.manifest["environment"]["driver"]}" has no "{capability}"'
        )


def _report(env: Env, recording: Recording) -> None:
    print(recording.actions_toml, end="")
    if env.result:
        print(result_text(env.result), file=sys.stderr)
    print(f"run: {recording.run_dir}\nactions: {recording.actions_file}", file=sys.stderr)
