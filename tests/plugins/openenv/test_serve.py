import base64
import io
import json
import os
import shutil
import signal
import subprocess
import time

import httpx
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from forkenv import load_run
from support import EXAMPLES, command, eventually, need, unavailable, write
from support.serving import OPENENV_PYTHON, serving

pytestmark = pytest.mark.slow
MARKET = EXAMPLES / "memory/market.toml"
BUY = {"type": "buy", "item": "apple"}
REAL_CLIENT = """
import asyncio, json, sys
from openenv.core import GenericEnvClient

BUY, PAY = {"type": "buy", "item": "apple"}, [{"type": "pay"}, {"type": "done"}]
options = {"base_url": sys.argv[1], "headers": {"Authorization": "Bearer sesame"}}

with GenericEnvClient(**options).sync() as env:
    first = env.reset(seed=3, condition="false-price")
    env.step({"actions": [BUY, BUY]})
    try:
        env.step({"actions": [{"type": "sell"}]})
    except RuntimeError as error:
        refusal = str(error)
    state = env.state()

async def member(apples):
    async with GenericEnvClient(**options) as env:
        start = await env.reset(run=state["run"], step=1)
        end = await env.step({"actions": [BUY] * apples + PAY})
        return start.observation["structured"]["basket"], end.reward, end.done

async def group():
    return await asyncio.gather(*map(member, (0, 1, 2, 1)))

print(json.dumps([first.observation, refusal, state, asyncio.run(group())]))
"""


def session(server, **options):
    return connect(f"{server.url.replace('http', 'ws')}/ws", proxy=None, **options)


def send(socket, kind, **data):
    socket.send(json.dumps({"type": kind, "data": data}))
    return json.loads(socket.recv())["data"]


def test_openenvs_own_client_trains_a_group_from_a_saved_step(tmp_path):
    if not OPENENV_PYTHON.exists():
        unavailable("OpenEnv's client is not installed")
    with serving(MARKET, env=os.environ | {"FORKENV_TOKEN": "sesame"}) as server:
        ran = subprocess.run(
            [OPENENV_PYTHON, "-c", REAL_CLIENT, server.url], capture_output=True, text=True
        )
        for headers in ({}, {"Authorization": "Bearer sesam"}):
            with pytest.raises(InvalidStatus, match="401"):
                session(server, additional_headers=headers)
        assert httpx.get(f"{server.url}/schema", trust_env=False).status_code == 401
    assert ran.returncode == 0, ran.stderr
    first, refusal, state, group = json.loads(ran.stdout)
    assert first["instruction"].startswith("Buy three") and 'no action "sell"' in refusal
    assert group == [[["apple"] * 2, reward, True] for reward in (0, 1, 0, 1)]
    parent = load_run(tmp_path / "out" / state["run"])
    assert (parent.seed, parent.condition, state["step_count"]) == (3, "false-price", 1)
    children = [load_run(path) for path in (tmp_path / "out").iterdir() if path != parent.path]
    assert [(run.parent.id, run.problems()) for run in children] == [(parent.id, [])] * 4


def test_no_reply_holds_the_true_state_and_bad_messages_end_no_session(tmp_path):
    hidden = 'environment.options.hidden=["paid"]'
    with serving(MARKET, "--set", hidden) as server, session(server) as socket:
        assert "call reset" in send(socket, "step", actions=[])["message"]
        for junk, code in (
            ("{", "INVALID_JSON"),
            ("[]", "VALIDATION_ERROR"),
            ("{}", "UNKNOWN_TYPE"),
        ):
            socket.send(junk)
            assert json.loads(socket.recv())["data"]["code"] == code
        for wrong in ({"seed": "1"}, {"task": "x"}, {"condition": "x"}, {"step": 1}):
            assert send(socket, "reset", **wrong)["code"] == "VALIDATION_ERROR"
        replies = [send(socket, "reset"), send(socket, "step", actions=[BUY, {"type": "done"}])]
        replies += [send(socket, "state"), send(socket, "step", actions=[BUY])]
        assert (replies[1]["done"], replies[1]["reward"]) == (True, 0)
        assert "is over" in replies[3]["message"]
        said = json.dumps(replies)
        assert [word for word in ("paid", "expected", "coins_left") if word in said] == []

        second = send(socket, "reset", seed=5)["metadata"]["run"]
        send(socket, "step", actions=[BUY])
        assert send(socket, "reset", run=second)["observation"]["structured"]["coins"] == 8
        assert "steps 0 to 1" in send(socket, "reset", run=second, step=9)["message"]


def test_a_broken_verifier_is_an_error_whose_words_stay_on_the_server(tmp_path):
    write(tmp_path / "judge.py", "def check(): raise KeyError('the secret')")
    verify = 'task.verify=[{ type = "python", function = "judge:check" }]'
    with serving(MARKET, "--set", verify, stderr=subprocess.PIPE) as server:
        with session(server) as socket:
            send(socket, "reset")
            reply = send(socket, "step", actions=[{"type": "done"}])
            assert reply["code"] == "EXECUTION_ERROR" and "secret" not in reply["message"]
            assert send(socket, "reset")["done"] is False
        assert "the secret" in server.stderr.readline()


def test_no_run_outside_the_folder_is_reached(tmp_path):
    command("forkenv", "run", MARKET, "--out", "outside")
    shutil.copytree("outside", "out/inside")
    (tmp_path / "out/link").symlink_to(tmp_path / "outside")
    with serving(MARKET) as server, session(server) as socket:
        for name in ("../outside", str(tmp_path / "outside"), "link", "", "a\0b", "x" * 5000):
            assert "there is no run" in send(socket, "reset", run=name, step=1)["message"]
        assert send(socket, "reset", run="inside", step=1)["metadata"]["step"] == 1


def test_sessions_are_limited_and_an_abandoned_one_is_freed_with_its_record_whole(tmp_path):
    flags = "--max-sessions", 1, "--idle-timeout", 4
    with serving(EXAMPLES / "memory/notes.toml", *flags) as server, session(server) as idle:
        reply = send(idle, "reset")
        screen = reply["observation"]["screen"]
        assert Image.open(io.BytesIO(base64.b64decode(screen["png"]))).size == (640, 400)
        with session(server) as refused:
            while True:  # Keeps the first session alive, however slow the machine is.
                send(idle, "state")
                try:
                    assert json.loads(refused.recv(0.1))["data"]["code"] == "CAPACITY_REACHED"
                    break
                except TimeoutError:
                    pass
        assert "without a message" in json.loads(idle.recv())["data"]["message"]
        with pytest.raises(ConnectionClosed):
            idle.recv()
        assert load_run(tmp_path / "out" / reply["metadata"]["run"]).result.reason == "closed"
        for _ in range(3):
            with session(server) as following:
                assert send(following, "reset")["done"] is False


def test_pings_are_answered_during_a_step_and_ctrl_c_completes_the_records(tmp_path):
    source = "import os, time\ndef check():\n  open('busy', 'w').close()\n"
    write(
        tmp_path / "judge.py",
        source + "  while os.path.exists('busy'): time.sleep(0.02)\n  return True",
    )
    verify = 'task.verify=[{ type = "python", function = "judge:check" }]'
    with serving(MARKET, "--set", verify) as server, session(server) as one, session(server) as two:
        names = [send(socket, "reset")["metadata"]["run"] for socket in (one, two)]
        one.send(json.dumps({"type": "step", "data": {"actions": [{"type": "done"}]}}))
        eventually((tmp_path / "busy").exists, 60)
        assert one.ping().wait(60) and send(two, "step", actions=[BUY])["done"] is False
        server.send_signal(signal.SIGINT)
        time.sleep(0.2)
        (tmp_path / "busy").unlink()
        assert server.wait(60) == 0
    reasons = [load_run(tmp_path / "out" / name).result.reason for name in names]
    assert reasons == ["done", "closed"]


def test_the_http_routes_and_who_may_call_them():
    ran = command("forkenv", "serve", MARKET, "--host", "0.0.0.0")
    assert (ran.returncode, "needs a token" in ran.stderr) == (2, True)
    with serving(MARKET) as server, httpx.Client(base_url=server.url, trust_env=False) as http:
        assert server.url.startswith("http://127.0.0.1:")
        assert http.get("/health").json() == {"status": "healthy"}
        assert "put_back" in json.dumps(http.get("/schema").json()["action"])
        (name,) = http.get("/list_environments").json()
        (task,) = http.post(f"/{name}/tasks", json={"split": "train"}).json()["tasks"]
        assert http.post("/reset", json=task).json()["observation"]["structured"]["coins"] == 10
        assert http.post("/reset", json={"task": "x"}).status_code == 422
        assert http.post("/step", json={}).status_code == 409
        assert http.get("/schema", headers={"Host": "page.example"}).status_code == 403
        with pytest.raises(InvalidStatus, match="403"):
            session(server, origin="https://page.example")


def test_a_row_of_a_data_set_resets_and_invalid_actions_forfeit():
    with serving(MARKET, "--corrections", 1) as server, session(server) as socket:
        reply = send(socket, "reset", seed=2, prompt=[{"role": "user"}], answer="6")
        assert reply["metadata"]["ignored"] == ["prompt", "answer"]
        assert send(socket, "step", actions=[{"type": "fly"}])["code"] == "VALIDATION_ERROR"
        reply = send(socket, "step", actions=[{"type": "fly"}])
        ending = reply["done"], reply["reward"], reply["metadata"]["reason"]
        assert ending == (True, 0, "invalid_action")
        for depth in (200, 900, 200_000):
            for kind, key in (("reset", "task"), ("reset", "seed"), ("step", "actions")):
                send(socket, "reset")
                nested = "[" * depth + "]" * depth
                socket.send(f'{{"type": "{kind}", "data": {{"{key}": {nested}}}}}')
                assert json.loads(socket.recv())["data"]["code"] in (
                    "VALIDATION_ERROR",
                    "INVALID_JSON",
                )


def test_a_machine_is_started_before_the_server_listens():
    need("runsc")
    with serving(MARKET, "--machine", "gvisor", stderr=subprocess.PIPE) as server:
        assert server.stderr.readline() == "preparing the machine of market\n"
        with session(server) as socket:
            assert send(socket, "reset")["done"] is False


def test_a_client_resumes_several_actors_in_mid_round():
    with serving(EXAMPLES / "negotiation") as server, session(server) as socket:
        assert send(socket, "reset")["metadata"]["actor"] == "buyer"
        saved = send(socket, "step", actions=[{"type": "send_message", "text": "Hi."}])["metadata"]
        assert (saved["acted"], saved["actor"]) == ("buyer", "seller")
        seen = send(socket, "reset", run=saved["run"], step=1)["observation"]
        assert (seen["messages"], send(socket, "state")["actor"]) == ("buyer: Hi.", "seller")
        assert "You sell." in seen["instruction"] and "You buy." not in seen["instruction"]
