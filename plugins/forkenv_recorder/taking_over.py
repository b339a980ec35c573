"""Giving a person a step of a saved run, and taking them back to an earlier one."""

from __future__ import annotations

import sys
from pathlib import Path

from forkenv import Checkpoint, Env, InputError, Verdict, load_run

PERSON = {"agent": "person"}


def restore(env: Env, checkpoint: Checkpoint, allow_changed_pixels: bool = False) -> None:
    with checkpoint:
        env.restore(checkpoint, allow_changed_pixels=allow_changed_pixels, write_now=True)
    print(f"restored, {env.proof}", file=sys.stderr)


def check_not_over(env: Env) -> None:
    if env.done:
        raise InputError(
            f"the episode was over at step {env.step_count}; take over an earlier --step"
        )


def go_back(env: Env, run_dir: Path, step: int, manifest_dir: str | None) -> None:
    """The steps after it stay in their run, and the episode goes on in a branch."""
    run = load_run(run_dir)
    while run.parent and step < run.steps.first:
        run = load_run(run.parent.as_origin(run.path).run_dir)
    unused, checkpoint = run.prepare(step, manifest_dir=manifest_dir)
    with unused, checkpoint:
        env.restore(checkpoint, write_now=True)


def check_earlier(env: Env, step: int) -> None:
    if not 0 <= step < env.step_count:
        raise InputError(f"step {step} is not an earlier step")


def verdict_words(verdict: Verdict) -> str:
    words = "The verifiers pass." if verdict.passed else "The verifiers do not pass."
    return f"{words} {verdict.detail}".strip()
