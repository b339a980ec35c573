"""Whose fault it was: an agent's own failure is judged, and anything else is an error."""

import attrs
import pytest

from forkenv import (
    AgentError,
    DriverError,
    Forfeit,
    InputError,
    InvalidAction,
    NotResumable,
    hookimpl,
    load_run,
    play,
)
from support import command, write
from support.counter import Counter, Say, add

FRAGILE = {"driver": f"{__file__}:Fragile"}


@attrs.define(eq=False)
class Fragile(Counter):
    is_broken: bool = False

    @hookimpl
    def act(self, action):
        if action == Say("late"):
            raise InvalidAction("there is no such word")
        self.is_broken |= action == Say("break")
        return super().act(action)

    @hookimpl
    def state(self):
        if self.is_broken:
            raise Forfeit("the agent broke the counter", reason="broke_world")
        return super().state()


def test_an_invalid_action_ends_the_episode_which_is_judged_as_it_stands(make):
    for first, passed in ((add(1), False), (add(3), True)):
        env = make()
        result = play(env, lambda _, step, first=first: {"type": "fly"} if step else first)
        assert (result.reason, result.passed, result.error) == ("invalid_action", passed, None)
        assert "fly" in result.detail
        assert load_run(env.run_dir).result == result


def test_a_refusal_keeps_the_agents_notes(make):
    def agent(_):
        raise Forfeit("it would rather not", reason="refusal", notes={"said": "No."})

    result = play(make(), agent)
    assert (result.reason, result.score, result.notes) == ("refusal", 0, {"said": "No."})


def test_a_fault_in_the_agents_code_is_an_error_with_no_score(make):
    with pytest.raises(AgentError, match="ZeroDivisionError"), (env := make()):
        play(env, lambda _: 1 / 0)
    assert (env.result.reason, env.result.score) == ("error", None)
    with pytest.raises(InputError, match="reason is one of"):
        Forfeit("tired", reason="tired")


def test_an_action_that_the_driver_refuses_late_costs_only_itself(make):
    env = make(environment=FRAGILE)
    env.reset()
    _, _, done, info = env.step({"type": "say", "text": "late"})
    assert (done, info["action_result"]) == (False, {"ok": False, "error": "there is no such word"})


def test_a_broken_world_fails_and_its_earlier_steps_still_resume(make):
    env = make(environment=FRAGILE)
    env.reset()
    env.step(add(3))
    _, reward, done, info = env.step({"type": "say", "text": "break"})
    assert (reward, done, info["reason"], env.result.passed) == (0, True, "broke_world", False)
    with pytest.raises(NotResumable, match="broke this world"):
        env.checkpoint()
    run = load_run(env.run_dir)
    assert (run.problems(), run.steps[2].asked[0]["text"]) == ([], "break")
    with pytest.raises(NotResumable, match="broke the world at step 2"):
        run.resume()
    with run.resume(1)[0] as resumed:
        assert resumed.finish().passed
    assert play(env if env.reset() else None).passed
    for words in (["show", run.path], ["view", run.path, "--out", "page.html"]):
        assert command("forkenv", *words).returncode == 0


def test_a_world_that_is_broken_from_the_start_is_an_error(make):
    with pytest.raises(DriverError, match="before the agent acted"):
        make(environment=FRAGILE, options={"is_broken": True}).reset()


def test_the_command_says_that_the_task_failed(make, tmp_path):
    make()
    write(tmp_path / "agent.py", "def fly(observation): return {'type': 'fly'}")
    ran = command("forkenv", "run", "task.toml", "--agent", "agent.py:fly")
    assert (ran.returncode, "the agent forfeited" in ran.stdout) == (1, True)
