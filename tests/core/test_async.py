import asyncio
import inspect
import threading

import attrs
import pytest

from forkenv import (
    Agent,
    AgentError,
    AsyncEnv,
    Env,
    InvalidAction,
    NotRunning,
    from_config,
    load_run,
    play,
)
from support import EXAMPLES, alive, descendants, eventually, write

MARKET = EXAMPLES / "memory/market.toml"
BUY = {"type": "buy", "item": "apple"}
# It owns a process, refuses any thread but its own, and blocks while a "hold" file exists.
DRIVER = """
import os, threading, time
import attrs
from forkenv import hookimpl, spawn

@attrs.frozen
class Push:
    pass

def block(place):
    while os.path.exists(f"hold-{place}"):
        open(f"in-{place}", "w").close()
        time.sleep(0.01)

@attrs.define
class Slow:
    count: int = attrs.field(init=False, default=0)
    home: object = attrs.field(init=False, default=None)
    child: object = attrs.field(init=False, default=None)

    def begin(self, count):
        self.count, self.home = count, self.home or threading.current_thread()
        self.child = self.child or spawn(["sleep", "600"])

    @hookimpl
    def actions(self):
        return {"push": Push}

    @hookimpl
    def capabilities(self):
        return ["structured_observation", "snapshot_restore"]

    @hookimpl
    def reset(self):
        self.begin(0)

    @hookimpl
    def validate(self, action):
        assert threading.current_thread() is self.home

    @hookimpl
    def act(self, action):
        assert threading.current_thread() is self.home
        block("act")
        self.count += 1

    @hookimpl
    def observe(self):
        return {"structured": {"count": self.count}}

    @hookimpl
    def checkpoint(self):
        return self.count

    @hookimpl
    def restore(self, checkpoint):
        self.begin(checkpoint)
        block("restore")

    @hookimpl
    def close(self):
        if self.child:
            self.child.stop()
"""
PUSH = {"type": "push"}


@pytest.fixture
def slow(tmp_path):
    """The manifest of that driver. The test must leave no thread and no process behind."""
    threads, processes = set(threading.enumerate()), set(descendants())
    write(tmp_path / "slow.py", DRIVER)
    yield write(tmp_path / "slow.toml", '[environment]\ndriver = "slow:Slow"')
    eventually(lambda: set(threading.enumerate()) <= threads, 60)
    eventually(lambda: set(alive(descendants())) <= processes, 60)


async def cancel_inside(tmp_path, place, coroutine):
    """Cancel it while the driver is in a hook, and then let the hook return."""
    write(tmp_path / f"hold-{place}", "")
    task = asyncio.create_task(coroutine)
    await asyncio.to_thread(eventually, (tmp_path / f"in-{place}").exists, 60)
    task.cancel()
    await asyncio.sleep(0.05)
    was_prompt = task.done()
    (tmp_path / f"hold-{place}").unlink()
    with pytest.raises(asyncio.CancelledError):
        await task
    return was_prompt


def test_it_has_every_method_and_property_of_env():
    for name, member in vars(Env).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            ours = getattr(AsyncEnv, name)
            assert inspect.iscoroutinefunction(ours)
            assert inspect.signature(ours).parameters == inspect.signature(member).parameters
        elif isinstance(member, property) and name != "world" and not name.startswith("_"):
            assert isinstance(getattr(AsyncEnv, name), property)


def test_steps_forks_and_agents_on_the_callers_loop():
    async def main():
        loop, together = asyncio.get_running_loop(), asyncio.Barrier(3)

        async def agent(_, step, briefing):
            assert asyncio.get_running_loop() is loop
            await together.wait()
            return briefing.solution[step : step + 1] or None

        async with AsyncEnv(from_config(MARKET)) as env:
            await env.reset(0)
            await env.step(BUY)
            with pytest.raises(InvalidAction):
                await env.step({"type": "sell"})
            assert (await env.evaluate()).passed is False
            forks = await env.fork(3)
        results = await asyncio.gather(*(fork.play(agent) for fork in forks))
        await asyncio.gather(*(fork.close() for fork in forks))
        with pytest.raises(NotRunning, match="closed"):
            await env.reset()
        return [result.passed for result in results]

    assert asyncio.run(main()) == [True] * 3


def test_a_cancelled_step_is_played_whole_and_one_that_waited_is_not(slow, tmp_path):
    async def main():
        async with AsyncEnv(from_config(slow)) as env:
            await env.reset()

            async def two_steps():
                await asyncio.gather(env.step([PUSH, PUSH]), env.step(PUSH))

            assert await cancel_inside(tmp_path, "act", two_steps())
            observation, _, _, info = await env.step(PUSH)
        return observation["structured"]["count"], info["step"], load_run(env.run_dir)

    count, step, run = asyncio.run(main())
    assert (count, step, len(run.steps), run.problems()) == (3, 2, 3, [])


def test_cancelling_a_whole_task_or_a_fork_leaks_nothing(slow, tmp_path):
    async def episode():
        async with AsyncEnv(from_config(slow, out="run")) as env:
            await env.play(lambda _: PUSH)

    async def main():
        await cancel_inside(tmp_path, "act", episode())
        async with AsyncEnv(from_config(slow)) as env:
            await env.reset()
            await cancel_inside(tmp_path, "restore", env.fork(3))

    asyncio.run(main())
    result = load_run("run").result
    assert (result.steps, "CancelledError" in result.error) == (1, True)


@attrs.define
class Thinker(Agent):
    events: list = attrs.field(factory=list)

    async def start(self, briefing):
        self.events.append(briefing)

    async def act(self, observation, info):
        self.events[0].validate(PUSH)
        if info["step"] < 2:
            return PUSH
        self.events.append("thinking")
        return await asyncio.sleep(600)

    async def close(self):
        await asyncio.sleep(0)
        self.events.append("closed")


def test_cancelling_play_stops_a_thinking_agent_and_the_episode_can_go_on(slow):
    async def main():
        agent = Thinker()
        async with AsyncEnv(from_config(slow)) as env:
            playing = asyncio.create_task(env.play(agent))
            await asyncio.to_thread(eventually, lambda: "thinking" in agent.events, 60)
            playing.cancel()
            assert (await env.step(PUSH))[3]["step"] == 3
            assert agent.events[1:] == ["thinking", "closed"]
            playing = asyncio.create_task(env.play(Thinker()))
            await asyncio.sleep(0.05)
        with pytest.raises(NotRunning, match="closed while an agent played"):
            await playing

    asyncio.run(main())


def test_the_blocking_play_takes_an_async_agent_also_inside_a_running_loop(slow):
    async def agent(_, step, briefing):
        await asyncio.sleep(0)
        briefing.validate(PUSH)
        with pytest.raises(InvalidAction):
            briefing.validate({"type": "pull"})
        return PUSH if step < 2 else 1 / 0

    async def notebook():
        with from_config(slow) as env, pytest.raises(AgentError, match="step 2: ZeroDivision"):
            play(env, agent)

    asyncio.run(notebook())
