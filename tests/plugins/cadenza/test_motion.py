"""Each action does what its name says, by physics alone."""

import collections
import math

import numpy as np
import pytest

from forkenv_cadenza import ActionCall
from support.robot import ROBOTS, TOLERANCE, going, miss, upright

pytestmark = pytest.mark.slow

MOVES = [
    ("walk_forward", 1.0),
    ("turn_left", 0.8),
    ("walk_backward", 0.4),
    ("side_step_left", 0.3),
    ("turn_right", 4.0),
    ("side_step_right", 0.15),
    ("walk_forward", 0.1),
]


def watch(env, look):
    """A list that gets `look(simulation)` at every tick."""
    sim, seen = env._driver._sim, []
    sim.watchers.append(lambda: seen.append(look(sim)))
    return seen


def footfall(sim):
    return "".join("." if contact is None else "#" for contact in sim.footing())


def foot_heights(sim):
    return sim.data.geom_xpos[sim.feet, 2]


def do(env, name, **fields):
    observation, info = env.step(ActionCall(name, **fields))
    assert info["ok"] and info["reason"] is None, info
    return observation, info


@pytest.mark.parametrize("robot", ROBOTS)
def test_it_stops_where_it_was_sent(start, robot):
    env, before = start(robot)
    for name, amount in MOVES:
        call = going(name, amount)
        after, info = env.step(call)
        assert info["ok"] and upright(after), name
        assert max(miss(call, before, after)) <= TOLERANCE[robot], name
        assert info["moved_m"] == pytest.approx(math.dist(before.pos[:2], after.pos[:2]))
        assert np.abs(after.qvel[:3]).max() < 0.06
        before = after


@pytest.mark.parametrize("robot", ROBOTS)
def test_forward_is_minus_x_and_a_left_turn_raises_yaw(start, robot):
    env, first = start(robot)
    assert first.rpy == pytest.approx([0, 0, 0], abs=0.02)
    assert do(env, "walk_forward", distance_m=0.5)[0].pos[0] == pytest.approx(-0.5, abs=0.08)
    assert do(env, "turn_left", rotation_rad=0.5)[0].rpy[2] == pytest.approx(0.5, abs=0.08)
    assert do(env, "turn_left", rotation_rad=6.3)[1]["turned_rad"] == pytest.approx(6.3, abs=0.08)


@pytest.mark.parametrize("robot", ROBOTS)
def test_only_the_motors_move_it(start, robot, monkeypatch):
    import mujoco

    env, _ = start(robot)
    model, data = env._driver._sim.model, env._driver._sim.data
    assert model.neq == model.nmocap == 0
    assert list(model.opt.gravity) == [0, 0, -9.81] and not model.body_gravcomp.any()
    assert (model.jnt_type[model.actuator_trnid[:, 0]] == mujoco.mjtJoint.mjJNT_HINGE).all()
    left_by_physics, step = [np.r_[data.qpos, data.qvel]], mujoco.mj_step

    def audited(*arguments):
        assert np.array_equal(np.r_[data.qpos, data.qvel], left_by_physics[-1])
        assert not data.xfrc_applied.any() and not data.qfrc_applied.any()
        step(*arguments)
        assert np.abs(data.qfrc_actuator).max() <= (35.55 if robot == "go1" else 139)
        left_by_physics.append(np.r_[data.qpos, data.qvel])

    monkeypatch.setattr(mujoco, "mj_step", audited)
    for name in sorted(env._driver.actions().keys() - {"climb_step", "disturb"}):
        observation, _ = do(env, name)
        assert np.array_equal(np.r_[observation.qpos, observation.qvel], left_by_physics[-1])


@pytest.mark.parametrize(
    ("name", "swings"),
    [
        ("trot_forward", {"#..#", ".##."}),
        ("pace_forward", {"#.#.", ".#.#"}),
        ("bound_forward", {"##..", "..##"}),
        ("crawl_forward", {".###", "#.##", "##.#", "###."}),
    ],
)
def test_each_gait_has_its_own_footfall(start, name, swings):
    env, before = start()
    seen, call = watch(env, footfall), going(name, 1.0)
    after, info = env.step(call)
    assert info["ok"] and max(miss(call, before, after)) <= 0.05
    counts = collections.Counter(pattern for pattern in seen if pattern != "####")
    assert {pattern for pattern, _ in counts.most_common(len(swings))} == swings


def test_a_trot_is_quick_and_a_crawl_is_low(start):
    env, _ = start()
    walk = do(env, "walk_forward", distance_m=2)[1]
    assert do(env, "trot_forward", distance_m=2)[1]["elapsed_s"] < 0.7 * walk["elapsed_s"]
    heights = watch(env, lambda sim: sim.data.qpos[2])
    do(env, "crawl_forward")
    assert np.median(heights) < 0.22


@pytest.mark.parametrize(("name", "angle"), [("left", 0.03), ("right", 0.7)])
def test_a_precision_turn_is_exact(start, name, angle):
    env, before = start()
    call = going(f"precision_turn_{name}", angle)
    assert max(miss(call, before, env.step(call)[0])) < 0.01


@pytest.mark.parametrize(
    ("robot", "name", "height", "pitch"),
    [
        ("go1", "sit", 0.21, 0.58),
        ("go1", "lie_down", 0.06, 0),
        ("g1", "crouch", 0.61, -0.28),
        ("g1", "deep_crouch", 0.49, -0.52),
        ("g1", "sit", 0.42, -0.66),
    ],
)
def test_it_holds_a_posture_and_gets_up(start, robot, name, height, pitch):
    env, standing = start(robot)
    do(env, "turn_left", rotation_rad=0.4)
    do(env, name)
    held, _ = do(env, "wait", duration_s=2)
    assert (held.body_height, held.rpy[1]) == pytest.approx((height, pitch), abs=0.04)
    up, _ = do(env, "stand_up")
    assert upright(up) and up.body_height == pytest.approx(standing.body_height, abs=0.01)
    do(env, name)
    assert upright(do(env, "walk_forward")[0])


@pytest.mark.parametrize(("robot", "rise"), [("go1", 0.12), ("g1", 0.02)])
def test_a_jump_leaves_the_ground(start, robot, rise):
    env, standing = start(robot)
    seen = watch(env, lambda sim: (footfall(sim), sim.data.qpos[2]))
    assert upright(do(env, "jump")[0])
    flight = [z for feet, z in seen if "#" not in feet]
    assert len(flight) >= 6 and max(flight) > standing.body_height + rise


@pytest.mark.parametrize(("side", "other"), [("left", "right"), ("right", "left")])
def test_g1_lifts_one_hand_above_its_head(start, side, other):
    env, _ = start("g1")
    do(env, f"lift_{side}_hand")
    palm = env._driver._sim.data.site
    assert palm(f"{side}_palm").xpos[2] > 1.25 and palm(f"{other}_palm").xpos[2] < 0.9
    assert (palm(f"{side}_palm").xpos[1] < 0) == (side == "left")


@pytest.mark.parametrize(
    ("name", "lifted"), [("shake_hand", [1]), ("rear_kick", [3]), ("rear_up", [0, 1])]
)
def test_go1s_tricks_lift_the_right_feet(start, name, lifted):
    env, _ = start()
    heights = watch(env, foot_heights)
    assert upright(do(env, name)[0])
    assert list(np.flatnonzero(np.max(heights, axis=0) > 0.15)) == lifted


@pytest.mark.parametrize("robot", ROBOTS)
def test_the_fields_that_set_distance_and_time(start, robot):
    env, _ = start(robot)
    speeds = watch(env, lambda sim: -sim.data.qvel[0])

    def cruise(**fields):
        speeds.clear()
        info = do(env, "walk_forward", **fields)[1]
        return info["moved_m"], np.mean(speeds[75:141])

    near = {"abs": 0.08}
    assert cruise(distance_m=1.0, repeat=2) == pytest.approx((2.0, 0.5), **near)
    assert cruise(distance_m=2.4, speed=1.5) == pytest.approx((2.4, 0.75), **near)
    assert cruise(distance_m=1.2, speed_override=0.3) == pytest.approx((1.2, 0.3), **near)
    assert cruise(distance_m=1.4, duration_s=4) == pytest.approx((1.4, 0.35), **near)
    assert cruise(duration_s=4) == pytest.approx((2.0, 0.5), **near)


@pytest.mark.parametrize(("robot", "low"), [("go1", 0.22), ("g1", 0.69)])
def test_the_fields_that_shape_a_walk(start, robot, low):
    env, _ = start(robot)
    seen = watch(env, lambda sim: (sim.data.qpos[2], foot_heights(sim).max()))

    def body_and_feet(**fields):
        seen.clear()
        do(env, "walk_forward", distance_m=1.2, **fields)
        return np.median(seen[40:110], axis=0)

    usual = body_and_feet()
    assert body_and_feet(extension=1.8)[1] > usual[1] + 0.015
    assert body_and_feet(height_override=low)[0] == pytest.approx(low, abs=0.025)


def test_the_fields_of_a_posture(start):
    env, _ = start("g1")

    def crouch(**fields):
        env.reset()
        observation, info = do(env, "crouch", **fields)
        return observation.body_height, info["elapsed_s"]

    height, seconds = crouch()
    assert crouch(extension=0.5)[0] == pytest.approx(height + 0.07, abs=0.01)
    assert crouch(height_override=0.55)[0] == pytest.approx(0.55, abs=0.01)
    assert crouch(duration_s=2)[1] == pytest.approx(seconds + 2)
    assert crouch(speed=0.5)[1] > seconds + 1
    assert crouch(repeat=2)[1] > 2 * seconds


@pytest.mark.parametrize("robot", ROBOTS)
@pytest.mark.parametrize("name", ["walk_forward", "sit", "jump"])
def test_time_runs_out_exactly_and_the_robot_carries_on(start, robot, name):
    env, _ = start(robot, max_action_seconds=0.8)
    _, info = env.step(ActionCall(name, repeat=5))
    assert (info["ok"], info["reason"], info["elapsed_s"]) == (False, "timeout", 0.8)
    env._driver.max_action_seconds = 30
    assert upright(do(env, "stand")[0])


def test_headless_never_sleeps(start, monkeypatch):
    env, _ = start()
    monkeypatch.setattr("time.sleep", lambda _: pytest.fail("it slept"))
    assert do(env, "wait", duration_s=20)[1]["elapsed_s"] == 20
