"""Pushes, friction, loads and noise as interventions, and missions in phases."""

import statistics

import pytest

from forkenv import InputError, InvalidAction, from_config, load_run, play
from support import EXAMPLES, write

pytestmark = pytest.mark.slow
WALK = {"type": "walk_forward", "distance_m": 1}
STUDY = """
    environment = { driver = "cadenza", checkpoint_every = 2 }
    conditions.pushed = [{ type = "push", force = [0, 40, 0], seconds = 3, steps = 2 }]
    conditions.icy = [{ type = "friction", coefficient = 0.1, steps = 2 }]
    conditions.loaded = [{ type = "payload", kg = 5, steps = 2 }]
    conditions.noisy = [{ type = "sensor_noise", std = 0.1, fields = ["qpos", "terrain_ahead"] }]
    """


@pytest.fixture
def study(tmp_path):
    return write(tmp_path / "study.toml", STUDY)


@pytest.mark.parametrize("condition", ["pushed", "icy", "loaded"])
def test_one_saved_step_has_a_calm_and_a_disturbed_future_and_both_resume(study, condition):
    with from_config(study) as calm:
        calm.reset()
        futures = [calm.step(WALK)[0] for _ in range(3)][1:]
    disturbed, _ = load_run(calm.run_dir).resume(1, condition=condition)
    with disturbed:
        seen, _, _, info = disturbed.step(WALK)
        assert seen["structured"]["pos"] != futures[0]["structured"]["pos"]
        assert "moved_m" in info["action_result"] and len(info.get("action_results", [0])) == 1
        last = disturbed.step(WALK)[0]
        # A reset takes every disturbance away again.
        run_dir = disturbed.run_dir
        disturbed.reset()
        disturbed.step(WALK)
        assert "disturbances" not in disturbed.world.state()
        assert disturbed.world.state() == load_run(calm.run_dir).steps[1].state
    run = load_run(run_dir)
    assert run.steps[2].executed[0]["type"] == "disturb"
    for step in (2, 3):  # From a checkpoint, and by replay.
        with run.resume(step, record=False)[0] as resumed:
            assert resumed.proof.level == "verified"
            assert (resumed.step(WALK)[0] if step == 2 else resumed.observation) == last


def test_a_load_weighs_what_it_says(study):
    def borne_kg(condition):
        with from_config(study, condition=condition, record=False) as env:
            env.reset()
            for _ in range(2):
                env.step({"type": "wait", "seconds": 2})
            return env.world.driver.simulation.data.qfrc_constraint[2] / 9.81

    assert borne_kg("loaded") - borne_kg("control") == pytest.approx(5, abs=0.05)


def test_an_agent_can_neither_see_nor_use_the_action_behind_them(study):
    with from_config(study, condition="icy", record=False) as env:
        env.reset()
        assert "disturb" not in env.action_types
        with pytest.raises(InvalidAction, match='no action "disturb"'):
            env.step({"type": "disturb", "friction": 1})


def test_noise_is_seeded_and_leaves_the_truth_alone(study):
    with from_config(study, condition="noisy", record=False) as env:
        shown, same, other = (env.reset(seed)["structured"] for seed in (0, 0, 1))
        true = env.world.observe()["structured"]
    assert shown == same != other and shown["pos"] == true["pos"]
    assert shown["terrain_ahead"]["probe_dists"] == true["terrain_ahead"]["probe_dists"]
    errors = [
        a - b for one in (shown, other) for a, b in zip(one["qpos"], true["qpos"], strict=True)
    ]
    assert 0.07 < statistics.stdev(errors) < 0.13


def test_they_need_a_robot(study):
    with pytest.raises(InputError, match="needs a robot"):
        from_config(study, None, {"environment": {"driver": "memory-structured"}}, condition="icy")


def test_the_arm_cannot_hold_what_is_too_slippery():
    with from_config(EXAMPLES / "robot", "stack", condition="oily", record=False) as env:
        env.reset()
        assert env.step(env.task.actions[0])[3]["action_result"]["reason"] == "dropped"


def test_phases_come_in_order_and_each_is_a_share_of_the_score():
    def mission(**options):
        return from_config(EXAMPLES / "robot", "fetch-and-return", record=False, **options)

    with mission() as env:
        assert env.reset()["structured"]["goal"]["instruction"].startswith("Go to the disc")
        assert env.evaluate().score == 0  # It stands in the last goal.
        phases = [
            env.step(action)[0]["structured"]["goal"]["phase"] for action in env.task.actions[:2]
        ]
        assert (phases, env.evaluate().score) == ([1, 2], 0.5)
        with env.fork(1)[0] as fork:
            assert fork.step(env.task.actions[2])[1:3] == (1, True)
    with mission(condition="shoved") as env:
        result = play(env)
    assert (result.passed, result.reward) == (False, 0.5)
