import pytest

from forkenv import InputError, from_config
from support import EXAMPLES

FACTORIAL = EXAMPLES / "memory/factorial.toml"


def test_each_combination_of_levels_is_a_condition_with_those_levels_interventions():
    shown = {}
    for name, levels in from_config(FACTORIAL).conditions.items():
        with from_config(FACTORIAL, condition=name) as env:
            shown[name] = list(levels.values()), list(env.reset()["structured"]["prices"].values())
    assert shown == {
        "control": ([], [2, 3]),
        "pears=true,apples=true": (["true", "true"], [2, 3]),
        "pears=true,apples=free": (["true", "free"], [0, 3]),
        "pears=cheap,apples=true": (["cheap", "true"], [2, 1]),
        "pears=cheap,apples=free": (["cheap", "free"], [0, 1]),
    }


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"factors": {"tone": {"kind": []}}}, "factors.tone: a factor needs two levels"),
        ({"factors": {"tone": {"a,b": [], "c": []}}}, "cannot hold"),
        ({"factors": {"tone": {"a": [], "b": [{"type": "mas"}]}}}, 'factors.tone.b.*"mask"'),
        ({"factors": {f"f{n}": {"a": [], "b": []} for n in range(30)}}, "more than the 1024"),
        ({"conditions": {"pears=true,apples=true": []}}, "has this name"),
    ],
)
def test_a_wrong_factor_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        from_config(FACTORIAL, overrides=overrides)
