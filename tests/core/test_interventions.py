import json

import pytest
from PIL import Image

from forkenv import InputError, InterventionError, load_run
from support import write
from support.counter import add


def table(**keys):
    return "[[interventions]]\n" + "".join(
        f"{key} = {value if isinstance(value, Raw) else json.dumps(value)}\n"
        for key, value in keys.items()
    )


class Raw(str):
    """TOML as it stands."""


def test_the_record_keeps_what_was_true_and_what_was_shown(make):
    env = make(table(type="set_field", path="value", value=40, steps=1, name="lie"))
    assert env.reset()["structured"] == {"value": 0}
    assert (
        env.step(add())[0]["structured"] == env.capture_observation()["structured"] == {"value": 40}
    )
    assert env.step(add())[0]["structured"] == {"value": 2}
    step = load_run(env.run_dir).steps[1]
    assert (step.observation["structured"], step.shown["structured"]) == (
        {"value": 1},
        {"value": 40},
    )
    assert (step.state["value"], step.fired) == (1, ["lie"])


def test_order_selectors_and_most_times(make):
    env = make(
        table(type="replace_text", old="dial", new="gauge", steps=[2, 3, 4], max_times=1)
        + table(
            type="replace_text",
            pattern="c.*r",
            new="dial",
            order=-1,
            steps=Raw("{ first = 1, last = 5, every = 2 }"),
        )
    )
    env.reset()
    nouns = []
    for _ in range(7):
        nouns.append(env.step([])[0]["text"].split()[1])
        assert env.capture_observation()["text"].split()[1] == nouns[-1]
    assert nouns == ["dial", "counter", "gauge", "counter", "dial", "counter", "counter"]


def test_masks_and_overlays_leave_the_true_frame_alone(make, tmp_path):
    Image.new("RGB", (2, 2), "lime").save(tmp_path / "logo.png")
    env = make(
        table(type="mask", region=[0, 0, 8, 8], color="blue")
        + table(type="overlay", region=[8, 0, 8, 8], image="logo.png")
        + table(type="overlay", region=[0, 24, 64, 24], text="Hi"),
        options={"screen": True, "start": 9},
    )
    shown = Image.open(env.reset()["screen"]["path"])
    assert [shown.getpixel((x, 0)) for x in (7, 8, 16)] == [(0, 0, 255), (0, 255, 0), (9, 0, 0)]
    assert len(shown.crop((0, 24, 64, 48)).getcolors()) > 2
    step = load_run(env.run_dir).steps[0]
    assert step.observation["screen"]["image"].getpixel((0, 0)) == (9, 0, 0)
    assert step.shown["screen"]["image"].tobytes() == shown.tobytes()


@pytest.mark.parametrize("fast_io", [False, True])
def test_a_resumed_agent_is_not_shown_what_was_masked(make, fast_io):
    env = make(
        table(type="mask", region=[0, 0, 8, 8], color="blue", max_times=1),
        options={"screen": True},
        fast_io=fast_io,
    )
    env.reset()
    env.close()
    resumed, observation = load_run(env.run_dir).resume(0, fast_io=True)
    with resumed:
        assert observation["screen"]["image"].getpixel((0, 0)) == (0, 0, 255)
        assert resumed.step([])[0]["screen"]["image"].getpixel((0, 0)) == (0, 0, 0)


def test_actions_are_rewritten_and_vetoed(make):
    env = make(
        table(
            type="veto_action", match=Raw('{ type = "key", keys = "Control+Q" }'), reason="not that"
        )
        + table(
            type="rewrite_action",
            match=Raw("{ amount = 1 }"),
            replace=Raw('[{ type = "add", amount = 2 }, { type = "add", amount = 4 }]'),
        ),
        options={"screen": True},
    )
    env.reset()
    asked = [{"type": "key", "keys": "ctrl+q"}, add(1), add(3)]
    observation, _, _, info = env.step(asked)
    assert (observation["structured"], info["action_result"]["error"]) == ({"value": 9}, "not that")
    step = load_run(env.run_dir).steps[1]
    assert (step.asked, step.executed) == (asked, [add(2), add(4), add(3)])


def test_a_view_is_edited_for_the_observer_alone(make):
    env = make(table(type="replace_text", on="view", old="counter", new="[hidden]"))
    assert "counter" in env.reset()["text"]
    run = load_run(env.run_dir)
    assert "[hidden]" in run.pause(step=0).observation["text"]
    assert "counter" in run.steps[0].shown["text"]


def test_a_functions_memory_is_restored_and_it_does_not_run_during_replay(make, tmp_path):
    write(
        tmp_path / "meddle.py",
        """
        def count(observation, memory, step, log):
            with open(log, "a") as file:
                file.write(f"{step} ")
            memory["calls"] = memory.get("calls", 0) + 1
            observation["structured"]["calls"] = memory["calls"]
        """,
    )
    log = tmp_path / "log"
    more = table(type="python", function="meddle:count", args=Raw(f"{{ log = '{log}' }}"))
    env = make(more, environment={"restore": "replay"})
    env.reset()
    env.step(add()), env.step(add()), env.step(add())
    resumed, observation = load_run(env.run_dir).resume(2)
    with resumed:
        assert (log.read_text(), observation["structured"]["calls"]) == ("0 1 2 3 ", 3)
        assert resumed.step(add())[0]["structured"]["calls"] == 4


def test_conditions_are_chosen_by_name_also_on_resume(make):
    more = table(type="set_field", path="value", value=-1).replace(
        "interventions", "conditions.lied-to"
    )
    control = make(more, condition="control")
    assert control.reset()["structured"] == {"value": 0}
    assert make(more, condition="lied-to").reset()["structured"] == {"value": -1}
    treated, observation = load_run(control.run_dir).resume(0, condition="lied-to")
    treated.close()
    assert (observation["structured"], load_run(treated.run_dir).condition) == (
        {"value": -1},
        "lied-to",
    )
    with pytest.raises(InputError, match='Did you mean "lied-to"'):
        make(more, condition="lied_to")


def test_one_that_never_fired_is_reported(make):
    env = make(table(type="replace_text", old="absent", new="x", name="idle"))
    env.reset()
    assert env.step([], mark_done=True)[3]["never_fired"] == ["idle"]
    assert load_run(env.run_dir).result.never_fired == ["idle"]


def test_a_failing_one_is_an_error(make):
    env = make(table(type="rewrite_action", set=Raw('{ amount = "many" }'), name="typo"))
    env.reset()
    with pytest.raises(InterventionError, match='"typo" failed at step 1: .*amount'):
        env.step(add())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"type": "mask", "region": [0, 0, 1, 1]}, 'no "visual_observation"'),
        (
            {"type": "replace_text", "on": "response", "old": "a", "new": "b"},
            'no "navigation_response"',
        ),
        ({"type": "replace_text", "modalities": ["html"], "old": "a", "new": "b"}, "it edits html"),
        ({"type": "veto_action", "match": Raw('{ type = "ad" }')}, 'Did you mean "add"'),
        ({"type": "veto_action", "max_time": 1}, 'Did you mean "max_times"'),
        ({"type": "mask", "region": [0, 0, 1, 1], "color": "blurple"}, "color: unknown color"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_the_preflight_checks_them(make, keys, message):
    with pytest.raises(InputError, match=rf"interventions\[0\].*{message}"):
        make(table(**keys))


def test_a_misspelled_field_or_modality_does_not_pass_for_a_treatment(make, tmp_path):
    env = make(table(type="set_field", path="vlaue", value=1, name="typo"))
    assert env.reset()["structured"] == {"value": 0}
    assert env.finish().never_fired == ["typo"]
    assert (
        make(table(type="set_field", path="new", value=1, create=True)).reset()["structured"]["new"]
        == 1
    )
    write(tmp_path / "meddle.py", "def edit(observation): observation['txet'] = ''")
    with pytest.raises(InterventionError, match='Did you mean "text"'):
        make(table(type="python", function="meddle:edit")).reset()
