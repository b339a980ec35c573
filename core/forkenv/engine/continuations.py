"""Many continuations of one point, side by side, each with its own seed for the agent."""

from __future__ import annotations

import numbers
import os
import queue
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from pathlib import Path

import attrs

from forkenv.contract.agent import Agent, Turn
from forkenv.contract.result import Result
from forkenv.engine.agent_loading import AnyAgent, as_agent, own_copy
from forkenv.engine.agents import take_turns
from forkenv.engine.awaiting import Awaiter
from forkenv.engine.env import Env
from forkenv.plumbing.errors import ForkenvError, InputError, describe, expect_argument
from forkenv.restore.checkpoint import Checkpoint

_LOOK_UP_S = 0.2


@attrs.frozen(kw_only=True)
class Continuation:
    """Exactly one of `result`, `checkpoint` and `error` is set."""

    seed: int
    """The agent's."""
    run_dir: Path | None
    passed: bool | None = None
    score: float | None = None
    """What the verifiers said where it stopped. None after an error, or without verifiers."""
    result: Result | None = None
    """If the episode ended."""
    checkpoint: Checkpoint | None = None
    """If it played its `steps` and could go on."""
    error: str | None = None


def play_from(
    env: Env,
    agent: AnyAgent = None,
    n: int = 4,
    *,
    checkpoint: Checkpoint | None = None,
    steps: int | None = None,
    seed: int = 0,
    history: Sequence[Turn] = (),
    workers: int | None = None,
    verify: bool = True,
) -> list[Continuation]:
    """Play `n` continuations of `checkpoint`, or else of where `env` is, and leave `env` as it is.

    The agents get the seeds `seed`, `seed + 1`, and so on, and each continuation has its own copy
    of an `Agent`. With `steps`, one stops after that many, is scored, and leaves a checkpoint. Up
    to `workers` play at once, each on a thread with a world of its own. An error costs one alone.
    """
    expect_argument(env, Env, "play_from takes an environment")
    expect_argument(checkpoint, Checkpoint | None, "checkpoint is what checkpoint() returned")
    for name, count in {"n": n, "steps": steps, "workers": workers}.items():
        if count is not None and (not isinstance(count, numbers.Integral) or count < 1):
            raise InputError(f"{name} must be a whole number from 1 up, not {count!r}")
    agent = as_agent(env, agent)
    point = checkpoint or env.checkpoint()
    point._fitted_to(env._plan)  # A checkpoint that does not fit is the caller's mistake.
    until_step = None if steps is None else point.step + steps
    team = _Team(env, point, agent, history, until_step, verify)
    return team.play(range(seed, seed + n), min(n, workers or 2 * max(2, os.cpu_count() or 1)))


@attrs.define
class _Team:
    env: Env
    point: Checkpoint
    agent: Agent
    history: Sequence[Turn]
    until_step: int | None
    verify: bool
    _waiting: queue.SimpleQueue[tuple[int, Awaiter] | None] = attrs.field(factory=queue.SimpleQueue)
    _done: dict[int, Continuation] = attrs.field(factory=dict)

    def play(self, seeds: Sequence[int], workers: int) -> list[Continuation]:
        awaiters = {seed: Awaiter() for seed in seeds}
        for job in [*awaiters.items(), *([None] * workers)]:
            self._waiting.put(job)
        with ThreadPoolExecutor(workers, "forkenv-continuation") as pool:
            try:
                working = {pool.submit(self._work) for _ in range(workers)}
                while working:
                    # Python misses a Ctrl-C that comes just as a wait begins, until that wait ends.
                    ended, working = wait(working, _LOOK_UP_S, FIRST_EXCEPTION)
                    for worker in ended:
                        worker.result()
            finally:  # After Ctrl-C, each worker ends its step and closes its world.
                for awaiter in awaiters.values():
                    awaiter.cancel()
        return [self._done[seed] for seed in seeds]

    def _work(self) -> None:
        """A worker keeps its world from one continuation to the next, unless that one failed."""
        job = self._waiting.get()
        while job:
            sibling = self.env._sibling()
            try:
                with sibling:
                    while job:
                        self._done[job[0]] = self._continue(sibling, *job)
                        job = self._waiting.get()
            except ForkenvError as error:
                if job is None:  # It failed to close.
                    raise
                self._done[job[0]] = Continuation(
                    seed=job[0], run_dir=_written_run(sibling), error=describe(error)
                )
                job = self._waiting.get()

    def _continue(self, env: Env, seed: int, awaiter: Awaiter) -> Continuation:
        awaiter.check()
        env.restore(self.point, verify=self.verify, write_now=True)
        if not take_turns(env, own_copy(self.agent), self.history, seed, awaiter, self.until_step):
            result = env.finish()
            return Continuation(
                seed=seed,
                run_dir=env.run_dir,
                passed=result.passed,
                score=result.score,
                result=result,
            )
        paused = Continuation(seed=seed, run_dir=env.run_dir, checkpoint=env.checkpoint())
        if not env.task.verify:
            return paused
        verdict = env.evaluate()
        return attrs.evolve(paused, passed=verdict.passed, score=verdict.score)


def _written_run(env: Env) -> Path | None:
    """A restore that fails leaves no run."""
    return env.run_dir if env.proof else None
