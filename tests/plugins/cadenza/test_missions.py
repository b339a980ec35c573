"""The driver under the core: manifests, checkpoints and the commands."""

import json
import random

import pytest

from forkenv import InvalidAction, RestoreDiverged, from_config
from support import EXAMPLES, command, write
from support.robot import ROBOTS

pytestmark = pytest.mark.slow


def manifest(folder, robot, options=""):
    text = f"""
        [environment]
        driver = "cadenza"
        [environment.options]
        robot = "{robot}"
        {options}
        [task]
        id = "roam"
        instruction = "Roam."
        """
    return write(folder / "robot.toml", text)


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_checkpoint_taken_in_mid_stride_continues_bit_for_bit(tmp_path, robot):
    ball = "scene.spheres = [{ position = [-0.6, 0.05, 0.3], radius = 0.1, fixed = false }]"
    path = manifest(tmp_path, robot, f"max_action_seconds = 1.1\n{ball}")
    walk = {"type": "walk_forward", "distance_m": 3, "extension": 1.4}
    future = [walk, {"type": "sit"}, {"type": "sit"}, {"type": "jump"}, {"type": "turn_left"}]
    with from_config(path, record=False) as env, from_config(path, record=False) as other:
        env.reset()
        assert env.step(walk)[3]["action_result"]["reason"] == "timeout"
        points, seen = [], []
        for action in future:
            points.append(env.checkpoint())
            seen.append(env.step(action)[0])
        for index, point in enumerate(points):
            for again in (env, other):
                again.restore(point)
                assert again.proof.level == "verified"
                assert [again.step(action)[0] for action in future[index:]] == seen[index:]


def test_an_action_that_the_robot_lacks_is_refused_with_its_list(tmp_path):
    with from_config(manifest(tmp_path, "g1"), record=False) as env:
        env.reset()
        with pytest.raises(InvalidAction, match=r'"trot_forward".*crouch.*lift_left_hand'):
            env.step({"type": "trot_forward"})


def test_a_fall_ends_a_mission(tmp_path):
    boulder = "scene.spheres = [{ position = [0.15, 0.1, 4.0], radius = 0.7, fixed = false }]"
    path = manifest(tmp_path, "g1", f"goal.position = [0.0, 0.0]\n{boulder}")
    with from_config(path, overrides={"task": {"verify": [{"type": "driver"}]}}) as env:
        env.reset()
        _, reward, done, info = env.step({"type": "wait", "seconds": 5})
    assert (reward, done, info["action_result"]["reason"]) == (0, True, "fell")


def test_a_run_resumes_in_a_new_process():
    first = command("forkenv", "run", EXAMPLES / "robot", "--task", "round-the-wall", "--json")
    run = json.loads(first.stdout)
    resumed = command("forkenv", "resume", run["run_dir"], "--step", 2, "--json")
    assert resumed.returncode == 0, resumed.stderr
    assert run["passed"] and json.loads(resumed.stdout)["measures"] == run["measures"]


@pytest.mark.parametrize(
    "task",
    [
        pytest.param(path.stem, marks=() if path.stem == "round-the-wall" else pytest.mark.thorough)
        for path in sorted((EXAMPLES / "robot/tasks").iterdir())
    ],
)
def test_each_mission_passes_the_check(task):
    # Each of the check's many drivers would start a camera. The resume above compares its pixels.
    quickly = ["--restore-points", 1, "--set", "environment.options.render_camera=false"]
    checked = command("integrate", "check", EXAMPLES / "robot", "--task", task, *quickly)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_waypoints_come_first_and_the_robot_may_act_on_arrival(tmp_path):
    goal = """goal.position = [0.0, 0.0]
        goal.waypoints = [{ position = [-0.6, 0.0] }]
        goal.ends_episode = false"""
    overrides = {"task": {"verify": [{"type": "driver"}]}}
    with from_config(manifest(tmp_path, "go1", goal), overrides=overrides) as env:
        assert env.reset()["structured"]["goal"]["waypoints_left"] == 1
        assert "0.60 m from waypoint 1" in env.evaluate().detail
        env.step({"type": "walk_forward", "distance_m": 1.1})  # Over it, without stopping.
        with env.fork(1)[0] as fork:
            seen, _, done, _ = fork.step({"type": "walk_backward", "distance_m": 1.1})
            assert (seen["structured"]["goal"]["arrived"], done) == (True, False)
            assert fork.step([{"type": "sit"}, {"type": "done"}])[1] == 1
        assert env.reset()["structured"]["goal"]["waypoints_left"] == 1


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_change_behind_the_proofs_back_is_found(tmp_path, robot):
    ball = "scene.spheres = [{ position = [2.0, 2.0, 0.3], radius = 0.1, fixed = false }]"
    with from_config(manifest(tmp_path, robot, ball), record=False) as env:
        for seed, part in enumerate(["qpos", "qvel", "ctrl"]):
            env.reset()
            point, sim = env.checkpoint(), env.world.driver.simulation

            def load_wrongly(saved, load=sim.load, data=sim.data, part=part, seed=seed):
                load(saved)
                values = getattr(data, part)
                values[random.Random(seed).randrange(len(values))] += 1e-9

            sim.load = load_wrongly
            with pytest.raises(RestoreDiverged):
                env.restore(point)
