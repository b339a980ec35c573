"""The model agent on llama.cpp and on `transformers serve`. Run it with `make model-servers`.

The models are too small to solve a task. So these tests ask whether each server takes the agent's
requests, and whether the agent makes the right thing of what really comes back.
"""

import contextlib
import os
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from forkenv import AgentError, from_config, load_agent, load_run, play, spawn
from forkenv.kit import json_schema, tool_schema
from support import EXAMPLES, eventually
from support.model_replies import MARKET, NOTES

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
BIN = Path(os.environ["MODELS"], "bin")
APPLE = {"type": "buy", "item": "apple"}
ONE_LINE = {"temperature": 0, "max_tokens": 40, "stop_sequences": ["\n"]}  # They ramble.
COPY_THIS = 'Reply with exactly this JSON: {"type": "buy", "item": "apple"}'


@contextlib.contextmanager
def serving(*words):
    """The base URL of a server that takes --host and --port, once it is healthy."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = spawn([*words, "--host", "127.0.0.1", "--port", str(port)])

    def is_healthy():
        assert server.poll() is None, f"{words[0]} ended with status {server.returncode}"
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success
        return False

    try:
        eventually(is_healthy, timeout=600)
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        server.stop()


@pytest.fixture(scope="module")
def llama_cpp(tmp_path_factory):
    file = tmp_path_factory.mktemp("model") / "model.gguf"
    converter = Path(__file__).with_name("to_gguf.py")
    subprocess.run([BIN / "python", converter, TEXT_MODEL, file], check=True)
    flags = ["--ctx-size", "4096", "--parallel", "1"]
    flags += ["--chat-template-file", Path(__file__).with_name("tools.jinja")]
    with serving("llama-server", "--model", file, *flags) as url:
        yield url
    file.unlink()


@pytest.fixture(scope="module")
def transformers_serve():
    with serving(BIN / "transformers", "serve", "--device", "cpu") as url:
        yield url


@pytest.fixture(params=["llama_cpp", "transformers_serve"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def _no_real_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "not-needed")


def played(url, manifest, task=None, model=TEXT_MODEL, settings=None, **options):
    """The recorded run of one step, or of as many as `task` allows, also after an agent's error."""
    options |= {
        "model": f"openai:{model}",
        "base_url": url,
        "settings": ONE_LINE | (settings or {}),
    }
    overrides = {"task": {"max_steps": 1} | (task or {})}
    with contextlib.suppress(AgentError), from_config(manifest, overrides=overrides) as env:
        play(env, load_agent(env, "model", {"corrections": 1} | options))
    return load_run(env.run_dir)


def first_turn(run):
    return run.result.notes if not run.result.steps else run.steps[1].notes


def test_a_server_takes_the_tools_and_mere_talk_does_not_end_the_task(either):
    run = played(either, NOTES, pictures=False)
    assert "no usable action in 2 tries" in run.result.detail
    turn = first_turn(run)
    assert turn["requests"] == 2 and turn["text"] and turn["usage"]["output_tokens"] > 0


def test_llama_cpp_builds_a_grammar_from_every_actions_schema(llama_cpp):
    def is_obeyed(schema):
        """Where it cannot build the grammar, this route goes on without one."""
        request = {"prompt": "Once upon a", "n_predict": 1, "temperature": 0, "json_schema": schema}
        url = llama_cpp.removesuffix("v1") + "completion"
        return httpx.post(url, json=request, timeout=300).json().get("content", "").startswith("{")

    for manifest in (NOTES, EXAMPLES / "memory/signup.toml"):
        for name, cls in from_config(manifest).action_types.items():
            assert is_obeyed(tool_schema(cls)), name
    assert not is_obeyed(json_schema(from_config(NOTES).action_types["type"]))


def test_a_tool_call_that_llama_cpp_parsed_is_played(llama_cpp):
    call = '<tool_call>{"name": "buy", "arguments": {"item": "apple"}}</tool_call>'
    task = {"instruction": f"Reply with exactly this: {call}"}
    forced = {"extra_body": {"tool_choice": "required", "parallel_tool_calls": False}}
    run = played(llama_cpp, MARKET, task, settings=forced, actions_as="tools")
    assert run.steps[-1].asked == [APPLE], run.result


def test_written_actions_are_played(either):
    run = played(either, MARKET, {"instruction": COPY_THIS, "max_steps": 2}, actions_as="text")
    assert [step.asked for step in run.steps[1:]] == [[APPLE], [APPLE]], run.result


def test_llama_cpp_finds_the_whole_of_the_last_request_in_its_cache(llama_cpp):
    run = played(llama_cpp, MARKET, {"instruction": COPY_THIS, "max_steps": 2}, actions_as="text")
    first, second = (step.notes["usage"] for step in run.steps[1:])
    assert second["cache_read_tokens"] >= first["input_tokens"]


def test_a_reply_that_the_server_cut_off_is_not_played(either):
    few = {"max_tokens": 5}
    run = played(either, MARKET, {"instruction": COPY_THIS}, settings=few, actions_as="text")
    assert run.result.steps == 0 and "cut short" in run.result.detail


def test_a_text_model_that_is_sent_a_screen_gets_advice_and_no_retries(llama_cpp):
    error = played(llama_cpp, NOTES).result.error
    assert "after 0 retries" in error and "pictures = false" in error


def test_a_request_that_overflows_the_context_gets_advice_and_no_retries(llama_cpp):
    error = played(llama_cpp, MARKET, {"instruction": "Buy fruit. " * 3000}).result.error
    assert "after 0 retries" in error and "longer context" in error


def test_a_vision_model_is_sent_the_screen(transformers_serve):
    def tokens_read(pictures):
        options = {"pictures": pictures, "actions_as": "text", "corrections": 0}
        brief = {"max_tokens": 5}
        run = played(transformers_serve, NOTES, model=VISION_MODEL, settings=brief, **options)
        return first_turn(run)["usage"]["input_tokens"]

    assert tokens_read(pictures=True) > tokens_read(pictures=False) > 0


def test_mini_swe_agent_runs_against_llama_cpp_and_resumes(llama_cpp):
    """It needs `make agents`. The model calls no tool, so mini-swe-agent corrects it each time."""
    agent = {"base_url": llama_cpp, "settings": {"max_tokens": 30, "temperature": 0}}
    overrides = {"agent": agent, "task": {"max_steps": 3}}
    with from_config(EXAMPLES / "harness", "mini-swe-agent", overrides) as env:
        assert (play(env).steps, env.result.passed) == (3, False)
    run = load_run(env.run_dir)
    sent = [step.notes["usage"]["input_tokens"] for step in run.steps[1:]]
    assert 0 < sent[0] < sent[1] < sent[2] and run.steps[1].notes["text"]
    with run.resume(1)[0] as resumed:
        assert (resumed.proof.level, play(resumed).steps) == ("verified", 3)
