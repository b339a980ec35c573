"""`GymAdapter` and `CustomEnv`, as a program meets them."""

import inspect
import json
import math
import re

import attrs
import numpy as np
import pytest

from forkenv import InputError, InvalidAction, NotResumable, NotRunning, RequirementError
from forkenv_cadenza import ActionCall, CustomEnv, GymAdapter, Observation, Scene
from support import EXAMPLES, ROOT
from support.robot import ROBOTS

pytestmark = pytest.mark.slow

MANUAL = ROOT / "docs/drivers/cadenza.md"


def test_the_life_of_an_adapter():
    env = GymAdapter(robot="go1", headless=True)
    with pytest.raises(NotRunning, match="reset"):
        env.step(ActionCall("sit"))
    first = env.reset()
    kept = first.qpos.copy()
    assert env.is_open is True and first.camera is None and first.depth is None
    assert [env.step(ActionCall("walk_forward"))[1]["step"] for _ in range(2)] == [1, 2]
    assert np.array_equal(first.qpos, kept) and np.array_equal(env.reset().qpos, kept)
    env.close()
    env.close()
    assert env.is_open is False
    with pytest.raises(NotRunning):
        env.step(ActionCall("sit"))


def test_the_scene_is_built_at_reset(start):
    env, _ = start()
    assert env.add_box(np.array([-1.0, 0, 0.1]), (0.1, 0.1, 0.1), rgba=(0, 0, 1, 1)) is env
    assert env.add_sphere((2, 2, 0.1), 0.1).add_slope((2, -2, 0), (0.5, 0.5, 0.05), 10) is env
    assert env.step(ActionCall("stand"))[0].obstacles_ahead["min_m"] is None
    assert env.reset().obstacles_ahead["min_m"] == pytest.approx(0.6, abs=0.02)
    assert env.clear_scene() is None
    assert env.reset().obstacles_ahead["min_m"] is None


def test_an_observation_becomes_json(start):
    _, observation = start()
    plain = observation.to_dict()
    assert json.loads(json.dumps(plain)) == plain
    assert plain.keys() == attrs.fields_dict(Observation).keys()
    assert plain["pos"] == list(observation.pos)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (ActionCall("walk_forward", distance_m=-1), "distance_m: must be at least 0"),
        (ActionCall("walk_forward", distance_m=math.nan), "distance_m: expected a finite"),
        (ActionCall("turn_left", rotation_rad=math.inf), "rotation_rad: expected a finite"),
        (ActionCall("walk_forward", repeat=0), "repeat"),
        (ActionCall("walk_forward", speed=0), "speed"),
        (ActionCall("walk_forward", distance_m=5, duration_s=1), "top speed"),
        (ActionCall("walk_forward", height_override=1), "from 0.2 to 0.33"),
        (ActionCall("stand", height_override=1), "from 0.14 to 0.33"),
        (ActionCall("sit", distance_m=1), "sit takes no distance_m"),
        (ActionCall("lift_left_hand"), 'go1 cannot "lift_left_hand". It can: .*walk_forward'),
        ("sit", "takes an ActionCall"),
    ],
)
def test_a_bad_call_is_refused_and_nothing_moves(start, call, message):
    env, first = start()
    with pytest.raises(InvalidAction, match=message):
        env.step(call)
    after, info = env.step(ActionCall("wait", duration_s=0.001))
    assert info["step"] == 1 and np.array_equal(after.qpos, first.qpos)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GymAdapter("go2"), 'Did you mean "go1"'),
        (lambda: GymAdapter("go1", max_action_seconds=0), "max_action_seconds"),
        (lambda: Scene().add_box((0, 0), (1, 1, 1)), "position: expected a list of 3"),
        (lambda: Scene().add_sphere((0, 0, 0), -1), "radius"),
        (lambda: Scene().add_slope((0, 0, 0), (1, 1, 1), 5, axis=(0, 0, 0)), "axis"),
    ],
)
def test_bad_arguments_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_the_viewer_needs_a_display():
    with pytest.raises(RequirementError, match="headless"):
        GymAdapter("go1").reset()


def mission(**task):
    overrides = {"environment": {"options": {"render_camera": False}}, "task": task}
    return CustomEnv(EXAMPLES / "robot", "round-the-wall", overrides=overrides, record=False)


def test_a_mission_terminates_at_its_goal():
    with mission() as env:
        assert env.reset(seed=1).goal == pytest.approx(
            {"distance_m": 2.4, "bearing_rad": 0}, abs=0.02
        )
        steps = [env.step(action) for action in env.env.task.actions]
    assert [step[1:4] for step in steps] == [(0, False, False)] * 4 + [(1, True, False)]
    assert steps[0][0].goal["bearing_rad"] == pytest.approx(-0.9, abs=0.05)
    assert steps[-1][4]["ok"] and steps[-1][4]["verifier"]["passed"]


def test_a_mission_is_truncated_at_its_limit():
    with mission(max_steps=1) as env:
        env.reset()
        _, *outcome, info = env.step(ActionCall("walk_forward", distance_m=2.4))
    assert outcome == [0, False, True]
    assert (info["ok"], info["reason"], info["ending"]) == (False, "blocked", "max_steps")


def test_a_mission_must_be_a_robots():
    with pytest.raises(InputError, match="cadenza"):
        CustomEnv(EXAMPLES / "memory/notes.toml")


@pytest.mark.parametrize(("column", "robot"), list(enumerate(ROBOTS)))
def test_the_manual_lists_what_each_robot_can_do(column, robot):
    rows = re.findall(r"^\| (`.*?) \| (yes|no) \| (yes|no) \|", MANUAL.read_text(), re.M)
    listed = {n for names, *can in rows if can[column] == "yes" for n in re.findall(r"\w+", names)}
    assert listed == GymAdapter(robot)._driver.actions().keys() - {"disturb"}


def test_the_manuals_programs_run(monkeypatch, tmp_path):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    programs = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.S)
    results = [{} for _ in programs]
    for program, names in zip(programs, results, strict=True):
        exec(program, names)
    assert results[0]["info"]["reason"] == "blocked" and results[1]["reward"] == 1


def test_an_adapter_checkpoints_and_forks_into_its_own_type(start):
    env, _ = start(scene=Scene().add_box((-1.5, 0, 0.2), (0.1, 1, 0.2)))
    walk = ActionCall("walk_forward", distance_m=2)
    env.step(ActionCall("sit"))
    point = env.checkpoint()
    env.clear_scene()  # This is for the next reset, and so not for a fork or a restore.
    (fork,) = env.fork(1)
    with fork:
        assert type(fork) is GymAdapter
        forked, info = fork.step(walk)
    assert (info["step"], info["reason"]) == (2, "blocked")
    env.reset()
    assert env.restore(point).posture == "sitting"
    assert np.array_equal(env.step(walk)[0].qpos, forked.qpos)
    with pytest.raises(NotResumable, match="another robot"):
        GymAdapter("g1", headless=True).restore(point)


def test_a_mission_forks_into_missions():
    with mission() as env:
        env.reset()
        point = env.checkpoint()
        for fork in env.fork(4):
            with fork:
                assert type(fork) is CustomEnv and fork.env.proof.level == "verified"
                assert fork.step(ActionCall("sit"))[0].posture == "sitting"
        assert env.restore(point).posture == "standing"


def test_the_scenes_methods_show_their_signatures():
    for name in ("add_box", "add_slope", "add_sphere"):
        assert inspect.signature(getattr(GymAdapter, name)) == inspect.signature(
            getattr(Scene, name)
        )


@pytest.mark.parametrize(
    ("call", "capped"),
    [
        (ActionCall("walk_forward", speed=5), {"speed": 2.4}),
        (ActionCall("walk_forward", speed=2, extension=0.1), {"extension": 0.7}),
        (ActionCall("sit", speed=3, extension=2), {"speed": 2, "extension": 1.1}),
        (ActionCall("walk_forward", speed=2), None),
    ],
)
def test_what_was_capped_is_reported(start, call, capped):
    assert start()[0].step(call)[1].get("capped") == capped
