"""Replies in the providers' own formats, and an episode played against a server that gives them."""

import itertools
import json

from forkenv import from_config, load_agent, load_run, play
from support import EXAMPLES

MARKET, NOTES = EXAMPLES / "memory/market.toml", EXAMPLES / "memory/notes.toml"
ids = (f"call_{n}" for n in itertools.count())


def chat(*calls, text=None, finish=None, refusal=None):
    tools = [
        {
            "id": next(ids),
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for name, a in calls
    ]
    message = {
        "role": "assistant",
        "content": text,
        "tool_calls": tools or None,
        "refusal": refusal,
    }
    finish = finish or ("tool_calls" if tools else "stop")
    return {
        "id": "r",
        "object": "chat.completion",
        "created": 1,
        "model": "local",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107},
    }


def claude(name, arguments):
    return {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "content": [{"type": "tool_use", "id": next(ids), "name": name, "input": arguments}],
        "stop_reason": "tool_use",
        "usage": {"input_tokens": 50, "output_tokens": 5},
    }


def responses(action, checks=()):
    call = {"type": "computer_call", "id": next(ids), "call_id": next(ids), "status": "completed"}
    return {
        "id": next(ids),
        "object": "response",
        "created_at": 1,
        "model": "gpt-5.4",
        "status": "completed",
        "output": [call | {"actions": [action], "pending_safety_checks": list(checks)}],
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
    }


def played(server, manifest, model="openai:local", max_steps=20, overrides=None, **options):
    overrides = {"task": {"max_steps": max_steps}} | (overrides or {})
    with from_config(manifest, overrides=overrides) as env:
        play(
            env,
            load_agent(
                env, "model", {"model": model, "base_url": server.url, "retries": 2, **options}
            ),
        )
    return load_run(env.run_dir)


def stored(run):
    return b"".join(path.read_bytes() for path in run.path.rglob("*") if path.is_file())


BUY = ("buy", {"item": "apple"})
