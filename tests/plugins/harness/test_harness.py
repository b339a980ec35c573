import json
import os
import sys
import time
from pathlib import Path

import psutil
import pytest
from websockets.sync.client import connect

from forkenv import (
    AgentError,
    DriverError,
    InvalidAction,
    NotResumable,
    from_config,
    load_agent,
    load_run,
    play,
)
from forkenv.kit import load_plugin, request_passages
from forkenv_viewer import write_page
from support import EXAMPLES, command, need, write
from support.serving import serving
from support.three_apis import reply_to, three_apis

# An agent of a few lines: it runs each command that its model calls for.
SMALL = """
    import json, os, subprocess, urllib.request
    messages = [{"role": "user", "content": os.environ["INSTRUCTION"]}]
    tools = [{"type": "function", "function": {"name": "Bash", "description": "Run it."}}]
    while True:
        body = json.dumps({"model": "small", "messages": messages, "tools": tools}).encode()
        url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
        messages.append(json.load(urllib.request.urlopen(url, body))["choices"][0]["message"])
        for call in messages[-1]["tool_calls"] or exit(print("finished")):
            said = subprocess.getoutput(json.loads(call["function"]["arguments"])["command"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": said})
"""
# The providers' own clients, each with and without a stream.
CLIENTS = """
    import anthropic, openai
    them, us = anthropic.Anthropic(), openai.OpenAI()
    schema = {"type": "object", "properties": {}}
    say = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
    asking = say | {"max_tokens": 9, "tools": [{"name": "Bash", "input_schema": schema}]}
    print(list(us.models.list()), them.messages.count_tokens(**say).input_tokens > 0)
    with them.messages.stream(**asking) as stream:
        for reply in (stream.get_final_message(), them.messages.create(**asking)):
            print(reply.content[0].text, reply.content[1].input["command"])
    asking = say | {"tools": [{"type": "function", "function": {"name": "Bash"}}]}
    chunks = list(us.chat.completions.create(**asking, stream=True))
    whole = us.chat.completions.create(**asking)
    for said in (chunks[0].choices[0].delta, whole.choices[0].message):
        print(said.content, eval(said.tool_calls[0].function.arguments)["command"])
    tools = [{"type": "function", "name": "Bash"}]
    asking = {"model": "m", "input": say["messages"], "tools": tools}
    with us.responses.stream(**asking) as stream:
        for reply in (stream.get_final_response(), us.responses.create(**asking)):
            print(reply.output_text, eval(reply.output[1].arguments)["command"])
"""


def harness(program=SMALL, server=None, *, machine="local", more="", options=None, **arguments):
    write(Path("program.py"), program)
    python = sys.executable if machine == "local" else "python3"
    manifest = f"""
        environment.driver = "harness"
        environment.machine = "{machine}"
        environment.options.command = "{python} program.py"
        task.instruction = "Say 'hello'; $HOME"
        task.setup = [{{ copy = "program.py", to = "program.py" }}]
        task.verify = [{{ type = "file", path = "log" }}]
        {f'agent.base_url = "{server.url}"' if server else ""}
    """
    overrides = {"environment": {"options": options or {}}}
    return from_config(write(Path("task.toml"), manifest + more), overrides=overrides, **arguments)


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-our-own-key")
    with three_apis(lambda done: None if done else "echo passed | tee log") as served:
        yield served


def answer(env, rule=lambda done: None):
    request = env.observation["structured"]["request"]
    return env.step({"type": "reply", "body": reply_to(request["path"], request["body"], rule)})


@pytest.mark.slow
def test_the_providers_clients_read_each_api_streamed_or_not(server):
    with harness(CLIENTS, server) as env:
        assert play(env).reason == "terminated"
    steps = load_run(env.run_dir).steps
    printed = "".join(step.observation["text"] for step in steps)
    assert printed.splitlines() == ["[] True", *["Step 1. echo passed | tee log"] * 6]
    assert [step.notes["usage"]["input_tokens"] for step in steps[1:]] == [10] * 6
    assert not any(request["body"].get("stream") for request in server.requests)


def test_relay_changes_the_model_retries_and_keeps_the_key_outside(server):
    server.statuses += [429, 524]
    with harness(server=server) as env:
        result = play(env, load_agent(env, options={"model": "large"}))
        assert (result.passed, result.steps, env.observation["text"]) == (True, 2, "finished\n")
    sent = server.requests[-1]
    assert (len(server.requests), sent["body"]["model"]) == (4, "large")
    assert sent["headers"]["authorization"] == "Bearer sk-our-own-key"
    assert sent["body"]["messages"][0]["content"] == "Say 'hello'; $HOME"


def test_a_servers_failure_is_an_error_and_a_wrong_request_is_the_programs(server):
    server.statuses += [401, 400]
    with (
        pytest.raises(AgentError, match=r"401.*\$\{env:OPENAI_API_KEY}"),
        harness(server=server) as env,
    ):
        play(env)
    with harness(server=server) as env:
        assert (play(env).passed, "HTTP Error 400" in env.observation["text"]) == (False, True)
    assert "sk-our-own-key" not in (env.run_dir / "steps.jsonl").read_text()


def test_relay_sends_the_key_to_no_other_path(server):
    relay = load_plugin("agents", "relay")(base_url=server.url)
    with harness() as env:
        env.reset(0)

        def forged(observation, briefing):
            relay.start(briefing)
            observation["structured"]["request"]["path"] = "/v1/files/../responses/../keys"
            return relay.act(observation, {})

        with pytest.raises(AgentError, match="sends no request"):
            play(env, forged)
    assert server.requests == []


def test_requests_that_come_together_are_each_answered_once():
    program = """
        import concurrent.futures, json, os, urllib.request
        def ask(name):
            body = json.dumps({"model": name, "messages": []}).encode()
            url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
            return json.load(urllib.request.urlopen(url, body))["model"]
        print(*concurrent.futures.ThreadPoolExecutor(5).map(ask, "abcde"))
    """
    with harness(program) as env:
        env.reset(0)
        while not env.done:
            answer(env)
        assert (env.step_count, env.observation["text"]) == (5, "a b c d e\n")


def test_a_program_that_fails_at_once_is_an_error_and_one_that_hangs_is_judged():
    with pytest.raises(DriverError, match="(?s)status 1, and asked no model.*ZeroDivision"):
        harness("1 / 0").reset(0)
    with harness(options={"timeout_s": 5}) as env:
        env.reset(0)
        answer(env, lambda done: "touch log; sleep 300")
        assert (env.result.passed, env.observation["structured"]["timed_out_after_s"]) == (True, 5)


def test_a_reply_that_cannot_be_streamed_is_invalid():
    with harness(SMALL.replace('"small",', '"small", "stream": True,')) as env:
        env.reset(0)
        with pytest.raises(InvalidAction, match="not what /v1/chat/completions answers"):
            env.step({"type": "reply", "body": {"text": "Hello"}})


def test_interventions_reach_the_model_and_not_the_programs_history(server):
    treatment = """
        interventions = [
            { type = "edit_prompt", after = "Hurry." },
            { type = "edit_request", part = "tools", tool = "Bash", new = "Never run it." },
            { type = "edit_request", part = "tool_results", old = "passed", new = "failed" },
        ]
    """
    with harness(server=server, more=treatment) as env:
        assert env.reset(0) == env.capture_observation()
        play(env)
    sent = server.requests[-1]["body"]
    assert [one["content"][-6:] for one in sent["messages"]] == ["Hurry.", "tep 1.", "failed"]
    assert sent["tools"][0]["function"]["description"] == "Never run it."
    true = load_run(env.run_dir).steps[1].observation["structured"]["request"]["body"]
    assert true["messages"][2]["content"] == "passed"


MESSAGES = {
    "system": [{"type": "text", "text": "system"}],
    "tools": [{"name": "T", "description": "tools"}, {"name": "U", "description": "other"}],
    "messages": [
        {"role": "user", "content": "user"},
        {
            "role": "assistant",
            "content": [
                {"type": "text", "text": "assistant"},
                {"type": "tool_use", "id": "1", "name": "T", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "1", "content": "tool_results"}],
        },
    ],
}
RESPONSES = {
    "instructions": "system",
    "tools": [{"type": "function", "name": "T", "description": "tools"}],
    "input": [
        {"role": "user", "content": [{"type": "input_text", "text": "user"}]},
        {"role": "assistant", "content": [{"type": "output_text", "text": "assistant"}]},
        {"type": "function_call", "id": "fc", "call_id": "1", "name": "T", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "tool_results"},
    ],
}


@pytest.mark.parametrize("body", [MESSAGES, RESPONSES], ids=["messages", "responses"])
@pytest.mark.parametrize("part", ["system", "tools", "tool_results", "user", "assistant"])
def test_edit_request_finds_just_its_part(body, part):
    edited = json.loads(json.dumps(body))
    tool = "T" if part.startswith("tool") else None
    edit = load_plugin("interventions", "edit_request")(part, tool, after="!")
    for passage in request_passages(edited):
        pieces = passage.pieces
        edit.apply([{"part": passage.part, "tool": passage.tool, "pieces": pieces}], None)
        for (holder, key), piece in zip(passage.places, pieces, strict=True):
            holder[key] = piece
    text = json.dumps(edited)
    assert (text.count("!"), f'"{part}\\n\\n!"' in text) == (1, True)


def test_a_long_conversation_is_stored_once():
    noise = "head -c 1500 /dev/urandom | base64"
    with harness() as env:
        env.reset(0)
        for _ in range(200):
            history = answer(env, lambda done: noise)[0]["structured"]["request"]["body"]
    run = load_run(env.run_dir)
    assert (run.path / "steps.jsonl").stat().st_size < 2 * len(json.dumps(history))
    line = history["messages"][100]["content"][:70]
    command("forkenv", "export", run.path, "--out", "atif.json")
    for file in (write_page(run.path), Path("atif.json")):
        assert file.read_text().count(line) == 1
        assert file.stat().st_size < 2 * len(json.dumps(history))
    for number in (200, 77, 78):
        stored = run.steps[number].observation["structured"]["request"]["body"]["messages"]
        assert stored == history["messages"][: 1 + 2 * number]


def test_the_flag_puts_a_program_into_a_shell_task(server):
    server.rule = lambda done: None if done else "sed -i 's/sum = /sum += /' total.sh"
    program = f"{sys.executable} {write(Path('program.py').absolute(), SMALL)}"
    flags = ["--machine", "local", "--harness", program, "--base-url", server.url]
    ran = command("forkenv", "run", EXAMPLES / "shell", *flags)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.slow
def test_a_slow_model_goes_unnoticed_and_a_new_prompt_is_refused():
    need("runsc")
    timed = SMALL.replace("import json,", "import time; began = time.time()\n    import json,")
    timed = timed.replace('"finished"', "time.time() - began")
    more = 'conditions.hurried = [{ type = "edit_prompt", after = "Hurry." }]'
    with harness(timed, machine="gvisor", options={"park_after_s": 0.2}, more=more) as env:
        began = time.time()
        env.reset(0)
        time.sleep(6)
        assert not any("runsc" in one.name() for one in psutil.Process().children(recursive=True))
        inside = float(answer(env)[0]["text"])
        assert inside < time.time() - began - 3
    with pytest.raises(NotResumable, match="changes the instruction"):
        load_run(env.run_dir).resume(0, condition="hurried")


@pytest.mark.slow
def test_blame_names_the_call_that_lost_the_run(server):
    need("runsc")

    def careful(done):
        return ["touch log", "true", "true"][len(done)] if len(done) < 3 else None

    server.rule = lambda done: "rm log" if len(done) == 1 else careful(done)
    with harness(server=server, machine="gvisor", out="lost") as env:
        assert not play(env).passed
    server.rule = careful
    ran = command("forkenv", "blame", "lost", "--json", "--workers", 1, env=os.environ)
    assert json.loads(ran.stdout)["step"] == 2, ran.stdout + ran.stderr


@pytest.mark.slow
def test_serve_gives_a_group_of_continuations_from_one_saved_call():
    need("runsc")
    harness(machine="gvisor").close()

    def send(socket, kind, **data):
        socket.send(json.dumps({"type": kind, "data": data}))
        return json.loads(socket.recv())["data"]

    def reply(socket, seen, line):
        request = seen["observation"]["structured"]["request"]
        body = reply_to(request["path"], request["body"], lambda done: line)
        return send(socket, "step", actions=[{"type": "reply", "body": body}])

    rewards = []
    with (
        serving("task.toml") as served,
        connect(f"{served.url.replace('http', 'ws')}/ws", proxy=None) as socket,
    ):
        saved = reply(socket, send(socket, "reset"), "echo kept | tee draft")["metadata"]
        for line in ("rm draft", "mv draft log"):
            seen = send(socket, "reset", run=saved["run"], step=saved["step"])
            history = seen["observation"]["structured"]["request"]["body"]["messages"]
            assert history[-1]["content"] == "kept"
            rewards.append(reply(socket, reply(socket, seen, line), None)["reward"])
    assert rewards == [0, 1]
