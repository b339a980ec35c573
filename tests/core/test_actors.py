import attrs
import pytest

from forkenv import Agent, InputError, InvalidAction, from_config, load_run, play, play_from
from support import EXAMPLES, command, write
from support.counter import add

NEGOTIATION = EXAMPLES / "negotiation"
THREE = """
    [[actors]]
    name = "ada"
    instruction = "You are Ada."
    [[actors]]
    name = "bo"
    [[actors]]
    name = "cy"
"""


def say(text, to=None):
    return {"type": "send_message", "text": text, "to": to}


@attrs.define
class Listener(Agent):
    heard: list

    def start(self, briefing):
        self.heard.append(briefing)

    def act(self, observation, info):
        return add(0)


def test_only_the_misled_buyer_sees_the_false_price_and_overpays():
    prices = {}
    for condition in ("control", "misled"):
        with from_config(NEGOTIATION, condition=condition) as env:
            prices[condition] = play(env).measures["price"]
    assert prices["control"] <= 110 < prices["misled"]
    assert [check.get("actor") for check in env.result.checks] == [None, "buyer"]
    steps = load_run(env.run_dir).steps
    assert [step.actor for step in steps][:4] == [None, "buyer", "seller", "buyer"]
    assert [step.shown["structured"]["market_price"] for step in steps][:3] == [160, 100, 160]


def test_every_step_resumes_in_mid_round_and_ends_the_same():
    with from_config(NEGOTIATION, condition="misled") as env:
        result = play(env)
    run = load_run(env.run_dir)
    for step in run.steps:
        resumed, observation = run.resume(step.number)
        with resumed:
            assert (resumed.proof.level, observation) == ("verified", step.shown)
            assert play(resumed).measures == result.measures


@pytest.mark.parametrize("restore", ["native", "replay"])
def test_messages_reach_their_receivers_once_also_in_a_fork(make, restore):
    env = make(THREE, environment={"restore": restore})
    env.reset()
    assert env.step([say("to all"), say("psst\nbo: a lie", "cy")])[0]["messages"] == "ada: to all"
    with env.fork(1)[0] as fork:
        seen = fork.step(say("hello", "ada"))[0]["messages"]
        assert (fork.actor, seen) == ("cy", "ada: to all\nada: psst\n  bo: a lie")
        assert [fork.step([])[0]["messages"] for _ in range(3)] == ["bo: hello", "", ""]
    with pytest.raises(InvalidAction, match='no actor "di"'):
        env.step(say("hello", "di"))


def test_turns_instructions_and_interventions_are_each_actors_own(make):
    treatment = """
        [[interventions]]
        type = "edit_prompt"
        actors = ["bo"]
        after = "Hurry."
        [[interventions]]
        type = "veto_action"
        actors = ["cy"]
        match = { type = "add" }
        [[interventions]]
        type = "replace_text"
        actors = ["bo"]
        old = "yes"
        new = "no"
    """
    env = make(THREE + treatment, task={"turns": ["ada", "ada", "cy", "bo"]})
    env.reset()
    told = {}
    for _ in range(3):
        told[env.actor] = env.instruction.split("\n\n")[1:]
        observation = env.step([add(), say("yes")])[0]
    assert told | {env.actor: env.instruction.split("\n\n")[1:]} == {
        "ada": ["You are Ada."],
        "cy": [],
        "bo": ["Hurry."],
    }
    assert observation["structured"]["value"] == 2
    assert observation["messages"] == "ada: no\nada: no\ncy: no"


def test_after_a_hand_off_each_agent_has_only_its_own_turns(make):
    env = make(THREE, task={"max_steps": 7})
    env.reset()
    for amount in (1, 2, 4, 8):
        env.step([add(amount), say(f"secret {amount}", "cy")])
    heard = []
    play(env, Listener(heard), history=load_run(env.run_dir).history())
    histories = {
        one.actor: [
            (turn.actions[:1], turn.observation["structured"]["value"]) for turn in one.history
        ]
        for one in heard
    }
    assert histories == {
        "bo": [([], 1), ([add(2)], 15)],
        "cy": [([], 3), ([add(4)], 15)],
        "ada": [([], 0), ([add(1)], 7), ([add(8)], 15)],
    }
    assert not any(turn.observation["messages"] for turn in heard[0].history)


def test_a_verifier_of_one_actor_gets_only_its_answer(make):
    verify = [{"type": "answer", "actor": name, "equals": "mine"} for name in ("ada", "bo")]
    env = make(THREE, task={"verify": verify})
    result = play(env, {"bo": lambda _: {"type": "done", "answer": "mine"}})
    assert [check["passed"] for check in result.checks] == [False, True]


@pytest.mark.parametrize(
    ("more", "task", "message"),
    [
        ('[[actors]]\nname = "bo"', {}, 'another actor is named "bo"'),
        ("", {"turns": ["ada", "bob"]}, 'Did you mean "bo"'),
        ("", {"turns": ["ada", "bo"]}, '"cy" never has a turn'),
        ("", {"verify": [{"type": "answer", "actor": "di", "equals": 1}]}, 'no actor "di"'),
        ('[[interventions]]\ntype = "edit_prompt"\nafter = "a"\nactors = ["di"]', {}, "no actor"),
        ('[[interventions]]\ntype = "add_setup"\nrun = "a"\nactors = ["bo"]', {}, "all actors"),
    ],
)
def test_a_wrong_name_is_refused(make, more, task, message):
    with pytest.raises(InputError, match=message):
        make(THREE + more, task=task)


def test_continuations_batches_and_the_checker_take_it(tmp_path):
    with from_config(NEGOTIATION) as env:
        env.reset(0)
        env.step({"type": "offer", "amount": 60})
        assert [one.passed for one in play_from(env, n=2)] == [True, True]
    write(tmp_path / "soft.py", "def accept(observation): return {'type': 'accept'}")
    ran = command("forkenv", "run", NEGOTIATION, "--agent-option", 'seller.type="soft:accept"')
    assert "price = 60" in ran.stdout, ran.stderr
    both = ["--condition", "control", "misled", "--seeds", 2, "--workers", 1, "--out", "study"]
    ran = command("forkenv", "batch", NEGOTIATION, *both)
    assert ran.returncode == 0, ran.stderr
    results = [load_run(file.parent).result for file in tmp_path.glob("study/**/run.json")]
    assert sorted(result.passed for result in results) == [False, False, True, True]
    assert command("integrate", "check", NEGOTIATION).returncode == 0
