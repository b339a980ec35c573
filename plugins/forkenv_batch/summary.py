"""A batch's outcomes as pass rates, paired differences, tables and CSV."""

from __future__ import annotations

import collections
import csv
import io
import itertools
import json
import statistics
from collections.abc import Sequence
from typing import Any

import attrs

from forkenv.kit import table
from forkenv_batch.intervals import mcnemar, paired_difference, wilson
from forkenv_batch.job import Outcome

_JUDGED = ("passed", "failed")
_ERRORS_LISTED = 5


def summarise(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    groups: dict[str, list[Outcome]] = collections.defaultdict(list)
    by_task: dict[tuple[str, str], list[Outcome]] = collections.defaultdict(list)
    for outcome in outcomes:
        groups[outcome.condition].append(outcome)
        by_task[outcome.task, outcome.condition].append(outcome)
    return {
        "conditions": [{"condition": name, **_rates(group)} for name, group in groups.items()],
        "tasks": [
            {"task": t, "condition": c, **_rates(group)} for (t, c), group in by_task.items()
        ],
        "differences": [
            {"condition": name, "baseline": base, **_paired(groups[name], groups[base])}
            for base, name in itertools.combinations(groups, 2)
        ],
        "episodes": [attrs.asdict(outcome) for outcome in outcomes],
    }


def _rates(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    counts = collections.Counter(outcome.status for outcome in outcomes)
    judged = counts["passed"] + counts["failed"]
    rewards = [outcome.reward for outcome in outcomes if outcome.reward is not None]
    return {
        "episodes": len(outcomes),
        "passed": counts["passed"],
        "failed": counts["failed"],
        "unjudged": counts["unjudged"],
        "errors": counts["error"],
        "pass_rate": counts["passed"] / judged if judged else None,
        "interval": wilson(counts["passed"], judged) if judged else None,
        "mean_reward": statistics.fmean(rewards) if rewards else None,
    }


def _paired(treated: Sequence[Outcome], baseline: Sequence[Outcome]) -> dict[str, Any]:
    first, second = ({(o.task, o.seed): o.status for o in side} for side in (treated, baseline))
    pairs = collections.Counter((first.get(key), second.get(key)) for key in first | second)
    both, gained, lost, neither = (pairs[cell] for cell in itertools.product(_JUDGED, repeat=2))  # type: ignore[index]
    complete = both + gained + lost + neither
    return {
        "pairs": complete,
        "incomplete_pairs": pairs.total() - complete,
        "gained": gained,
        "lost": lost,
        "difference": (gained - lost) / complete if complete else None,
        "interval": paired_difference(both, gained, lost, neither) if complete else None,
        "p_value": mcnemar(gained, lost) if complete else None,
    }


def as_text(summary: dict[str, Any]) -> str:
    def share(value: float | None, interval: Sequence[float] | None, form: str) -> str:
        return f"{value:{form}} [{interval[0]:{form}}, {interval[1]:{form}}]" if interval else "-"

    def number(value: float | None) -> str:
        return "-" if value is None else f"{value:.3g}"

    counts = ("episodes", "passed", "failed", "unjudged", "errors")
    rates = [("condition", *counts, "pass rate [95%]", "mean reward")] + [
        (
            row["condition"],
            *map(row.get, counts),
            share(row["pass_rate"], row["interval"], ".1%"),
            number(row["mean_reward"]),
        )
        for row in summary["conditions"]
    ]
    paired = [
        (
            f"{row['condition']} - {row['baseline']}",
            row["pairs"],
            row["incomplete_pairs"],
            share(row["difference"], row["interval"], "+.1%"),
            number(row["p_value"]),
        )
        for row in summary["differences"]
    ]
    blocks = [table(rates)]
    if paired:
        blocks.append(table([("paired", "pairs", "incomplete", "difference [95%]", "p"), *paired]))
    episodes = summary["episodes"]
    errors = [("error", row["run_dir"], row["error"]) for row in episodes if row["error"]]
    idle = collections.Counter(name for row in episodes for name in row["never_fired"])
    notes = [("warning", name, f"never fired in {count} episodes") for name, count in idle.items()]
    more = [("error", "...", "the others are in episodes.csv")] * (len(errors) > _ERRORS_LISTED)
    return "\n\n".join(filter(None, [*blocks, table(errors[:_ERRORS_LISTED] + more + notes)]))


def as_csv(summary: dict[str, Any]) -> bytes:
    rows = []
    for episode in map(dict, summary["episodes"]):
        nested = {"measure": episode.pop("measures"), "tokens": episode.pop("tokens")}
        flat = {f"{kind}.{name}": v for kind, part in nested.items() for name, v in part.items()}
        rows.append({key: _cell(value) for key, value in (episode | flat).items()})
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(itertools.chain(*rows))))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8", "backslashreplace")


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    return f"'{value}" if is_formula else value
