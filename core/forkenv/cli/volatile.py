"""Play a task several times, and print the volatile rules that cover what differed."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence

from forkenv.check.volatility import find_volatile
from forkenv.contract.values import Volatile
from forkenv.kit.arguments import add_manifest_arguments, overrides_from
from forkenv.kit.output import only_ours_on_stdout
from forkenv.manifest.formats import read_document
from forkenv.planning.preflight import preflight
from forkenv.plumbing.errors import InputError
from forkenv.plumbing.secrets import hide
from forkenv.plumbing.structuring import unstructure
from forkenv.plumbing.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    add_manifest_arguments(parser)
    parser.add_argument("--task", metavar="ID", help="needed if the manifest has several")
    parser.add_argument("--seed", type=int, metavar="N", help="default: the task's")
    parser.add_argument(
        "-n", "--plays", type=int, default=3, metavar="N", help="in each round (default 3)"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.plays < 2:
        raise InputError(f"a comparison takes at least 2 plays, not {arguments.plays}")
    with only_ours_on_stdout():
        plan = preflight(
            read_document(arguments.manifest, arguments.task, overrides_from(arguments))
        )
        task = plan.manifest.task
        if not task.actions:
            print("The task lists no actions, so only its start is compared.")
        seed = task.seed if arguments.seed is None else arguments.seed
        found = find_volatile(plan, seed, arguments.plays)
    print(hide(_as_toml(found.rules)))
    left = ", ".join(found.compared) or "nothing"
    print(f"With these rules, a proof compares {left}.", file=sys.stderr)
    for path, difference in found.uncovered.items():
        print(f"not covered: {printable(path)}: {printable(difference)}", file=sys.stderr)
    if found.uncovered:
        print('Rules cannot mend this. Try machine = "gvisor".', file=sys.stderr)
    return 1 if found.uncovered else 0


def _as_toml(rules: Sequence[Volatile]) -> str:
    rows = [
        f"    {{ {key} = {_toml_value(value)} }},\n"
        for rule in rules
        for key, value in unstructure(rule).items()
    ]
    listed = f"[\n{''.join(rows)}]" if rows else "[]"
    return f"[environment]\nvolatile = {listed}"


def _toml_value(value: object) -> str:
    if isinstance(value, str) and "\\" in value and "'" not in value and value.isprintable():
        return f"'{value}'"  # Without doubled backslashes.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
