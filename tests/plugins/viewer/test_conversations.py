"""Installed agents, shells and several actors, on the page and in the export."""

import json
import sys
from pathlib import Path

import pytest

from forkenv import from_config, load_run, play
from forkenv_viewer import write_page
from forkenv_viewer.atif import write_atif
from support import EXAMPLES, write
from support.three_apis import reply_to

pytestmark = pytest.mark.slow
APIS = ("chat/completions", "responses", "messages")
PROGRAM = """
    import json, os, subprocess, sys, urllib.request
    api, turns = sys.argv[1], [{"role": "user", "content": "Test <b>it</b>."}]
    tool = {"name": "Bash", "description": "Runs a command."}
    body = {
        "chat/completions": {"messages": turns, "tools": [{"type": "function", "function": tool}]},
        "responses": {"instructions": "Be brief.", "input": turns, "tools": [tool]},
        "messages": {"system": "Be brief.", "messages": turns, "tools": [tool]},
    }[api] | {"model": "small"}
    if api == "chat/completions":
        turns.insert(0, {"role": "system", "content": "Be brief."})
    while True:
        url = f"{os.environ['OPENAI_BASE_URL']}/{api}"
        reply = json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
        if api == "responses":
            turns += reply["output"]
            calls = [(c["call_id"], json.loads(c["arguments"])) for c in reply["output"][1:]]
        elif api == "messages":
            turns.append({"role": "assistant", "content": reply["content"]})
            calls = [(c["id"], c["input"]) for c in reply["content"][1:]]
        else:
            turns.append(reply["choices"][0]["message"])
            made = turns[-1]["tool_calls"] or []
            calls = [(c["id"], json.loads(c["function"]["arguments"])) for c in made]
        for call, given in calls or exit(print("finished")):
            said = subprocess.getoutput(given["command"])
            block = {"type": "tool_result", "tool_use_id": call, "content": said}
            turns.append({
                "chat/completions": {"role": "tool", "tool_call_id": call, "content": said},
                "responses": {"type": "function_call_output", "call_id": call, "output": said},
                "messages": {"role": "user", "content": [block]},
            }[api])
"""
COMMANDS = ["echo 3 passed | tee log", "mv log kept", None]


def installed_agent(api, condition=None):
    program = write(Path("program.py").absolute(), PROGRAM)
    manifest = f"""
        environment.driver = "harness"
        environment.options.command = "{sys.executable} {program} {api}"
        conditions.doubt = [
            {{ type = "edit_request", part = "tool_results", old = "passed", new = "failed" }},
            {{ type = "edit_request", part = "system", after = "Trust nothing." }},
        ]
    """

    def model(observation):
        request = observation["structured"]["request"]
        body = reply_to(request["path"], request["body"], lambda done: COMMANDS[len(done)])
        return {"type": "reply", "body": body}

    out = f"runs/{condition or 'control'}"
    with from_config(write(Path("task.toml"), manifest), condition=condition, out=out) as env:
        play(env, model)
    return env.run_dir


def exported(run):
    write_atif(load_run(run), Path("atif.json"))
    return json.loads(Path("atif.json").read_text())


@pytest.mark.parametrize("api", APIS)
def test_an_installed_agent_reads_as_a_conversation(tab, api):
    installed_agent(api), installed_agent(api, "doubt")
    page = write_page("runs")
    tab.open(page, "#run=control&step=1")
    tab.shows("User Test <b>it</b>. Model Step 1. Calls Bash echo 3 passed | tee log Result Bash 3")
    tab.shows("Changed files added log", "Changed files added kept")
    assert "{" not in tab.text(".columns") + tab.text("#steps")
    tab.press("End")
    tab.shows("Result Bash (empty) Model Done.", "finished", "exit status 0")
    tab.open(page, "#run=doubt&step=1")
    tab.shows("True 3 passed ◆ Sent to the model 3 failed", "model Be brief. Trust nothing.")
    tab.open(page, "#run=doubt&with=control")
    tab.shows("They first part at step 0, in what the agent saw.")


@pytest.mark.parametrize("api", APIS)
def test_an_installed_agent_is_exported_as_a_conversation(api):
    trajectory = exported(installed_agent(api, "doubt"))
    steps = trajectory["steps"]
    assert [(step["source"], step["message"]) for step in steps] == [
        ("system", "Be brief.\n\nTrust nothing."),
        ("user", "Test <b>it</b>."),
        *[("agent", said) for said in ("Step 1.", "Step 2.", "Done.")],
    ]
    assert steps[2]["tool_calls"] == [
        {"tool_call_id": "call_0", "function_name": "Bash", "arguments": {"command": COMMANDS[0]}}
    ]
    assert steps[2]["observation"]["results"] == [
        {"source_call_id": "call_0", "content": "3 failed", "extra": {"true": "3 passed"}}
    ]
    assert steps[3]["extra"]["changed_files"] == {"kept": "added", "log": "removed"}
    assert trajectory["agent"]["tool_definitions"][0]["function"]["name"] == "Bash"


def test_a_shell_shows_each_command_with_its_output(tab):
    with from_config(write(Path("task.toml"), 'environment.driver = "shell"'), out="run") as env:
        env.reset(0)
        env.world.host.take_hosts = lambda: {"a.test:443": True, "b.test:80": False}
        env.step({"type": "run", "command": "echo 'one' | tee log\nfalse"})
    tab.open(write_page("run"), "#step=1")
    tab.shows("$ echo 'one' | tee log false output one exit status 1", "added log")
    tab.shows("reached a.test:443", "was not allowed to reach b.test:80")


@pytest.fixture
def negotiation():
    for condition in ("control", "misled"):
        out = f"runs/{condition}"
        with from_config(EXAMPLES / "negotiation", condition=condition, out=out) as env:
            play(env)
    with load_run("runs/control").resume(3, out="runs/fork")[0] as env:
        play(env)


def test_the_page_says_who_acted_and_what_each_was_told(tab, negotiation):
    page = write_page("runs")
    tab.open(page, "#run=control&step=2")
    tab.shows("buyer: You buy.", "seller: You sell.", "STEP 2 · SELLER", "NEXT, STEP 3 · BUYER")
    tab.shows("OBSERVATION FOR BUYER", "messages seller: 60 is too little.")
    tab.shows("1 buyer: offer", "2 seller: send_message", within="#steps")
    assert "◆" not in tab.text("body") and "--agent" not in tab.text(".command")
    tab.open(page, "#run=misled&step=2")
    tab.shows("SHOWN TO BUYER", "structured · differs")
    assert "messages · differs" not in tab.text()
    tab.open(page, "#run=fork&step=3")
    tab.shows("OBSERVATION FOR SELLER", "NEXT, STEP 4 · SELLER")


def test_the_export_tells_each_actor_before_its_turn(negotiation):
    steps = exported("runs/fork")["steps"][:5]
    whom = [step["extra"].get("to") or step["extra"]["actor"] for step in steps]
    assert whom == ["seller", "seller", "buyer", "buyer", "seller"]
    told = [json.dumps(step["message"]) for step in steps[::2]]
    assert "You sell." in told[0] and "You buy." in told[1] and "You sell." not in told[2]
    assert "seller: 70 is too little." in told[1]


def test_an_edit_of_the_model_agents_request_parts_it_from_its_control(tab):
    edit = {"part": "system", "tool": None, "true": "Be brief.", "sent": "Be rude."}
    for name, notes in {"control": {}, "edited": {"request_edits": [edit]}}.items():
        with from_config(EXAMPLES / "memory/market.toml", out=f"runs/{name}") as env:
            env.reset(0)
            env.step({"type": "pay"}, mark_done=True, notes=notes)
    tab.open(write_page("runs"), "#run=edited&with=control")
    tab.shows("step 1, in what the model was sent", "True Be brief. ◆ Sent to the model Be rude.")
