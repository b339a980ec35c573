"""Print a run's steps and result, and check its files."""

from __future__ import annotations

import argparse
import json
import shlex
from typing import Any

import attrs

from forkenv.cli.output import action_text, jsonable, printable, result_text, table
from forkenv.engine.run import Run, load_run
from forkenv.plumbing.errors import RecordError
from forkenv.record.steps import Step

_FIELDS = ("asked", "executed", "results", "reward", "reason", "fired", "settled", "state", "notes")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--step", type=int, metavar="N", help="print all of one step, as JSON")
    parser.add_argument("--json", action="store_true", help="print the run as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    saved = load_run(arguments.run)
    if arguments.step is not None:
        print(json.dumps(jsonable(_whole(saved.step(arguments.step))), indent=2))
        return 0
    problems = saved.problems()
    if arguments.json:
        summary = attrs.asdict(saved.result) if saved.result else {"steps": saved.steps.last}
        about = {"run_dir": saved.path, "header": attrs.asdict(saved.header), "problems": problems}
        print(json.dumps(jsonable(summary | about)))
    else:
        print(table(_about(saved)), end="\n\n")
        print(table([("step", "action", "reward", "notes"), *map(_row, saved.steps)]), end="\n\n")
        print(result_text(saved.result) if saved.result else "no ending: still running, or killed")
        for problem in problems:
            print(f"problem: {printable(problem)}")
    # A killed run may lack its last pictures; that is said, and is no damage.
    return RecordError.exit_status if problems and saved.result else 0


def _about(saved: Run) -> list[tuple[str, object]]:
    parent, path = saved.parent, shlex.quote(str(saved.path))
    inspect_only = saved.inspect_only and f"no, it can only be inspected: {saved.inspect_only}"
    rows = {
        "task": f"{saved.task_id}: {saved.instruction}",
        "driver": saved.driver,
        "seed": saved.seed,
        "condition": saved.condition,
        "parent": parent and f"{parent.id} ({parent.path}) at step {parent.step}",
        "restored": saved.header.proof,
        "resume": inspect_only or f"forkenv resume {path} --step N",
    }
    return [(name, value) for name, value in rows.items() if value is not None]


def _row(step: Step) -> tuple[object, ...]:
    asked, executed = ("; ".join(map(action_text, batch)) for batch in (step.asked, step.executed))
    notes = [f"executed: {executed or 'nothing'}"] if executed != asked else []
    notes += [f"refused: {result['error']}" for result in step.results if not result["ok"]]
    notes += [f"fired: {name}" for name in step.fired]
    nothing = "(no action)" if "reward" in step._line else "(restore)" if step.number else "(reset)"
    return step.number, asked or nothing, f"{step.reward:g}", "; ".join(notes)


def _whole(step: Step) -> dict[str, Any]:
    whole = {"step": step.number} | {name: getattr(step, name) for name in _FIELDS}
    for name, shown in (("observation", False), ("shown", True)):
        seen = getattr(step, name)
        files = {
            key: step.picture(key, shown) for key in ("screen", "camera", "depth") if key in seen
        }
        whole[name] = seen | files
    return whole
