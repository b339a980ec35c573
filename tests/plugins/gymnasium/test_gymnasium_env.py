import gymnasium
import pytest
from gymnasium.utils.env_checker import check_env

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
