"""Check a driver against the contract, on a manifest's tasks. It makes no model request."""

from __future__ import annotations

import argparse
import collections
import json
import textwrap
from pathlib import Path

import attrs

from forkenv.check.report import Finding
from forkenv.check.runner import DEFAULT_TIMEOUT_S, START_FACTOR, check
from forkenv.kit.arguments import add_manifest_arguments, overrides_from, positive
from forkenv.manifest.formats import list_tasks
from forkenv.plumbing.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_manifest_arguments(parser)
    parser.add_argument("--task", metavar="ID", help="default: each of the manifest's tasks")
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write the result as JSON")
    parser.add_argument(
        "--restore-points",
        type=step_numbers,
        metavar="N,N,...",
        help="check restoration only at these steps; -1 is the last. Default: at every step",
    )
    parser.add_argument(
        "--timeout",
        type=positive(float),
        default=DEFAULT_TIMEOUT_S,
        metavar="SECONDS",
        help=f"for each hook call, {START_FACTOR} times that for a start (default %(default)g)",
    )


def step_numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def run(arguments: argparse.Namespace) -> int:
    findings, costs = [], {}
    for task_id in [arguments.task] if arguments.task else list_tasks(arguments.manifest):
        print(f"task {printable(task_id)}", flush=True)
        report = check(
            arguments.manifest,
            task_id,
            overrides=overrides_from(arguments),
            restore_points=arguments.restore_points,
            timeout_s=arguments.timeout,
            on_finding=_print,
        )
        findings += [attrs.asdict(finding) | {"task": task_id} for finding in report.checks]
        costs[task_id] = report.costs_ms
        if medians := [f"{hook} {cost:.3g} ms" for hook, cost in report.costs_ms.items()]:
            print(f"  median cost: {', '.join(medians)}")
    counts = collections.Counter(finding["status"] for finding in findings)
    passed = not counts["fail"]
    print(
        f"{'OK' if passed else 'NOT OK'}: {counts['pass']} checks pass, {counts['fail']} fail,"
        f" {counts['skipped']} are skipped"
    )
    if arguments.report:
        arguments.report.parent.mkdir(parents=True, exist_ok=True)
        summary = {"passed": passed, "checks": findings, "costs_ms": costs}
        arguments.report.write_text(json.dumps(summary, indent=2) + "\n")
    return 0 if passed else 1


def _print(finding: Finding) -> None:
    detail = "\n".join(map(printable, finding.detail.splitlines()))
    if finding.status == "fail":
        print(f"  FAIL     {finding.name}\n{textwrap.indent(detail, ' ' * 13)}", flush=True)
    else:
        print(f"  {finding.status:<8} {finding.name:<32} {detail}".rstrip(), flush=True)
