"""Compare the agents of two batches, on the episodes that share task, seed and condition."""

from __future__ import annotations

import argparse
import collections
import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from forkenv import InputError
from forkenv.kit import structure
from forkenv_batch import figures
from forkenv_batch.folder import BatchFolder
from forkenv_batch.job import Outcome
from forkenv_batch.summary import numeric_measures, paired, passed, summarise
from forkenv_batch.tables import differences_table, rates_table

log = logging.getLogger(__name__)

_OF_THE_AGENT = ("agent", "agent_options", "the agent's file", "history")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", type=Path, metavar="BATCH", help="the baseline")
    parser.add_argument("other", type=Path, metavar="BATCH", help="differences are this less that")
    parser.add_argument("--json", action="store_true", help="print the result as one JSON object")


def run(arguments: argparse.Namespace) -> int:
    folders = [BatchFolder(path.absolute()) for path in (arguments.baseline, arguments.other)]
    headers = [folder.header() for folder in folders]
    outcomes = [folder.outcomes() for folder in folders]
    for folder in folders:
        if (folder.path / "blame.json").exists():
            raise InputError(f"{folder.path} is the folder of a blame, and not of a batch")
    content = compare(*outcomes)
    if not content["conditions"]:
        raise InputError("no episode of one batch has the task, seed and condition of the other's")
    content["also_changed"] = besides_the_agent(headers[0].facts, headers[1].facts)
    if content["also_changed"]:
        log.warning("More than the agent differs: %s", ", ".join(content["also_changed"]))
    content["batches"] = [
        {"path": str(folder.path), "conditions": summarise(own, header.plan)["conditions"]}
        for folder, header, own in zip(folders, headers, outcomes, strict=True)
    ]
    names = [str(arguments.baseline), str(arguments.other)]
    print(json.dumps(content) if arguments.json else _as_text(content, names))
    return 3 if any(one.error for own in outcomes for one in own) else 0


def compare(baseline: Sequence[Outcome], other: Sequence[Outcome]) -> dict[str, Any]:
    """`other` less `baseline`, under each condition that they share and over all of those."""
    measures = numeric_measures([*baseline, *other])
    shared = {_key(one) for one in baseline} & {_key(one) for one in other}
    names = list(dict.fromkeys(one.condition for one in other if _key(one) in shared))
    rows = []
    for name in names:
        ours, theirs = (
            [one for one in side if one.condition == name] for side in (other, baseline)
        )
        rows.append({"condition": name, **paired(ours, theirs, measures, check_held_fixed=False)})
    return {
        "conditions": rows,
        "overall": _overall(baseline, other, names) if len(rows) > 1 else None,
    }


def compare_stored(batches: Sequence[tuple[Any, list[Any]]]) -> dict[str, Any] | None:
    """For the viewer: the facts and outcomes of two batches. None unless only the agent differs."""
    facts = [structure(one, dict[str, str]) for one, _ in batches]
    if besides_the_agent(*facts) or all(facts[0].get(k) == facts[1].get(k) for k in _OF_THE_AGENT):
        return None
    content = compare(*(structure(outcomes, list[Outcome]) for _, outcomes in batches))
    return content if content["conditions"] else None


def besides_the_agent(first: dict[str, str], second: dict[str, str]) -> list[str]:
    """The facts that both batches have and that differ, but for those of the agent."""
    return [k for k in first if k not in _OF_THE_AGENT and second.get(k, first[k]) != first[k]]


def _key(outcome: Outcome) -> tuple[str, int, str]:
    return outcome.task, outcome.seed, outcome.condition


def _overall(
    baseline: Sequence[Outcome], other: Sequence[Outcome], conditions: Sequence[str]
) -> dict[str, Any]:
    """The conditions of one task and seed share a world, so together they give one value."""
    ours, theirs = ({_key(one): passed(one) for one in side} for side in (other, baseline))
    blocks = collections.defaultdict(list)
    for key in ours | theirs:
        if key[2] in conditions:
            blocks[key[:2]].append((ours.get(key), theirs.get(key)))
    by_task = collections.defaultdict(list)
    for (task, _), block in blocks.items():
        differences = [a - b for a, b in block if a is not None and b is not None]
        if len(differences) == len(block):
            by_task[task].append(sum(differences) / len(block))
    found = figures.within_one(figures.mean_difference(by_task))
    return found | {"incomplete_pairs": len(blocks) - found["pairs"], "measures": {}}


def _as_text(content: dict[str, Any], names: Sequence[str]) -> str:
    rates = [
        (f"{name}: {row['condition']}", row)
        for name, batch in zip(names, content["batches"], strict=True)
        for row in batch["conditions"]
    ]
    differences = [(row["condition"], row) for row in content["conditions"]]
    if content["overall"]:
        differences.append(("all conditions", content["overall"]))
    title = f"{names[1]} - {names[0]}"
    return f"{rates_table('batch', rates)}\n\n{differences_table(title, differences)}"
