"""What the robots sense, what they get over, and what stops them."""

import numpy as np
import pytest

from forkenv import InputError
from forkenv.kit import cache_dir
from forkenv_cadenza import ActionCall, Scene
from support import write
from support.robot import ROBOTS, STEP_HEIGHT, going, platform, ramp, upright

pytestmark = pytest.mark.slow

FRONT = {"go1": 0.3, "g1": 0.2}
OBSTACLES = {
    "wall": Scene().add_box((-1.3, 0, 1), (0.1, 2, 1)),
    "low box": Scene().add_box((-1.35, 0, 0.08), (0.15, 0.15, 0.08)),
    "pole": Scene().add_box((-1.23, 0.1, 1), (0.03, 0.03, 1)),
    "ball": Scene().add_sphere((-1.45, 0, 0.25), 0.25),
    "beam": Scene().add_box((-1.3, 0, 0.4), (0.1, 2, 0.1)),
    "steep slope": ramp(1.2, degrees=30)[0],
    "cliff": Scene(slopes=ramp(0.4, length=1.3)[0].slopes),
}


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_it_stops_upright_where_it_cannot_pass(start, robot, obstacle):
    env, _ = start(robot, scene=OBSTACLES[obstacle])
    stopped, info = env.step(going("walk_forward", 3))
    assert (info["ok"], info["reason"]) == (False, "blocked")
    assert upright(stopped) and 0.6 < info["moved_m"] < 1.55
    assert env.step(going("walk_backward", 0.3))[1]["ok"]


@pytest.mark.parametrize("robot", ROBOTS)
def test_backward_and_sideways_are_guarded_too(start, robot):
    scene = Scene().add_box((0.9, 0, 0.5), (0.1, 2, 0.5)).add_box((0, -0.9, 0.5), (2, 0.1, 0.5))
    env, _ = start(robot, scene=scene)
    for name in ("walk_backward", "side_step_left"):
        stopped, info = env.step(going(name, 2))
        assert info["reason"] == "blocked" and upright(stopped)


@pytest.mark.parametrize("robot", ROBOTS)
def test_it_walks_up_and_down_a_ramp_and_a_step(start, robot):
    height = STEP_HEIGHT[robot]
    for scene, distance, rise in (ramp(0.7), (platform(0.8, height), 0.8, height)):
        env, bottom = start(robot, scene=scene)
        top, info = env.step(going("walk_forward", distance + 0.6))
        assert info["ok"] and top.pos[2] - bottom.pos[2] == pytest.approx(rise, abs=0.02)
        assert top.terrain_ahead["ground_z_here"] == pytest.approx(rise)
        assert env.step(going("turn_left", 3.14))[1]["ok"]
        assert env.step(going("walk_forward", distance + 0.6))[1]["ok"]


def test_climb_step_takes_what_walking_cannot(start):
    env, bottom = start(scene=platform(0.8, 0.12))
    assert env.step(going("walk_forward", 1.5))[1]["reason"] == "blocked"
    top, info = env.step(ActionCall("climb_step"))
    assert info["ok"] and upright(top)
    assert top.pos[2] - bottom.pos[2] == pytest.approx(0.12, abs=0.01)
    assert env.step(ActionCall("climb_step"))[1]["reason"] == "blocked"


def test_the_body_collides(start):
    env, _ = start(scene=Scene().add_box((0, 0, 0.42), (0.6, 0.6, 0.05)))
    observation, info = env.step(ActionCall("jump"))
    assert info["reason"] == "blocked" and upright(observation)
    env, _ = start(scene=Scene().add_box((0, 0, 0.08), (0.05, 0.05, 0.08)))
    observation, info = env.step(ActionCall("lie_down"))
    assert info["reason"] == "blocked" and observation.body_height > 0.2


def test_a_loose_ball_is_pushed(start):
    env, first = start(scene=Scene().add_sphere((-0.7, 0, 0.15), 0.15, fixed=False))
    assert first.qpos[19:22] == pytest.approx([-0.7, 0, 0.15])
    last, _ = env.step(going("walk_forward", 0.7))
    assert last.qpos[19] < -0.85


def test_a_fall_is_reported_until_the_next_reset(start):
    env, _ = start("g1", scene=Scene().add_sphere((0.15, 0.1, 4), 0.7, fixed=False))
    assert env.step(ActionCall("stand", duration_s=5))[1]["reason"] == "fell"
    _, info = env.step(ActionCall("stand_up"))
    assert (info["ok"], info["reason"]) == (False, "fell")
    assert upright(env.reset())


@pytest.mark.parametrize("robot", ROBOTS)
def test_rays_measure_from_the_robots_front(start, robot):
    _, empty = start(robot)
    assert empty.obstacles_ahead["min_m"] is None and empty.obstacles_ahead["max_range_m"] == 1.5
    scene = Scene().add_box((-1.2, 0, 0.08), (0.15, 0.1, 0.08))
    _, seen = start(robot, scene=scene.add_box((-0.9, -0.2, 0.1), (0.1, 0.1, 0.1)))
    ahead = seen.obstacles_ahead
    assert ahead["center_m"] == pytest.approx(1.05 - FRONT[robot], abs=0.02)
    assert ahead["left_m"] == ahead["min_m"] == pytest.approx(0.8 - FRONT[robot], abs=0.02)
    assert (ahead["side"], ahead["right_m"]) == ("left", None)


@pytest.mark.parametrize("height", [0.06, 2.0])
def test_probes_find_the_ground_ahead(start, height):
    terrain = start(scene=platform(0.42, height))[1].terrain_ahead
    assert terrain["probe_dists"] == [0.15, 0.25, 0.35, 0.5]
    assert terrain["ground_z_ahead"] == pytest.approx([0, 0, 0, height], abs=1e-6)
    assert terrain["max_step_up"] == pytest.approx(height)


def test_a_lifted_foot_has_no_contact(start):
    env, standing = start(max_action_seconds=2)
    assert standing.foot_contacts == (True,) * 4
    assert env.step(ActionCall("shake_hand"))[0].foot_contacts == (True, False, True, True)


def test_the_start_must_be_free(start):
    with pytest.raises(InputError, match="free room"):
        start(scene=Scene().add_box((0.2, 0, 0.5), (0.1, 0.5, 0.5)))
    _, raised = start(scene=platform(-1, 0.1))
    assert raised.body_height == pytest.approx(0.385, abs=0.01)


def test_xml_path_may_hold_a_world(start, tmp_path):
    world = """
        <mujoco><worldbody>
          <body pos="3 3 1"><freejoint/><geom size="0.1"/></body>
          <geom type="cylinder" pos="-1.2 0 0.5" size="0.2 0.5" group="3"/>
        </worldbody></mujoco>"""
    env, first = start(xml_path=write(tmp_path / "world.xml", world))
    assert np.array_equal(first.qpos[:3], first.pos) and len(first.qpos) == 19 + 7
    assert first.obstacles_ahead["center_m"] == pytest.approx(0.7, abs=0.02)
    assert env.step(going("walk_forward", 2))[1]["reason"] == "blocked"


def test_xml_path_may_hold_the_robot_too(start, tmp_path):
    start()
    stock = next(cache_dir("playground-0.0.4").rglob("go1_*.xml")).read_text()
    loaded = write(tmp_path / "loaded.xml", stock.replace('mass="5.204"', 'mass="7"'))
    env, _ = start(xml_path=loaded)
    assert env._driver._sim.model.body("trunk").mass == 7
    assert env.step(going("walk_forward", 1))[1]["ok"]


@pytest.mark.parametrize("text", ["not xml", "<mujoco><wrong/></mujoco>", None])
def test_a_bad_xml_path_is_named(start, tmp_path, text):
    if text:
        write(tmp_path / "bad.xml", text)
    with pytest.raises(InputError, match=r"bad\.xml"):
        start(xml_path=tmp_path / "bad.xml")


@pytest.mark.parametrize(
    "scene",
    [
        Scene(slopes=ramp(0.5, length=2)[0].slopes),
        Scene().add_slope((-1.5, 0, 0), (1.5, 1, 0.05), 12),
    ],
)
def test_g1_stops_well_short_of_a_ramp_that_ends_in_the_air(start, scene):
    stopped, info = start("g1", scene=scene)[0].step(going("walk_forward", 3))
    assert info["reason"] == "blocked" and upright(stopped)


@pytest.mark.parametrize("robot", ROBOTS)
def test_neither_robot_starts_on_top_of_a_box(start, robot):
    with pytest.raises(InputError, match="free room"):
        start(robot, scene=Scene().add_box((0, 0, 0.25), (0.5, 0.5, 0.25)))
