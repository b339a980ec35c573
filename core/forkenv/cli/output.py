"""How the commands print."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.result import Result
from forkenv.plumbing.codec import is_numpy
from forkenv.plumbing.errors import brief


def printable(text: object) -> str:
    """Text from an agent or a world, with nothing left in it that a terminal would obey."""
    return re.sub(r"[\0-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], str(text))


def table(rows: Iterable[Sequence[object]]) -> str:
    """Rows as aligned columns."""
    cells = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def jsonable(value: Any) -> Any:
    """Plain values as strict JSON can hold them, for other programs: readable, not exact."""
    if is_numpy(value):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return list(map(jsonable, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def action_text(action: Mapping[str, Any], limit: int = 60) -> str:
    """An action in a few words: `click x=10 y=20`."""
    usual = [("type", action["type"])] + [("button", "left"), ("count", 1)] * ("button" in action)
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
    lines += [f"  error: {result.error}"] if result.error else []
    return "\n".join(printable(line).removesuffix(": ") for line in lines)


def report(result: Result, run_dir: Path | None, as_json: bool, **more: Any) -> int:
    """Print how a run ended, and return the exit status."""
    if as_json:
        print(json.dumps(jsonable(attrs.asdict(result) | {"run_dir": run_dir} | more)))
    else:
        print(f"{result_text(result)}\nrun: {run_dir}")
    return 1 if result.passed is False else 0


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
