import asyncio
import os
import signal
import subprocess
import sys
import threading

import attrs
import pytest

from forkenv import Agent, InputError, NotResumable, from_config, load_run, play_from
from support import EXAMPLES, eventually

MARKET = EXAMPLES / "memory/market.toml"
BUY = {"type": "buy", "item": "apple"}


@pytest.fixture
def env():
    with from_config(MARKET) as env:
        env.reset(0)
        env.step(BUY)
        yield env


def played(continuation):
    return [step.asked for step in load_run(continuation.run_dir).steps[1:]]


def test_continuations_differ_repeat_by_seed_and_leave_the_parent_alone(env):
    first = play_from(env, "random", 6, workers=2)
    assert [one.seed for one in first] == list(range(6))
    assert len({str(played(one)) for one in first}) == 6
    assert [played(one) for one in play_from(env, "random", 2, seed=4)] == [
        played(one) for one in first[4:]
    ]
    parents = {(run.parent.id, run.parent.step) for run in (load_run(c.run_dir) for c in first)}
    assert parents == {(load_run(env.run_dir).id, 1)}
    assert (env.step_count, env.done, env.world.state()["basket"]) == (1, False, ["apple"])


def test_they_play_at_the_same_time_each_with_an_agent_of_its_own(env):
    together = threading.Barrier(4)

    @attrs.define
    class Counting(Agent):
        turns: list = attrs.field(init=False, factory=list)

        async def act(self, observation, info):
            await asyncio.to_thread(together.wait, 60)
            self.turns.append(info["step"])
            return {"type": "done", "answer": str(self.turns)} if info["step"] == 2 else BUY

    assert [one.result.answer for one in play_from(env, Counting(), 4)] == ["[1, 2]"] * 4


def test_after_its_steps_one_is_scored_and_can_be_continued(env):
    (paused,) = play_from(env, n=1, steps=2)
    assert (paused.result, paused.passed, paused.checkpoint.step) == (None, False, 3)
    (ended,) = play_from(env, n=1, checkpoint=paused.checkpoint, steps=5)
    assert (ended.checkpoint, ended.passed, ended.result.steps) == (None, True, 4)
    assert [turn.step for turn in load_run(ended.run_dir).history()] == [0, 1, 2, 3, 4]


def test_an_error_costs_one_continuation_and_is_no_failure(env):
    def agent(_, briefing):
        return {0: None, 2: {"type": "sell"}, 3: None}[briefing.seed]

    found = play_from(env, agent, 4, workers=1)
    assert [one.passed for one in found] == [False, None, False, False]
    assert "KeyError" in found[1].error and "sell" in load_run(found[2].run_dir).result.detail


def test_wrong_arguments_start_nothing(env):
    with pytest.raises(InputError, match="n must be a whole number"):
        play_from(env, n=0)
    with pytest.raises(InputError, match='Did you mean "random"'):
        play_from(env, "randon")
    with pytest.raises(NotResumable, match="another manifest"):
        play_from(from_config(EXAMPLES / "memory/notes.toml"), checkpoint=env.checkpoint())


def test_ctrl_c_ends_every_worker(env):
    before = set(threading.enumerate())

    async def agent(_, briefing):
        if briefing.seed == 1:
            os.kill(os.getpid(), signal.SIGINT)
        await asyncio.sleep(600)

    with pytest.raises(KeyboardInterrupt):
        play_from(env, agent, 50, workers=2)
    eventually(lambda: set(threading.enumerate()) <= before, 60)
    runs = [load_run(path) for path in (env.run_dir / "branches").iterdir()]
    assert 1 <= len(runs) <= 2 and all(run.result for run in runs)


def test_the_search_example_solves_what_its_agent_alone_does_not():
    script = EXAMPLES / "search/best_first.py"
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "alone passed 0 times of 20" in ran.stdout, ran.stderr
    assert "the search passed: True" in ran.stdout and "  6: " in ran.stdout
    assert len(script.read_text().splitlines()) < 60
