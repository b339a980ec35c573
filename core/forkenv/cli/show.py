"""Print a run's steps and result, and check its files."""

from __future__ import annotations

import argparse
import json
import shlex
from typing import Any

import attrs

from forkenv.contract.result import Result
from forkenv.contract.values import PICTURES
from forkenv.engine.run import Run, load_run
from forkenv.kit.output import action_text, result_text
from forkenv.plumbing.errors import NotResumable, RecordError
from forkenv.plumbing.text import jsonable, printable, table
from forkenv.record.steps import Step
from forkenv.restore.resume import check_inputs

_FIELDS = (
    *("actor", "asked", "executed", "results", "reward", "reason", "fired", "hosts"),
    *("settled", "settling", "waited_for", "state", "notes"),
)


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
    has_ended, result = _ending(saved)
    if arguments.json:
        summary = attrs.asdict(result) if result else {"steps": saved.steps.last}
        about = {"run_dir": saved.path, "header": attrs.asdict(saved.header), "problems": problems}
        print(json.dumps(jsonable(summary | about)))
    else:
        rows = [_row(step, saved.steps.first) for step in saved.steps]
        print(table(_about(saved)), end="\n\n")
        print(table([("step", "action", "reward", "notes"), *rows]), end="\n\n")
        if result:
            print(result_text(result))
        else:
            print("no result: damaged" if has_ended else "no ending: still running, or killed")
        for problem in problems:
            print(f"problem: {printable(problem)}")
    # A killed run may lack its last pictures; that is said, and is no damage.
    return RecordError.exit_status if problems and has_ended else 0


def _ending(saved: Run) -> tuple[bool, Result | None]:
    """Whether the run has ended, and its result if that can be read and its steps bear it out."""
    try:
        result = saved.result
        if result and result.reason != "error":
            saved.step()
    except RecordError:  # `problems` has the message.
        return True, None
    return result is not None, result


def _about(saved: Run) -> list[tuple[str, object]]:
    rows: list[tuple[str, object]] = [
        ("task", f"{saved.task_id}: {saved.instruction}"),
        ("driver", saved.driver),
        ("seed", saved.seed),
    ]
    if saved.parameters:
        rows.append(("parameters", json.dumps(jsonable(saved.parameters), ensure_ascii=False)))
    if saved.condition:
        rows.append(("condition", saved.condition))
    if parent := saved.parent:
        rows.append(("parent", f"{parent.id} ({parent.path}) at step {parent.step}"))
    if saved.header.proof:
        rows.append(("restored", saved.header.proof))
    return [*rows, ("resume", _how_to_resume(saved))]


def _how_to_resume(saved: Run) -> str:
    if saved.inspect_only:
        return f"no, it can only be inspected: {saved.inspect_only}"
    try:
        check_inputs(saved.path, saved.header)
    except NotResumable as error:
        return f"not as it is: {error}"
    return f"forkenv resume {shlex.quote(str(saved.path))} --step N"


def _row(step: Step, first: int) -> tuple[object, ...]:
    asked, executed = ("; ".join(map(action_text, batch)) for batch in (step.asked, step.executed))
    notes = []
    if executed != asked:
        notes.append(f"executed: {executed or 'nothing'}")
    notes += [f"refused: {result['error']}" for result in step.results if not result["ok"]]
    notes += [f"fired: {name}" for name in step.fired]
    notes += [f"reached {host}" for host in step.hosts]
    notes += [f"may not reach {host}" for host in step.refused_hosts]
    if step.settling in ("assumed", "timed out"):
        notes.append(f"settling {step.settling}: {step.waited_for or 'the world'}")
    if step.number == first:
        asked = "(restore)" if first else "(reset)"
    asked = asked or "(no action)"
    return (
        step.number,
        f"{step.actor}: {asked}" if step.actor else asked,
        f"{step.reward:g}",
        "; ".join(notes),
    )


def _whole(step: Step) -> dict[str, Any]:
    whole = {"step": step.number} | {name: getattr(step, name) for name in _FIELDS}
    for name, shown in (("observation", False), ("shown", True)):
        seen = getattr(step, name)
        whole[name] = seen | {key: step.picture(key, shown) for key in PICTURES if key in seen}
    return whole
