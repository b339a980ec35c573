import copy

import gymnasium
import numpy
import pytest
from gymnasium import spaces

from forkenv import InputError, InvalidAction, from_config, load_agent, load_run, play
from forkenv.testing import check
from support import ROOT

EXAMPLES = ROOT / "contrib_drivers/gymnasium/examples"
NAMES = ["cartpole", "frozenlake", "ant"]


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_examples_pass_the_check(name):
    assert [f for f in check(EXAMPLES / f"{name}.toml").checks if f.status != "pass"] == []


@pytest.mark.parametrize("name", NAMES)
def test_a_resumed_run_follows_gymnasiums_own_trajectory(name):
    with from_config(EXAMPLES / f"{name}.toml") as env:
        env.reset(3)
        play(env, load_agent(env, "random", {"steps": 40}))
    run = load_run(env.run_dir)
    middle, options = len(run.steps) // 2, run.manifest["environment"]["options"]
    resumed, _ = run.resume(middle)
    with resumed, gymnasium.make(options["env_id"], **options.get("kwargs", {})) as peer:
        peer.reset(seed=3)
        for step in run.steps[1:]:
            action = numpy.asarray(step.asked[0]["action"], peer.action_space.dtype)[()]
            expected, reward, *_ = peer.step(action)
            if step.number > middle:
                observation, ours, *_ = resumed.step(step.asked)
                assert numpy.array_equal(observation["structured"]["observation"], expected)
                assert ours == reward
        assert (resumed.proof.level, resumed.step_count) == ("verified", len(run.steps) - 1)


def test_a_deep_copy_would_have_lost_the_episode():
    with gymnasium.make("Ant-v5") as ant:
        ant.reset(seed=0)
        ant.step(numpy.ones(8, "float32"))
        assert not numpy.array_equal(
            copy.deepcopy(ant).unwrapped.data.qpos, ant.unwrapped.data.qpos
        )


class Echo(gymnasium.Env):
    action_space = observation_space = spaces.Dict(
        move=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0, 1, (2, 2))]),
        flags=spaces.MultiBinary(2),
        dials=spaces.MultiDiscrete([2, 5]),
    )

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), super().reset(seed=seed) or {}

    def step(self, action):
        return action, 0, False, True, {"object": object()}


def test_nested_spaces_are_checked_and_converted():
    gymnasium.register("Echo-v0", Echo, disable_env_checker=True)
    overrides = {"environment": {"options": {"env_id": "Echo-v0"}}, "task": {"actions": []}}
    action = {"move": [-1, [[0, 1], [0.5, 0]]], "flags": [0, 1], "dials": [1, 4]}
    with from_config(EXAMPLES / "cartpole.toml", overrides=overrides) as env:
        env.reset()
        with pytest.raises(InvalidAction, match=r"action.dials\[1\]: must be at most 4"):
            env.step({"type": "step", "action": action | {"dials": [1, 5]}})
        observation, _, done, info = env.step({"type": "step", "action": action})
    assert observation["structured"]["observation"] in Echo.action_space
    assert (done, info["action_result"]["truncated"]) == (True, True)


def test_an_unknown_id_is_refused_before_anything_starts():
    with pytest.raises(InputError, match="Did you mean: `CartPole`"):
        from_config(
            EXAMPLES / "cartpole.toml",
            overrides={"environment": {"options": {"env_id": "CartPol-v1"}}},
        )
