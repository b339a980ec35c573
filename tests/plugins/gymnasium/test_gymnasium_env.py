import contextlib
import pickle

import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

from forkenv import InvalidAction
from forkenv_gymnasium import GymnasiumEnv
from support import EXAMPLES, ROOT, need

MARKET = EXAMPLES / "memory/market.toml"


@pytest.mark.parametrize(
    "manifest",
    [
        MARKET,
        EXAMPLES / "memory/notes.toml",
        EXAMPLES / "memory/signup.toml",
        ROOT / "contrib_drivers/gymnasium/examples/cartpole.toml",
        pytest.param(EXAMPLES / "desktop/tasks/rename.toml", marks=pytest.mark.slow),
    ],
    ids=lambda path: path.stem,
)
@pytest.mark.filterwarnings("error:.*WARN")
def test_gymnasiums_own_checker_passes(manifest):
    if "desktop" in manifest.parts:
        need("Xvfb", "xterm", "bwrap")
    with gymnasium.make("forkenv/Task-v0", manifest=manifest) as env:
        check_env(env.unwrapped)


def test_a_list_of_actions_is_a_discrete_space_and_limits_truncate():
    actions = [{"type": "buy", "item": "apple"}, {"type": "pay"}, {"type": "done"}]
    with GymnasiumEnv(MARKET, actions=actions, overrides={"task": {"max_steps": 5}}) as env:
        assert env.reset(seed=1)[1] == {"instruction": "Buy three of the cheapest fruit, and pay."}
        assert [env.step(n)[1:4] for n in (0, 0, 0, 1, 2)][-2:] == [
            (0, False, False),
            (1, True, False),
        ]
        env.reset()
        with pytest.raises(InvalidAction):
            env.step(-1)
        assert [env.step(1)[1:4] for _ in range(5)][-1] == (0, False, True)


def test_the_spaces_pickle_and_work_without_their_world():
    with GymnasiumEnv(MARKET) as env:
        actions, observations = pickle.loads(
            pickle.dumps((env.action_space, env.observation_space))
        )
        assert (actions, observations) == (env.action_space, env.observation_space)
        assert all(actions.sample() in env.action_space for _ in range(20))
    assert {"type": "buy", "item": "pear"} in actions
    for wrong in ({"type": "buy", "item": "plum"}, {"type": "sell"}, {"type": []}, 3):
        assert wrong not in actions


@pytest.mark.parametrize(
    ("manifest", "context", "shared_memory"),
    [
        (MARKET, "fork", True),
        (MARKET, "fork", False),
        (EXAMPLES / "memory/signup.toml", "spawn", True),
    ],
)
def test_the_async_vector_environment_gives_what_the_sync_one_does(
    manifest, context, shared_memory
):
    def vector(mode, **options):
        made = gymnasium.make_vec("forkenv/Task-v0", 2, mode, options, manifest=manifest)
        return contextlib.closing(made)

    with (
        vector("async", context=context, shared_memory=shared_memory) as parallel,
        vector("sync") as in_turn,
    ):
        assert data_equivalence(parallel.reset(seed=3), in_turn.reset(seed=3))
        parallel.action_space.seed(0)
        for _ in range(15):
            actions = parallel.action_space.sample()
            found = parallel.step(actions)
            assert data_equivalence(found[:4], in_turn.step(actions)[:4])
            assert found[0] in parallel.observation_space


def test_an_invalid_action_ends_the_episode_which_is_judged():
    with GymnasiumEnv(MARKET) as env:
        for solved in (False, True):
            env.reset()
            if solved:
                env.step([{"type": "buy", "item": "apple"}] * 3 + [{"type": "pay"}])
            observation, *ending, info = env.step({"type": "fly"})
            assert (ending, info["reason"]) == ([solved, True, False], "invalid_action")
            assert observation in env.observation_space
