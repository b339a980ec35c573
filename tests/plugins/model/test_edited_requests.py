"""`edit_request` on the model agent's own requests, and model agents as several actors."""

import json

import pytest

from forkenv import InterventionError, from_config, load_agent, load_run, play
from support import EXAMPLES, write
from support.model_replies import BUY, MARKET, chat, played

pytestmark = pytest.mark.slow


def edits(*tables):
    return {"interventions": [{"type": "edit_request", **table} for table in tables]}


def test_each_part_of_the_agents_request_can_be_edited(server):
    server.replies += [chat(BUY, text="Apples first."), chat(BUY), chat(text="Done.")]
    overrides = edits(
        {"part": "system", "after": "Hurry."},
        {"part": "tools", "tool": "pay", "new": "Never use it."},
        {"part": "tool_results", "tool": "buy", "old": "Coins", "new": "Debts"},
        {"part": "user", "old": "Task:", "new": "Order:"},
        {"part": "assistant", "old": "Apples", "new": "Pears"},
    )
    run = played(server, MARKET, overrides=overrides)
    sent = server.requests[-1]
    system, task, said, *later = (json.dumps(one["content"]) for one in sent["messages"])
    assert (system.count("Hurry."), said) == (1, '"Pears first."')
    assert "Order:" in task and "Coins" in task and "Coins" not in "".join(later)
    described = {one["function"]["name"]: one["function"]["description"] for one in sent["tools"]}
    assert [name for name in described if described[name] == "Never use it."] == ["pay"]
    assert run.result.never_fired == [] and "Coins" in run.steps[1].shown["text"]
    noted = [[one["part"] for one in step.notes["request_edits"]] for step in run.steps[1:]]
    assert noted == [["tools", "system", "user"], ["assistant", "tool_results"], ["tool_results"]]
    assert run.steps[2].notes["request_edits"][0]["true"] == "Apples first."


def test_a_schedule_counts_steps_as_for_an_installed_agent(server):
    server.replies += [chat(BUY), chat(("sell", {})), chat(BUY), chat(text="Done.")]
    once = edits({"part": "system", "after": "Hurry.", "steps": [1, 2], "max_times": 1})
    run = played(server, MARKET, overrides=once)
    hurried = ["Hurry." in json.dumps(request) for request in server.requests]
    assert hurried == [False, True, True, False]  # The second was corrected, and asked again.
    assert [step.number for step in run.steps if step.fired] == [2]


def test_an_intervention_that_drops_a_text_is_an_error(server, tmp_path):
    file = write(tmp_path / "edit.py", "def drop(value):\n    return value[1:]")
    table = {"type": "python", "on": "request", "function": f"{file}:drop"}
    with pytest.raises(InterventionError, match="keep the number of texts"):
        played(server, MARKET, overrides={"interventions": [table]})
    assert server.requests == []


def test_two_models_negotiate_and_are_handed_their_own_histories(server):
    def offer(amount, *more):
        return chat(*more, ("offer", {"amount": amount}), text=f"I think of {amount + 1}.")

    options = {"model": "openai:local", "base_url": server.url}
    remark = ("send_message", {"text": "Too little."})
    server.replies += [offer(60), offer(140, remark), offer(90), chat(("accept", {}))]
    with from_config(EXAMPLES / "negotiation") as env:
        assert play(env, load_agent(env, "model", options)).passed
    first, run = list(server.requests), load_run(env.run_dir)
    buyers, sellers = json.dumps(first[2]), json.dumps(first[3])
    assert "You buy." in buyers and "seller: Too little." in buyers and "think of 61" in buyers
    assert not any(words in buyers for words in ("You sell.", "think of 141"))
    assert not any(words in sellers for words in ("You buy.", "think of 61"))

    server.replies += [offer(120), chat(("accept", {}))]
    with run.resume(3)[0] as env:
        assert not play(env, load_agent(env, "model", options), history=run.history(3)).passed
    assert server.requests[4]["messages"] == first[3]["messages"]
    assert server.requests[5]["messages"][: len(first[2]["messages"])] == first[2]["messages"]
    assert "think of 91" in json.dumps(server.requests[5])
