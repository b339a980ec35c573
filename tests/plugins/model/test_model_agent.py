import asyncio
import json

import pytest

from forkenv import AgentError, InputError, from_config, load_agent, load_run, play
from support import command
from support.model_replies import BUY, MARKET, NOTES, chat, claude, played, responses, stored

pytestmark = pytest.mark.slow


def test_a_model_solves_a_task_from_the_command_line(server):
    server.replies += [
        chat(BUY, BUY, text="Apples are cheapest."),
        chat(BUY),
        chat(("pay", {})),
        chat(text="Done."),
    ]
    ran = command(
        "forkenv",
        "run",
        MARKET,
        "--agent",
        "model",
        "--model",
        "openai:local",
        "--base-url",
        server.url,
        "--json",
    )
    run = load_run(json.loads(ran.stdout)["run_dir"])
    assert (ran.returncode, run.result.answer) == (0, "Done.")
    tools = {tool["function"]["name"]: tool["function"] for tool in server.requests[0]["tools"]}
    assert tools.keys() == {"buy", "put_back", "pay", "done", "wait"}
    assert tools["buy"]["parameters"]["properties"]["item"]["enum"] == ["apple", "pear"]
    assert "Coins: 6" in json.dumps(server.requests[1]["messages"][-1])
    notes = run.steps[1].notes
    assert (notes["text"], notes["usage"]["input_tokens"]) == ("Apples are cheapest.", 100)
    assert server.credentials[0] == "Bearer sk-very-secret" and b"very-secret" not in stored(run)


def test_a_malformed_action_goes_back_to_the_model_and_costs_no_step(server):
    server.replies += [
        chat(BUY, ("buy", {"item": "plum"})),
        chat(("buy", "{not json")),
        chat(("sell", {})),
        chat(BUY),
    ]
    run = played(server, MARKET, max_steps=1)
    complaints = [request["messages"][-1]["content"] for request in server.requests[1:]]
    assert [
        "'plum' is not allowed" in complaints[0],
        "Nothing was done" in complaints[1],
        "the driver has no action" in complaints[2],
    ] == [True] * 3
    assert (run.steps[1].state["basket"], run.steps[1].notes["usage"]["input_tokens"]) == (
        ["apple"],
        400,
    )
    server.replies += [chat(("sell", {}))] * 2
    result = played(server, MARKET, corrections=1).result
    assert (result.reason, result.status) == ("invalid_action", "failed")
    assert "no usable action in 2 tries" in result.detail


def test_rate_limits_are_retried(server):
    server.replies += [(429, {"error": {"message": "slow down"}})] * 5 + [chat(BUY)]
    assert played(server, MARKET, max_steps=1, retries=5).steps[1].state["basket"] == ["apple"]


def test_a_rejected_key_is_an_error_that_does_not_hold_the_key(server, tmp_path):
    server.replies += [(401, {"error": {"message": "bad key sk-very-secret"}})]
    with pytest.raises(AgentError, match=r"401.*bad key \$\{env:"):
        played(server, MARKET)
    (folder,) = (tmp_path / "runs").iterdir()
    assert load_run(folder).result.reason == "error" and b"very-secret" not in stored(
        load_run(folder)
    )


def test_only_the_latest_screenshots_are_sent_also_inside_a_running_loop(server):
    server.replies += [chat(("click", {"x": 100 + n, "y": 96})) for n in range(5)]

    async def notebook():
        played(server, NOTES, max_steps=5, screenshots=2)

    asyncio.run(notebook())
    assert [json.dumps(request).count("data:image/png") for request in server.requests] == [
        1,
        2,
        2,
        2,
        2,
    ]


def test_a_hand_off_carries_messages_to_another_provider(server):
    with from_config(MARKET) as env:
        play(env)
    server.replies += [
        chat(BUY, text="A second apple."),
        chat(text="I give up."),
        claude("done", {}),
    ]
    for model, step in (("openai:local", 1), ("anthropic:claude-sonnet-4-6", 2)):
        run = load_run(env.run_dir)
        env, _ = run.resume(step)
        with env:
            agent = load_agent(env, "model", {"model": model, "base_url": server.url})
            play(env, agent, history=run.history(step))
    told = json.dumps(server.requests[-1]["messages"])
    assert all(
        part in told for part in ("Another agent did", "A second apple.", "tool_result", "Coins: 6")
    )
    assert "I give up" not in told


def test_anthropics_computer_tool_is_used_on_a_shrunken_screen(server):
    server.replies += [
        claude("computer", {"action": "left_click", "coordinate": [100, 48]}),
        claude("computer", {"action": "type", "text": "Hi"}),
        claude("computer", {"action": "screenshot"}),
        claude("computer", {"action": "key", "text": "BackSpace"}),
    ]
    run = played(server, NOTES, "anthropic:claude-sonnet-4-6", max_steps=4, longest_side=320)
    tools = {tool["name"]: tool for tool in server.requests[0]["tools"]}
    assert (tools.keys(), tools["computer"]["display_width_px"]) == (
        {"computer", "done"},
        320,
    )
    assert (run.steps[1].asked[0]["x"], run.steps[-1].state["draft"]) == (200, "H")
    assert '"image"' in json.dumps(server.requests[1]["messages"][-1]["content"][0])


def test_a_call_that_openai_flags_is_never_played(server):
    click, check = (
        {"type": "click", "button": "left", "x": 200, "y": 96},
        {"id": "s", "message": "risky"},
    )
    server.replies += [
        responses(click | {"x": 1}, [check]),
        responses(click),
        responses({"type": "type", "text": "a"}),
        responses({"type": "screenshot"}),
    ]
    run = played(server, NOTES, "openai-responses:gpt-5.4", max_steps=3, screenshots=1)
    assert {"type": "computer"} in server.requests[0]["tools"]
    assert ([step.asked[0].get("x") for step in run.steps[1:3]], run.steps[3].state["draft"]) == (
        [200, None],
        "a",
    )
    server.replies += [responses(click, [check])]
    with pytest.raises(AgentError, match="a person to approve this"):
        played(server, NOTES, "openai-responses:gpt-5.4", flagged="stop")


def test_geminis_computer_tool(server):
    call = {"functionCall": {"name": "click", "args": {"x": 313, "y": 240}, "id": "c"}}
    server.replies += [
        {"candidates": [{"content": {"role": "model", "parts": [call]}, "finishReason": "STOP"}]}
    ] * 2
    run = played(server, NOTES, "google:gemini-3-flash-preview", max_steps=2)
    assert "computerUse" in json.dumps(server.requests[0]["tools"])
    assert run.steps[1].state["ui"]["focus"] == "draft"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "model: this key is required"),
        ({"model": "gpt"}, "needs its provider"),
        ({"model": "anthropic:x"}, "ANTHROPIC_API_KEY"),
    ],
)
def test_a_missing_model_or_key_is_named_before_anything_starts(monkeypatch, options, message):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with pytest.raises(InputError, match=message):
        load_agent(from_config(MARKET), "model", options)
