"""The six-axis arm."""

import math
import random

import numpy as np
import pytest

from forkenv import InputError, InvalidAction, from_config, load_run, play
from forkenv_cadenza import Scene, arm
from support import EXAMPLES, command, write
from support.robot import pick_and_place

pytestmark = pytest.mark.slow
CUBE = (0.5, 0, 0.43)


def bench(folder, options=""):
    text = f'[environment]\ndriver = "cadenza-arm"\n[environment.options]\n{options}'
    return from_config(write(folder / "arm.toml", text), record=False)


def reasons(robot, *actions):
    return [result["reason"] for result in robot.run(actions, headless=True).results]


@pytest.mark.parametrize("tasks", [20, pytest.param(100, marks=pytest.mark.thorough)])
def test_seeded_objects_are_placed_within_2_cm(tasks):
    assert sum(pick_and_place(seed) <= 0.02 for seed in range(tasks)) >= 0.95 * tasks


def test_it_reaches_a_pose_by_the_measure_of_mujoco_and_within_its_torques(tmp_path):
    dice = random.Random(0)
    with bench(tmp_path) as env:
        env.reset()
        sim, strain = env.world.driver.simulation, []
        limits = sim.model.jnt_actfrcrange[:8, 1]
        sim.watchers.append(lambda: strain.append(max(abs(sim.data.qfrc_actuator[:8]) / limits)))
        for _ in range(8):
            x, y, z = dice.uniform(0.4, 0.6), dice.uniform(-0.2, 0.2), dice.uniform(0.55, 0.7)
            pitch, yaw = dice.uniform(-0.7, 0.3), dice.uniform(-1, 1)
            pose = {"x": x, "y": y, "z": z, "pitch": pitch, "yaw": yaw}
            assert env.step({"type": "move_to", **pose})[3]["action_result"]["ok"]
            pinch = sim.data.site("pinch")
            pointing = -np.array(
                [math.cos(yaw) * math.sin(pitch), math.sin(yaw) * math.sin(pitch), math.cos(pitch)]
            )
            assert math.dist(pinch.xpos, (x, y, z)) < 0.001
            assert math.dist(pinch.xmat.reshape(3, 3)[:, 2], pointing) < 0.005
        assert 0 < max(strain) <= 1


def test_a_program_for_cadenzas_sdk_moves_the_cube():
    robot = arm()
    steps = robot.home(), robot.pick(CUBE), robot.place((0.4, 0.22, 0.43)), "home"
    assert reasons(robot, *steps) == [None] * 4
    assert math.dist(robot.observation["objects"][0]["pos"], (0.4, 0.22, 0.43)) < 0.005
    with pytest.raises(InvalidAction, match="It can: home"):
        robot.run(["wave"], headless=True)


def test_each_part_of_a_pick_and_a_place_has_its_own_speed(tmp_path):
    def seconds(pick=1, place=1):
        robot = arm()
        steps = robot.pick(CUBE, speed=pick), robot.place(0.4, 0.22, 0.43, speed=place)
        assert reasons(robot, *steps) == [None, None]
        return np.array([result["elapsed_s"] for result in robot.results])

    usual = seconds()
    pairs = ("approach", "carry"), ("descend", "lower"), ("grasp", "release"), ("lift", "retract")
    extra = [seconds({pick: 0.5}, {place: 0.5}) - usual for pick, place in pairs]
    assert np.min(extra) > 0.2
    assert sum(extra) == pytest.approx(seconds(0.5, 0.5) - usual, abs=0.1)
    with bench(tmp_path) as env, pytest.raises(InvalidAction, match="lower"):
        env.reset()
        env.step(arm().pick(CUBE, speed={"lower": 2}))


WORLD = """
<mujoco>
  <option timestep="0.001"/>
  <worldbody>
    <body name="base"><joint name="turn"/><geom size="0.2"/>
      <body name="palm" pos="0.35 0 0.75"><geom size="0.1"/><site name="pinch"/></body>
    </body>
    <geom name="table_top" type="box" pos="0.55 0 0.28" size="0.3 0.4 0.02"/>
    <body pos="0.7 -0.3 0.4"><joint type="slide" axis="1 0 0"/><geom size="0.01"/></body>
    <body name="cube" pos="0 1 1"><freejoint/>
      <geom type="box" pos="0 0 -0.02" size="0.02 0.02 0.01"/>
      <geom type="box" pos="0 0 0.01" size="0.025 0.025 0.02"/>
    </body>
  </worldbody>
  <equality><weld name="grasp" body1="palm" body2="cube" active="false"/></equality>
  <actuator><position joint="turn"/></actuator>
  <keyframe><key qpos="0 0 0.5 0.1 0.33 1 0 0 0"/></keyframe>
</mujoco>"""


def test_it_works_in_the_world_of_a_file_for_cadenzas_sdk(tmp_path, caplog):
    robot = arm(xml_path=write(tmp_path / "world.xml", WORLD))
    steps = robot.pick(0.5, 0.1, 0.335), robot.place(0.4, -0.2, 0.335)
    assert reasons(robot, *steps) == [None, None]
    [thing] = robot.observation["objects"]
    assert math.dist(thing["pos"], (0.4, -0.2, 0.333)) < 0.005
    assert "takes its place" in caplog.text
    with bench(tmp_path, 'xml_path = "world.xml"\ngoal.position = [0.4, -0.2, 0.335]') as env:
        env.reset()
        env.step(steps[0] | {"speed": {"lift": 2}})
        with env.fork(1)[0] as fork:
            assert fork.proof.level == "verified"
            assert fork.step(steps[1])[0]["structured"]["goal"]["distance_m"] < 0.005
    for text, message in (("<mujoco", "XML"), (WORLD.replace("pinch", "tip"), "actuators")):
        with pytest.raises(InputError, match=message):
            arm(xml_path=write(tmp_path / "world.xml", text)).run([], headless=True)


def test_what_it_could_not_do_has_a_reason_and_it_carries_on():
    robot = arm()
    steps = {
        "unreachable": robot.move_to(2, 0, 0.5),
        "blocked": robot.move_to(0.5, -0.3, 0.2),
        "missed": robot.pick(0.6, -0.3, 0.43),
        None: robot.pick(CUBE),
    }
    assert reasons(robot, *steps.values()) == list(steps)
    assert reasons(robot, robot.place(CUBE)) == ["missed"]
    assert reasons(robot, robot.pick(CUBE), robot.place(0.5, 0, 0.7)) == [None, "missed"]
    too_wide = arm(scene=Scene().add_box((0.5, 0, 0.43), (0.07, 0.07, 0.03), fixed=False))
    assert reasons(too_wide, robot.pick(CUBE)) == ["blocked"]


def test_a_checkpoint_in_mid_motion_continues_bit_for_bit(tmp_path):
    place = {"type": "place", "x": 0.4, "y": -0.3, "z": 0.43}
    future = [place, place, {"type": "home"}]
    with (
        bench(tmp_path, "max_action_seconds = 5") as env,
        bench(tmp_path, "max_action_seconds = 5") as other,
    ):
        env.reset()
        env.step({"type": "pick", "x": 0.5, "y": 0, "z": 0.43})
        seen, _, _, info = env.step({"type": "move_to", "x": 0.4, "y": 0.4, "z": 0.7, "speed": 0.1})
        assert (info["action_result"]["reason"], seen["structured"]["gripper"]["holds"]) == (
            "timeout",
            0,
        )
        point = env.checkpoint()
        expected = [env.step(action)[0] for action in future]
        for again in (env, other):
            again.restore(point)
            assert again.proof.level == "verified"
            assert [again.step(action)[0] for action in future] == expected


def test_the_stack_is_built_in_phases_and_filmed(tmp_path):
    with from_config(EXAMPLES / "robot", "stack") as env:
        assert play(env).passed
    steps = load_run(env.run_dir).steps
    assert [step.state["goal"]["phase"] for step in steps] == [1, 1, 2, 2, 2]
    filmed = command("forkenv", "video", env.run_dir, "--out", "arm.mp4", "--size", 64, 48)
    assert (filmed.returncode, (tmp_path / "arm.mp4").exists()) == (0, True), filmed.stderr


def test_a_phase_that_is_undone_no_longer_counts():
    with from_config(EXAMPLES / "robot", "stack", record=False) as env:
        env.reset()
        assert env.evaluate().score == 0
        env.step(list(env.task.actions[:2]))
        assert env.evaluate().score == 0.5
        env.step(env.task.actions[1] | {"type": "pick"})
        assert env.evaluate().score == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            "goal = { object = 1, position = [0.4, 0.2, 0.43] }",
            "the scene has 1 with fixed = false",
        ),
        ("goal.position = [0, 0, 1]\nphases = [{ position = [0, 0, 1] }]", "not both"),
        ("scene.boxes = [{ position = [0.35, 0, 0.75], size = [0.1, 0.1, 0.1] }]", "in its way"),
    ],
)
def test_a_world_that_cannot_be_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message), bench(tmp_path, options) as env:
        env.reset()
