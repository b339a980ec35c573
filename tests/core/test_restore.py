import contextlib
import gc
import json
import os
import resource
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from PIL import Image

from forkenv import (
    InputError,
    NotResumable,
    NotRunning,
    RestoreDiverged,
    from_config,
    load_agent,
    load_run,
    play,
)
from support import EXAMPLES, command, counter, write
from support.counter import DRIFT, add

ROLL = {"type": "roll"}
MODES = {
    "native": {},
    "sparse": {"environment": {"checkpoint_every": 4}},
    "replay": {"environment": {"restore": "replay"}, "options": {"native": False}},
}
modes = pytest.mark.parametrize("mode", MODES.values(), ids=MODES)
TREATMENT = """
    [[interventions]]
    type = "rewrite_action"
    match = { type = "add" }
    set = { amount = 5 }
    steps = { every = 2 }
    max_times = 2

    [[interventions]]
    type = "replace_text"
    old = "counter"
    new = "meter"
    steps = { first = 2 }
    max_times = 3
"""
batches = st.lists(st.sampled_from([ROLL, add(1), add(-2), add(13)]), max_size=3)


def story(step):
    return step.asked, step.executed, step.state, step.shown, step.reward, step.fired


@modes
@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(script=st.lists(batches, min_size=1, max_size=9), seed=st.integers(0, 99), data=st.data())
def test_resuming_anywhere_and_playing_on_gives_the_uninterrupted_run(mode, script, seed, data):
    at = data.draw(st.integers(0, len(script)))
    again = data.draw(st.integers(at, len(script)))
    mode = mode | {"options": mode.get("options", {}) | {"rewards": True}}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with counter.make(folder, TREATMENT, out=folder / "0", **mode) as env:
            shown = [env.reset(seed), *(env.step(batch)[0] for batch in script)]
            result = env.finish()
        whole = run = load_run(env.run_dir)
        stories = list(map(story, whole.steps))
        for start in (at, again):  # The second resume is of the first's run, without its parent.
            env, observation = run.resume(start, out=run.path.with_name(run.path.name + "+"))
            shutil.rmtree(run.path)
            with env:
                assert (env.proof.level, observation) == ("verified", shown[start])
                assert [env.step(batch)[0] for batch in script[start:]] == shown[start + 1 :]
                assert env.finish() == result
            run = load_run(env.run_dir)
            assert list(map(story, run.steps))[1:] == stories[start + 1 :]


@pytest.mark.parametrize("task", ["market", "notes", "signup"])
@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_on_each_memory_driver_resumes(task, seed):
    sparse = {"environment": {"checkpoint_every": 5}}
    with from_config(EXAMPLES / f"memory/{task}.toml", overrides=sparse) as env:
        env.reset(seed)
        result = play(env, "random")
    whole = load_run(env.run_dir)
    env, _ = whole.resume(3 + seed * 2)
    with env:
        assert play(env, load_agent(env, "random")) == result
    assert load_run(env.run_dir).steps[-1].state == whole.steps[-1].state


@modes
def test_a_checkpoint_works_twice_after_done_and_in_another_environment(make, mode):
    env = make(task={"max_steps": 3}, **mode)
    env.reset(1)
    env.step(ROLL)
    point, first_run = env.checkpoint(), env.run_dir
    future = [env.step(ROLL), env.step(ROLL)]
    assert future[-1][3]["reason"] == "max_steps"
    for target in (env, env, make(task={"max_steps": 3}, **mode)):
        target.restore(point)
        assert not target.run_dir.exists()
        assert [target.step(ROLL), target.step(ROLL)] == future
        child = load_run(target.run_dir)
        assert (child.parent.id, child.parent.step) == (load_run(first_run).id, 1)
        assert [step.number for step in child.steps] == [1, 2, 3]
    assert len(list((first_run / "branches").iterdir())) == 2


@modes
def test_forks_are_independent_and_outlive_their_parent(make, mode):
    env = make(**mode)
    env.reset()
    env.step(add(1))
    left, right = env.fork(2)
    env.close()
    with left, right:
        assert left.step(add(2), mark_done=True)[3]["verifier"]["passed"]
        assert right.step(add(7))[0]["structured"] == {"value": 8}
    assert left.run_dir != right.run_dir


def test_a_checkpoint_is_refused_once_released_or_by_another_manifest(make):
    env = make()
    env.reset()
    with env.checkpoint() as point, pytest.raises(NotResumable, match="another manifest"):
        make(options={"start": 1}).restore(point)
    with pytest.raises(NotResumable, match="released"):
        env.restore(point)


def test_checkpoints_that_are_dropped_leave_no_files(make, tmp_path):
    gc.collect()
    env = make(options={"screen": True})
    env.reset()
    folders = []
    for _ in range(20):
        point = env.checkpoint()
        folders.append(point._point.source.saved.folder.path)
        assert Path(env.restore(point)["screen"]["path"]).exists()
    del point
    assert [folder.exists() for folder in folders] == [False] * 19 + [True]
    env.close()
    assert not folders[-1].exists()
    assert not list(tmp_path.rglob("branches"))


def test_limits_come_back_but_the_agents_own_ending_does_not(make):
    env = make(task={"max_steps": 2})
    env.reset()
    env.step(add(1), mark_done=True)
    resumed, _ = load_run(env.run_dir).resume()
    with resumed:
        assert resumed.step(add(2))[3]["reason"] == "max_steps"
    spent, _ = load_run(resumed.run_dir).resume()
    with spent, pytest.raises(NotRunning, match="max_steps"):
        spent.step([])


def recorded(make, steps=3, **settings):
    env = make(**settings)
    env.reset()
    for _ in range(steps):
        env.step(add())
    env.close()
    return load_run(env.run_dir)


def test_a_divergence_names_the_first_step_and_its_fields(make):
    run = recorded(make, **MODES["replay"])
    DRIFT["value"] = 1
    with pytest.raises(RestoreDiverged, match="step 1: state.value: saved 1, found 2") as caught:
        run.resume(3)
    assert (caught.value.step, caught.value.fields[0]) == (1, "state.value")
    env, observation = run.resume(3, verify=False)
    env.close()
    assert (env.proof.level, observation["structured"]) == ("unverified", {"value": 6})


def test_a_screen_that_differs_gives_its_region_and_a_picture(make):
    run = recorded(make, options={"screen": True}, environment={"settle_timeout_s": 0.05})
    DRIFT["pixel"] = 1
    with pytest.raises(RestoreDiverged, match=r"region \[10, 20, 1, 1\]") as caught:
        run.resume(2)
    assert caught.value.region == (10, 20, 1, 1)
    assert Image.open(caught.value.image_path).getpixel((2 * 72 + 10, 24 + 20)) == (255, 0, 0)


def test_what_is_volatile_is_ignored_and_said(make):
    volatile = [{"state": "val*"}, {"screen": [0, 0, 64, 48]}, {"text": r"\d+"}]
    environment = {"restore": "replay", "volatile": volatile}
    run = recorded(make, options={"screen": True}, environment=environment)
    DRIFT.update(value=1, pixel=1)
    env, _ = run.resume(3)
    env.close()
    assert (env.proof.level, env.proof.compared, env.proof.replayed) == (
        "verified",
        ("state", "text"),
        3,
    )
    assert "volatile state val*" in env.proof.ignored
    env, _ = run.resume(3, overrides={"environment": {"volatile": [{"state": "*"}, *volatile]}})
    env.close()
    assert env.proof.level == "screen_only"


def test_a_run_that_can_only_be_inspected_says_why(make):
    run = recorded(make, options={"native": False})
    assert run.pause(step=2).observation["structured"] == {"value": 2}
    with pytest.raises(NotResumable, match="inspected but not resumed: .*takes no checkpoints"):
        run.resume(1)
    env = make(environment={"restore": "off"})
    env.reset()
    with pytest.raises(NotResumable, match='restore = "off"'):
        env.fork(2)


def test_a_world_that_reaches_outside_resumes_only_at_checkpoints(make):
    outside = {"outside": "it sends mail"}
    run = recorded(make, options=outside, environment={"checkpoint_every": 2})
    with pytest.raises(NotResumable, match="it sends mail. Resume step 2"):
        run.resume(3)
    run.resume(2)[0].close()
    recorded(make, options=outside, environment={"restore": "replay"}).resume(3)[0].close()


def test_a_moved_run_resumes_in_a_new_process_and_names_changed_inputs(tmp_path):
    driver = write(tmp_path / "a/mine.py", "from support.counter import Counter")
    manifest = write(tmp_path / "a/task.toml", counter.MANIFEST.replace("support.counter", "mine"))
    assert command("forkenv", "run", manifest, "--out", "first").returncode == 0
    shutil.move("first", "moved run")
    ran = command("forkenv", "resume", "moved run", "--step", 1, "--json")
    reply = json.loads(ran.stdout)
    assert (reply["passed"], reply["steps"], reply["proof"]["level"]) == (True, 2, "verified")

    run = load_run("moved run")
    shutil.move("a", "b")
    with pytest.raises(NotResumable, match=f"{driver}.* is missing or has moved"):
        run.resume(1)
    run.resume(1, manifest_dir="b")[0].close()
    write(tmp_path / "b/mine.py", "from support.counter import Counter  # edited")
    with pytest.raises(NotResumable, match="b/mine.py.* has changed"):
        run.resume(1, manifest_dir="b")
    run.resume(1, manifest_dir="b", allow_changed_inputs=True)[0].close()


def test_pauses(make):
    env = make(options={"screen": True})
    env.reset()
    for action in (add(), add(), ROLL, add()):
        env.step(action)
    run = load_run(env.run_dir)
    assert [run.pause(fraction=f).step for f in (0, 0.5, 0.6, 1)] == [0, 2, 2, 4]
    view = run.pause(before="roll")
    assert (view.step, view.actions) == (2, [[add()], [add()]])
    assert not hasattr(view, "state")
    view.observation["structured"]["value"] = 99
    view.observation["screen"]["image"].paste("white", (0, 0, 64, 48))
    assert run.pause(step=2).observation["screen"]["image"].getpixel((0, 0)) == (2, 0, 0)
    resumed, observation = run.resume(view)
    resumed.close()
    assert observation["structured"] == run.steps[2].observation["structured"] == {"value": 2}
    for bad in ({"step": 5}, {"fraction": 2}, {"before": "say"}, {}):
        with pytest.raises(InputError):
            run.pause(**bad)


def test_a_hand_off_carries_the_history_through_a_chain(make):
    heard = []

    def second(observation, briefing):
        heard.append([(turn.step, turn.actions, turn.notes) for turn in briefing.history])
        return add(5) if observation["structured"]["value"] < 6 else None

    env = make()
    play(env)
    for _ in range(2):
        run = load_run(env.run_dir)
        step = run.steps.first + 1
        env, _ = run.resume(step)
        with env:
            play(env, second, history=run.history(step))
    first_turns = [(0, [], {}), (1, [add(1)], {"agent": "scripted"})]
    assert heard[0] == first_turns
    assert heard[-1] == [*first_turns, (2, [add(5)], {"agent": "second"})]


def test_a_start_that_differs_is_not_blamed_on_an_action(make):
    run = recorded(make, **MODES["replay"])
    with pytest.raises(RestoreDiverged, match="diverged at step 0"):
        run.resume(2, overrides={"environment": {"options": {"start": 5}}})


def test_arguments_of_the_wrong_kind_are_named(make):
    run, env = recorded(make), make()
    env.reset()
    for mistake in (
        lambda: env.restore(1),
        lambda: env.fork("2"),
        lambda: env.step([], notes="hi"),
        lambda: env.step([], notes={"usage": object()}),
        lambda: run.resume("1"),
        lambda: run.resume(load_run(env.run_dir).pause(step=0)),
        lambda: play((env, {})),
    ):
        with pytest.raises(InputError):
            mistake()
    assert env.step([])[3]["step"] == 1


def test_forks_are_not_bound_by_the_usual_limit_on_open_files(make):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with make() as env, contextlib.ExitStack() as closing:
        env.reset(0)
        few = max(map(int, os.listdir("/dev/fd"))) + 40
        resource.setrlimit(resource.RLIMIT_NOFILE, (few, limits[1]))
        closing.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        forks = [closing.enter_context(fork) for fork in env.fork(2 * few)]
        for fork in forks:
            fork.step()
    assert {len(load_run(fork.run_dir).steps) for fork in forks} == {2}
