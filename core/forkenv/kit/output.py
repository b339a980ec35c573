"""How the commands print."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.result import Result
from forkenv.plumbing.errors import brief
from forkenv.plumbing.model_apis import reply_passages
from forkenv.plumbing.secrets import hide
from forkenv.plumbing.text import jsonable, printable


def action_text(action: Mapping[str, Any], limit: int = 60) -> str:
    """An action in a few words: `click x=10 y=20`. A model's reply is given by what it calls."""
    if action["type"] == "reply" and (said := reply_passages(action.get("body"))):
        calls = [
            " ".join([str(one.tool), *(f"{k}={brief(v, limit)}" for k, v in one.data.items())])
            for one in said
            if one.part == "tool_calls"
        ]
        return printable("; ".join(calls)) or f"reply {brief(said[-1].text, limit)}"
    usual = [("type", action["type"])]
    if "button" in action:
        usual += [("button", "left"), ("count", 1)]
    fields = (f"{k}={brief(v, limit)}" for k, v in jsonable(action).items() if (k, v) not in usual)
    return " ".join([str(action["type"]), *fields])


def result_text(result: Result) -> str:
    verdict = {True: "passed", False: "failed", None: "no verdict"}[result.passed]
    lines = [f"{verdict}: reward {result.reward:g} at step {result.steps} ({result.reason})"]
    for check in result.checks:
        lines.append(
            f"  {'ok  ' if check['passed'] else 'FAIL'} {check['name']}: {check['detail']}"
        )
    lines += [f"  {name} = {brief(value)}" for name, value in result.measures.items()]
    lines += [f'  warning: intervention "{name}" never fired' for name in result.never_fired]
    if result.detail:
        lines.append(f"  the agent forfeited: {result.detail}")
    if result.error:
        lines.append(f"  error: {result.error}")
    return "\n".join(printable(hide(line)).removesuffix(": ") for line in lines)


def report(result: Result, run_dir: Path | None, as_json: bool, **more: Any) -> int:
    """Print how a run ended, and return the exit status."""
    if as_json:
        told = _hidden(jsonable(attrs.asdict(result) | more))
        print(json.dumps(told | {"run_dir": jsonable(run_dir)}))
    else:
        print(f"{result_text(result)}\nrun: {run_dir}")
    return 1 if result.passed is False else 0


def _hidden(value: Any) -> Any:
    if isinstance(value, dict):
        return {hide(key): _hidden(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_hidden, value))
    return hide(value) if isinstance(value, str) else value


@contextlib.contextmanager
def only_ours_on_stdout() -> Iterator[None]:
    """Send what drivers, agents and their children print to stderr, for the sake of `--json`."""
    sys.stdout.flush()
    real = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(real, 1)
        os.close(real)
