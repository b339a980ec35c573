import copy
import math
import random

import gymnasium
import numpy
import pytest
from gymnasium import spaces

from forkenv import (
    InputError,
    InvalidAction,
    RestoreDiverged,
    from_config,
    load_agent,
    load_run,
    play,
)
from forkenv.testing import check
from support import ROOT, write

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


OWN = """
    import random

    import gymnasium
    import numpy
    from gymnasium.spaces import *

    class Own(gymnasium.Env):
        action_space = observation_space = {space}

        def reset(self, seed=None, options=None):
            super().reset(seed=seed)
            return {observation}, {{}}

        def step(self, action):
            assert action in self.action_space
            return {observation} if {draws} else action, 0, False, False, {{}}

    gymnasium.register("Own-v0", {entry_point}, disable_env_checker=True)
    """


def own(folder, space, observation=None, entry_point="Own"):
    """An environment in a module beside its manifest. Unless told otherwise it echoes actions."""
    draws, observation = bool(observation), observation or "self.observation_space.sample()"
    write(folder / "own.py", OWN.format(**locals()))
    text = 'environment = { driver = "gymnasium", options.env_id = "own:Own-v0" }'
    return from_config(write(folder / "task.toml", text))


def step(action):
    return {"type": "step", "action": action}


@pytest.mark.parametrize("bound", [0.7, 0.1, 1 / 0.7, math.pi])
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_box_takes_its_bounds_as_they_were_written(tmp_path, bound, dtype):
    space = f"Box(numpy.{dtype}({-bound}), numpy.{dtype}({bound}), (2,), numpy.{dtype})"
    with own(tmp_path, space) as env:
        env.reset()
        echoed = env.step(step([-bound, bound]))[0]["structured"]["observation"]
        assert numpy.array_equal(echoed, numpy.array([-bound, bound], dtype))
        with pytest.raises(InvalidAction, match="must be at most"):
            env.step(step([0, bound * 1.01]))


PART = "Box(-0.7, 0.7, (1,))"
GRAPH = {"nodes": [[0.7], [0]], "edges": [1], "edge_links": [[0, 1]]}


@pytest.mark.parametrize(
    ("space", "member", "stranger"),
    [
        (f"Sequence({PART})", [[0.7], [0]], [[0.8]]),
        (f"Sequence({PART}, stack=True)", [[0.7], [0]], [[0.8]]),
        (f"Sequence(Dict(a={PART}), stack=True)", [{"a": [0.7]}], [{"b": [0.7]}]),
        (f"OneOf([Discrete(2), {PART}])", [1, [0.7]], [0, [0.7]]),
        (f"Graph({PART}, Discrete(2))", GRAPH, GRAPH | {"edge_links": [[0, 2]]}),
        (f"Graph({PART}, None)", {"nodes": [[0.7]]}, {"nodes": [[0.8]]}),
        (f"Dict({{'left arm': {PART}}})", {"left arm": [0.7]}, {"left arm": ["0.7"]}),
        ("Dict({'from': Discrete(2)})", {"from": 1}, {"from": 0.5}),
        ("Dict({'_x': Discrete(2)})", {"_x": 1}, {"_x": 1, "y": 1}),
        ("Dict({0: MultiBinary(2)})", {"0": [0, 1]}, {"0": [0, 257]}),
        ("Box(0, 1, (2,), bool)", [True, 0], [2, 0]),
        ("Box(0, 255, (70,), numpy.uint8)", [255] * 70, [256] * 70),
        ("Text(3)", "ab", "a b"),
    ],
)
def test_members_of_every_kind_of_space_arrive_and_resume(tmp_path, space, member, stranger):
    with own(tmp_path, f"Tuple([{space}])") as env:
        env.reset()
        with pytest.raises(InvalidAction):
            env.step(step([stranger]))
        env.step(step([member]))
    with load_run(env.run_dir).resume()[0] as resumed:
        assert resumed.proof.level == "verified"


def test_each_manifest_has_its_own_module(tmp_path):
    small, large = (own(tmp_path / str(n), f"Discrete({n})", None, '"own:Own"') for n in (2, 9))
    with small, large:
        for env in (small, large, small):
            env.reset()
        large.step(step(8))
        assert small.world.driver._env.action_space.n == 2
    assert tmp_path / "2/own.py" in small.files


DRAWS = "numpy.array([numpy.random.rand(), random.random()], 'float32')"


def test_the_global_generators_are_seeded_and_each_fork_has_its_own(tmp_path):
    def drawn(env):
        return env.step(step([0, 0]))[0]["structured"]["observation"].tolist()

    with own(tmp_path, "Box(0, 1, (2,))", DRAWS) as env:
        env.reset(seed=2**40)
        before = random.getstate(), numpy.random.get_state()[1].tolist()
        first = drawn(env)
        assert (random.getstate(), numpy.random.get_state()[1].tolist()) == before
        forks = env.fork(2)
        (second,) = {tuple(drawn(one)) for one in (env, *forks)}
        assert not {*first} & {*second}
        for fork in forks:
            fork.close()


def draw_globally(driver, _):
    with driver._generators.installed():
        numpy.random.rand()


@pytest.mark.parametrize(
    ("name", "meddle"),
    [
        ("cartpole", lambda driver, _: driver._env.unwrapped.np_random.random()),
        ("cartpole", draw_globally),
        ("cartpole", lambda driver, i: numpy.put(driver._env.unwrapped.state, i % 4, 0.01)),
        ("frozenlake", lambda driver, i: setattr(driver._env.unwrapped, "s", 1 + i % 15)),
        ("ant", lambda driver, i: numpy.put(driver._env.unwrapped.data.qvel, i % 14, 1e-9)),
    ],
)
def test_a_change_behind_the_proofs_back_is_found(name, meddle):
    with from_config(EXAMPLES / f"{name}.toml") as env:
        for seed in range(3):
            env.reset(seed)
            meddle(env.world.driver, random.Random(seed).randrange(100))
            with pytest.raises(RestoreDiverged):
                env.fork(1)
