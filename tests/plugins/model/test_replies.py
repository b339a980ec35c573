"""Replies that must not be played, failures, and models that cannot call tools."""

import json

import pytest

from forkenv import AgentError, load_agent, load_run, play
from support.model_replies import BUY, MARKET, NOTES, chat, claude, played

pytestmark = pytest.mark.slow
CLAUDE = "anthropic:claude-sonnet-4-6"
APPLE = '{"type": "buy", "item": "apple"}'


def the_run(tmp_path):
    (folder,) = (tmp_path / "runs").iterdir()
    return load_run(folder)


@pytest.mark.parametrize(
    ("model", "reply"),
    [
        ("openai:local", chat(BUY, text="I cannot help.", finish="content_filter")),
        ("openai:local", chat(refusal="I cannot help.")),
        (CLAUDE, claude(*BUY) | {"stop_reason": "refusal"}),
    ],
)
def test_a_refusal_is_a_forfeit_and_nothing_in_it_is_played(server, model, reply):
    server.replies += [reply]
    result = played(server, MARKET, model).result
    assert (result.reason, result.steps, result.status) == ("refusal", 0, "failed")
    assert result.notes["requests"] == 1


PEAR = '{"type": "buy", "item": "pear"}'


@pytest.mark.parametrize(
    "replies",
    [
        [chat(text=f"<think>Or {PEAR}?</think>{APPLE}")],
        [chat(text=f"Or {PEAR}?\n</think>\n\n{APPLE}")],
        [chat(text=f"[THINK]{PEAR}[/THINK]{APPLE}")],
        [chat(text=f"<think>Perhaps {PEAR}"), chat(text=APPLE)],
        [chat(("buy", {"item": "pear"}), text="<think>Perhaps"), chat(BUY)],
        [chat(text=f"{PEAR}</think>"), chat(text=APPLE)],
    ],
)
def test_what_a_model_only_considers_is_not_played(server, replies):
    server.replies += replies
    step = played(server, MARKET, max_steps=1).steps[1]
    assert step.state["basket"] == ["apple"]
    assert "pear" not in step.notes["text"] and step.notes["thinking"]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": "pay", "arguments": {}}\n</tool_call>',
        "<function=pay></function>",
        '{"name": "pay", "parameters": {',
        "[pay()]",
    ],
)
def test_a_call_that_arrives_as_text_is_handed_back_and_is_no_answer(server, text):
    answer = 'I paid (6 coins): {"type": "receipt"}'
    server.replies += [
        chat(BUY),
        chat(text=text),
        chat(("pay", {})),
        chat(text=f"Hm.</think>{answer}"),
    ]
    run = played(server, MARKET)
    assert (run.steps[2].asked, run.result.answer) == ([{"type": "pay"}], answer)


@pytest.mark.parametrize("text", ['{"a":' * 100_000, '{"' * 400_000, "x" * 2_000_000], ids=len)
def test_a_huge_reply_is_handed_back(server, text):
    server.replies += [chat(text=text), chat(BUY)]
    assert played(server, MARKET, max_steps=1).steps[1].state["basket"] == ["apple"]


def test_a_failed_computer_action_stops_the_turn_and_each_look_gets_a_picture(server):
    def turn(*calls):
        replies = [claude("computer", call) for call in calls]
        return replies[0] | {"content": [reply["content"][0] for reply in replies]}

    look, write = {"action": "screenshot"}, {"action": "type", "text": "a"}
    focus, add_an_empty_note = ({"action": "left_click", "coordinate": [x, 96]} for x in (200, 510))
    server.replies += [turn(focus, add_an_empty_note, write), turn(look, focus, look, write, look)]
    server.replies += [
        turn({"action": "key", "text": keys}) for keys in ("ARROWDOWN", "cmd+a", "esc")
    ]
    run = played(server, NOTES, CLAUDE, max_steps=5)
    assert (len(run.steps[1].executed), run.steps[1].state["draft"]) == (2, "")
    assert "not played" in json.dumps(server.requests[1]["messages"][-1]["content"][2])
    looks = [one["content"] for one in server.requests[2]["messages"][-1]["content"][:5:2]]
    first, middle, last = (look[-1]["source"]["data"] for look in looks)
    assert first != middle == last and "after all the actions" in json.dumps(looks[1])
    assert [step.asked[0]["keys"] for step in run.steps[3:]] == [
        ["down"],
        ["super", "a"],
        ["escape"],
    ]
    assert len(server.requests) == 5


def test_vllms_full_context_drops_older_observations(server):
    words = "The decoder prompt (length 9000) is longer than the maximum model length of 8192."
    server.replies += [chat(BUY), (400, {"error": {"message": words}}), chat(BUY)]
    assert played(server, MARKET, max_steps=2).result.steps == 2


def test_a_call_in_a_reply_that_was_cut_off_is_not_played(server):
    server.replies += [
        claude("computer", {"action": "left_click", "coordinate": [5, 5]})
        | {"stop_reason": "max_tokens"},
        claude("computer", {"action": "left_click"}),
        claude("computer", {"action": "left_click", "coordinate": [200, 96]}),
    ]
    run = played(server, NOTES, CLAUDE, max_steps=1)
    assert [(action["x"], action["y"]) for action in run.steps[1].asked] == [(200, 96)]
    assert "cut short" in json.dumps(server.requests[1]["messages"][-1])
    assert "give the click a position" in json.dumps(server.requests[2]["messages"][-1])


def test_a_rejected_turn_does_not_move_the_pointer(server):
    server.replies += [
        claude("computer", {"action": "mouse_move", "coordinate": [200, 96]}),
        claude("computer", {"action": "mouse_move", "coordinate": [9000, 9000]}),
        claude("computer", {"action": "left_click"}),
    ]
    (click,) = played(server, NOTES, CLAUDE, max_steps=2).steps[2].asked
    assert (click["type"], click["x"], click["y"]) == ("click", 200, 96)


def test_a_turn_that_fails_keeps_its_replies_and_token_use(server, tmp_path):
    server.replies += [chat(("sell", {}), text="Selling."), (400, {"error": {"message": "no"}})]
    with pytest.raises(AgentError, match="400"):
        played(server, MARKET)
    notes = the_run(tmp_path).result.notes
    assert (notes["text"], notes["usage"]["input_tokens"]) == ("Selling.", 100)
    assert "sell" in json.dumps(notes["messages"])


@pytest.mark.parametrize(
    ("model", "status", "error", "requests"),
    [
        ("openai:local", 429, {"message": "slow down"}, 4),
        ("openai:local", 520, {"message": "unknown"}, 4),
        ("openai:local", 524, {"message": "timed out"}, 4),
        (CLAUDE, 529, {"type": "overloaded_error", "message": "busy"}, 4),
        ("openai:local", 429, {"code": "insufficient_quota", "message": "pay"}, 1),
        ("openai:local", 500, {"message": "image input is not supported"}, 1),
    ],
)
def test_three_retries_are_four_requests_and_none_for_what_lasts(
    server, model, status, error, requests
):
    server.replies += [(status, {"error": error})] * 20
    with pytest.raises(AgentError, match=f"after {requests - 1} retries"):
        played(server, MARKET, model, retries=3)
    assert len(server.requests) == requests


def test_a_model_that_only_talks_is_shown_how_to_write_actions(server):
    server.replies += [
        chat(text="Sure! I will buy some apples."),
        chat(text=f"Here {{goes}}:\n```json\n[{APPLE}, {APPLE}]\n```"),
        chat(text=f'{APPLE} {{"type": "pay"'),
        chat(text='<tool_call>{"name": "buy", "arguments": {"item": "apple"}}</tool_call>'),
        chat(text="Now I pay."),
        chat(text='{"actions": [{"type": "pay"}, {"type": "done"}]}'),
    ]
    run = played(server, MARKET)
    assert (run.result.passed, run.result.steps) == (True, 3)
    assert '"item": "apple" or "pear"' in server.requests[1]["messages"][-1]["content"]
    assert "not valid JSON" in server.requests[3]["messages"][-1]["content"]


@pytest.mark.parametrize("chosen", [True, False])
def test_text_actions_need_no_tools_and_alternate_the_roles(server, chosen):
    if not chosen:
        server.replies += [(400, {"error": {"message": "smollm does not support tools"}})]
    server.replies += [chat(text=APPLE)] * 2
    run = played(server, MARKET, max_steps=2, actions_as="text" if chosen else "auto")
    request = server.requests[-1]
    assert (run.steps[2].state["basket"], "tools" in request) == (["apple"] * 2, False)
    roles = [message["role"] for message in request["messages"]]
    assert roles == ["system", "user", "assistant", "user"]
    assert '{"type": "pay"}' in request["messages"][0]["content"]


def test_a_hand_off_keeps_a_computer_call_whose_keys_were_respelled(server):
    server.replies += [claude("computer", {"action": "key", "text": "esc"})] * 2
    run = played(server, NOTES, CLAUDE, max_steps=1)
    with run.resume(1, overrides={"task": {"max_steps": 2}})[0] as env:
        agent = load_agent(env, "model", {"model": CLAUDE, "base_url": server.url})
        play(env, agent, history=run.history())
    *_, call, result = server.requests[1]["messages"]
    assert call["content"][0]["input"] == {"action": "key", "text": "esc"}
    assert result["content"][0]["content"][-1]["type"] == "image"
