import copy
import random

import pytest

from forkenv import ManifestError, RestoreDiverged, from_config, hookimpl
from forkenv_memory.base import InMemory
from support import EXAMPLES, write


def started(name, **overrides):
    env = from_config(EXAMPLES / f"memory/{name}.toml", overrides=overrides, record=False)
    env.reset(0)
    return env


def click(x, y, **more):
    return {"type": "click", "x": x, "y": y, **more}


def keys(chord):
    return {"type": "key", "keys": chord}


def typed(text):
    return {"type": "type", "text": text}


def test_a_refused_action_changes_nothing():
    env = started("market")
    before = env.world.state()
    assert env.step({"type": "put_back", "item": "pear"})[3]["action_result"]["ok"] is False
    assert env.world.state() == before
    *_, info = env.step([{"type": "buy", "item": "apple"}] * 6)
    assert info["action_result"]["error"] == "too few coins for one apple"
    assert env.world.state()["coins"] == 0


def test_the_start_depends_on_the_seed():
    env = started("market")
    assert {env.reset(seed)["structured"]["prices"]["pear"] for seed in range(20)} == {3, 4}


def test_hidden_state_stays_hidden_and_an_agents_text_is_no_template(tmp_path):
    manifest = """
        [environment]
        driver = "memory-structured"
        observe = ["structured", "text"]
        [environment.options]
        state = { secret = "swordfish", said = "" }
        hidden = ["secret"]
        [environment.options.actions.say]
        parameters.words = {}
        effects = [{ set = "said", value = "I say {words}" }]
        reward = 2
        terminates = true
    """
    env = from_config(write(tmp_path / "task.toml", manifest), record=False)
    env.reset()
    observation, reward, done, _ = env.step({"type": "say", "words": "{secret}"})
    assert observation == {"structured": {"said": "I say {secret}"}, "text": "said: I say {secret}"}
    assert (reward, done) == (2, True)


def test_the_keyboard_edits_moves_the_focus_and_presses_buttons():
    env = started("notes")
    blank = env.observation["screen"]["image"]
    env.step(
        [
            keys("tab"),
            typed("old"),
            keys("ctrl+a"),
            typed("né!x"),
            keys("backspace"),
            keys("shift+b"),
        ]
    )
    assert env.world.state()["draft"] == "né!B"
    assert env.observation["screen"]["image"] != blank
    env.step([typed("\t"), keys("space"), keys("tab"), keys("down"), keys("tab"), keys("enter")])
    state = env.world.state()
    assert (state["pinned"], state["chosen"], state["notes"][-1]) == (
        True,
        "Water the plants",
        "né!B",
    )
    env.step([click(200, 96), typed("gone"), keys("Ctrl+N")])
    assert env.world.state()["draft"] == ""


def test_a_list_scrolls_and_a_press_that_slides_off_is_no_click():
    env = started(
        "notes", environment={"options": {"state": {"notes": list("abcdefghij"), "draft": "x"}}}
    )
    env.step([{"type": "scroll", "x": 200, "y": 176, "dy": 99}, click(200, 176)])
    env.step({"type": "drag", "path": [[510, 96], [510, 200]]})
    assert (env.world.state()["chosen"], len(env.world.state()["notes"])) == ("e", 10)


def test_the_browser_navigates_by_id_by_pointer_and_back():
    env = started("signup")
    assert (
        "[join] link 'Create an account' box=[24, 132, 592, 32]" in env.observation["accessibility"]
    )
    assert env.step(click(30, 140))[0]["structured"] == {"url": "/join", "title": "Join Lantern"}
    observation, *_, info = env.step(
        [
            {"type": "fill", "id": "email", "text": '"><b>@'},
            {"type": "click_element", "id": "submit"},
        ]
    )
    assert 'value="&quot;&gt;&lt;b&gt;@"' in observation["html"]
    assert (info["action_result"]["error"], observation["structured"]["url"]) == (
        "accept the terms first",
        "/join",
    )
    assert env.step({"type": "back"})[0]["structured"]["url"] == "/"
    refused = [
        {"type": "back"},
        {"type": "goto", "url": "/nope"},
        {"type": "fill", "id": "join", "text": "x"},
    ]
    assert [result["ok"] for result in env.step(refused)[3]["action_results"]] == [False] * 3


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("signup", {"url": "/joint"}, 'Did you mean "/join"'),
        ("notes", {"state": {"draft": None}}, 'widget "draft": there is no "draft"'),
        ("notes", {"state": {"ui": 1}}, "the driver uses it"),
        (
            "market",
            {"actions": {"pay": {"effects": [{"set": "paid"}]}}},
            r"effects\[0\]: give either value",
        ),
    ],
)
def test_a_faulty_world_is_refused(name, options, message):
    with pytest.raises(ManifestError, match=message):
        started(name, environment={"options": options})


def leaves(value):
    """Each place in nested dicts and lists that holds a plain value or an empty list."""
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(item, dict) or (isinstance(item, list) and item):
            yield from leaves(item)
        else:
            yield value, key


def changed(value):
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case list():
            return ["x"]
    return f"{value}x"


@pytest.mark.parametrize("name", ["market", "notes", "signup"])
def test_one_change_behind_the_proofs_back_is_found(name, monkeypatch):
    dice, honest = random.Random(name), InMemory.restore

    @hookimpl
    def restore(self, checkpoint):
        checkpoint = copy.deepcopy(checkpoint)
        places = leaves([checkpoint["store"]["values"], checkpoint["ui"].get("ui", {})])
        holder, key = dice.choice(list(places))
        holder[key] = changed(holder[key])
        honest(self, checkpoint)

    monkeypatch.setattr(InMemory, "restore", restore)
    quick = {"environment": {"settle_timeout_s": 0.01}}
    for steps in range(4):
        for seed in range(2):
            with from_config(EXAMPLES / f"memory/{name}.toml", None, quick, record=False) as env:
                env.reset(seed)
                env.step(list(env.task.actions[:steps]))
                with pytest.raises(RestoreDiverged, match=r"state\."):
                    env.restore(env.checkpoint())


def test_a_proof_names_the_random_choices_that_it_cannot_see():
    roll = {"effects": [{"set": "coins", "choice": [1, 2]}]}
    env = started("market", environment={"options": {"actions": {"roll": roll}}})
    env.restore(env.checkpoint())
    assert env.proof.not_covered == ("which random choices will come next",)
