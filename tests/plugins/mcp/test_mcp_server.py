import json
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters

from forkenv import load_run
from support import EXAMPLES, command, write

pytestmark = pytest.mark.slow
MARKET = EXAMPLES / "memory/market.toml"
BUY = {"actions": [{"type": "buy", "item": "apple"}]}


def talk(manifest, calls, *flags):
    """The tools of a real server process, and its reply to each call."""

    async def session():
        words = ["-m", "forkenv", "mcp", str(manifest), "--out", "run", *flags]
        async with Client(StdioServerParameters(command=sys.executable, args=words)) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            return tools, [await client.call_tool(*call) for call in calls]

    return anyio.run(session)


def test_an_episode_is_recorded_and_finish_is_final():
    pay, plum = {"actions": [{"type": "pay"}]}, {"actions": [{"type": "buy", "item": "plum"}]}
    calls = [("observe", {}), ("act", plum), *[("act", BUY)] * 3, ("act", pay), ("checkpoint", {})]
    calls += [("finish", {"answer": "6"}), ("act", BUY), ("finish", {})]
    tools, replies = talk(MARKET, calls, "--set", 'environment.options.hidden=["paid"]')
    assert tools.keys() == {"observe", "act", "finish"}
    assert [n for n, reply in enumerate(replies) if reply.is_error] == [1, 6, 8, 9]
    assert "Buy three" in replies[0].content[0].text and "'plum'" in replies[1].content[0].text
    said = " ".join(part.text for reply in replies for part in reply.content)
    assert not [word for word in ("paid", "passed", "score", "coins_left") if word in said]
    result = load_run("run").result
    assert (result.passed, result.answer, result.steps) == (True, "6", 5)


def test_a_restore_refunds_no_step():
    back = ("restore", {"checkpoint": "checkpoint-1"})
    calls = [("checkpoint", {}), ("act", BUY), ("act", BUY), back, ("act", BUY), back]
    _, replies = talk(MARKET, calls, "--allow-restore", "--set", "task.max_steps=3")
    assert json.loads(replies[3].content[0].text) == {"done": False, "steps_left": 1}
    assert "Coins: 10" in replies[3].content[1].text
    assert (json.loads(replies[4].content[0].text)["done"], replies[5].is_error) == (True, True)


def test_a_screen_is_an_image_and_leaving_ends_the_episode():
    tools, (reply,) = talk(EXAMPLES / "memory/notes.toml", [("observe", {})])
    assert reply.content[-1].mime_type == "image/png"
    assert json.loads(reply.content[0].text)["screen_size"] == [640, 400]
    assert "640x400 pixels" in reply.content[-2].text
    assert "click" in json.dumps(tools["act"].input_schema)
    assert load_run("run").result.passed is False


def test_restore_is_refused_where_it_cannot_work():
    ran = command("forkenv", "mcp", MARKET, "--allow-restore", "--set", 'environment.restore="off"')
    assert (ran.returncode, "--allow-restore cannot work" in ran.stderr) == (2, True)


def test_a_huge_observation_is_bounded_and_the_rest_can_be_reached(tmp_path):
    rows = "\n".join(f"row {n}" for n in range(40_000))
    manifest = MARKET.read_text().replace('text = "Coins:', f'text = """{rows}"""\n# "')
    calls = [
        ("observe", {}),
        ("observe", {"part": "text", "find": "row 39999"}),
        ("observe", {"part": "text", "start": len(rows) - 9}),
        ("observe", {"part": "html"}),
    ]
    tools, (first, found, end, wrong) = talk(write(tmp_path / "huge.toml", manifest), calls)
    assert sum(len(part.text) for part in first.content) < 21_000
    assert 'are left out. Call observe with part="text"' in first.content[1].text
    assert "row 39998\nrow 39999" in found.content[0].text
    assert (end.content[0].text, wrong.is_error) == ("row 39999", True)
    assert "maxLength" not in json.dumps([tool.input_schema for tool in tools.values()])


def test_invalid_actions_are_handed_back_three_times_and_then_forfeit():
    fly, nested = ("act", {"actions": [{"type": "fly"}]}), {"type": "buy"}
    for _ in range(160):
        nested = {"item": nested}
    calls = [fly, fly, ("act", BUY), ("act", {"actions": [nested]}), fly, fly, fly, fly]
    _, replies = talk(MARKET, calls)
    assert [n for n, reply in enumerate(replies) if not reply.is_error] == [2, 6]
    result = load_run("run").result
    assert (result.reason, result.status, result.steps) == ("invalid_action", "failed", 1)


def test_a_client_plays_several_actors_in_turn():
    hello = {"actions": [{"type": "send_message", "text": "Hello."}]}
    _, replies = talk(EXAMPLES / "negotiation", [("observe", {}), ("act", hello), ("observe", {})])
    facts = [json.loads(reply.content[0].text) for reply in replies]
    assert [one["actor"] for one in facts] == ["buyer", "seller", "seller"]
    assert facts[1]["acted"] == "buyer" and "You sell." in facts[1]["instruction"]
    assert all("buyer: Hello." in reply.content[1].text for reply in replies[1:])
