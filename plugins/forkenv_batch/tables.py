"""A batch's summary as printed tables, and its episodes as CSV."""

from __future__ import annotations

import collections
import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from forkenv.kit import table

Row = Sequence[object]
Named = Sequence[tuple[str, dict[str, Any]]]

LEFT_OPEN = (
    "Left open: the rate if all episodes without a result had failed, and if all had passed."
)
_ERRORS_LISTED = 5
_UNEQUAL_LISTED = 10
# Tabs and line feeds are at home in a quoted cell. A terminal or a spreadsheet obeys the others.
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")


def as_text(summary: dict[str, Any]) -> str:
    rows = summary["conditions"]
    tables = [
        rates_table("condition", [(row["condition"], row) for row in rows]),
        _attempts_table(rows),
        _with_heading(("measure", "condition"), ("values", "mean [95%]"), list(_means(summary))),
    ]
    paired = [(f"{row['condition']} - {row['baseline']}", row) for row in summary["differences"]]
    effects = [(row["effect"], row) for row in summary["effects"]]
    # Every pair of a factorial study's conditions would fill pages.
    tables.append(differences_table("effect", effects) or differences_table("paired", paired))
    tables.append(_unequal_table(effects or paired))
    tables.append(table(_remarks(summary["episodes"])))
    tasks = len({row["task"] for row in summary["tasks"]})
    if tasks > 1:
        tables.append(
            f"The intervals treat these {tasks} tasks as a sample of tasks. summary.json also has"
            " intervals for these tasks alone."
        )
    return "\n\n".join(text for text in tables if text)


def _with_heading(names: Row, figures: Row, rows: list[Row]) -> str:
    return table([[*names, *figures], *rows]) if rows else ""


def rates_table(title: str, named: Named) -> str:
    counts = ["episodes", "passed", "failed", "unjudged", "errors"]
    counts += ["missing"] * any(row["missing"] for _, row in named)
    is_open = any(row["pass_rate_range"] for _, row in named)
    heading = [title, *counts, "pass rate [95%]", *["left open"] * is_open, "mean reward"]
    rows = [
        [
            name,
            *(row[key] for key in counts),
            figure(row["pass_rate"], row["interval"], ".1%"),
            *[range_text(row["pass_rate_range"])] * is_open,
            figure(row["mean_reward"], None, ".3g"),
        ]
        for name, row in named
    ]
    return "\n".join([table([heading, *rows]), *[LEFT_OPEN] * is_open])


def differences_table(title: str, named: Named) -> str:
    heading = ("of", "pairs", "incomplete", "difference [95%]", "p")
    return _with_heading((title,), heading, list(_differences(named)))


def _unequal_table(named: Named) -> str:
    rows: list[Row] = []
    for title, row in named:
        listed, rest = row["unequal"][:_UNEQUAL_LISTED], row["unequal"][_UNEQUAL_LISTED:]
        rows += [(title, one["task"], one["seed"], ", ".join(one["differs"])) for one in listed]
        if rest:
            rows.append((title, "...", "", f"{len(rest)} more are in summary.json"))
    return _with_heading(("not held fixed, so left out of",), ("task", "seed", "differs in"), rows)


def range_text(ends: Sequence[float] | None, form: str = ".1%") -> str:
    return f"{ends[0]:{form}} to {ends[1]:{form}}" if ends else "-"


def _attempts_table(conditions: list[dict[str, Any]]) -> str:
    def cell(found: dict[str, Any], key: str) -> str:
        ends = found[f"{key}_range"]
        return f"{found[key]:.1%}" + (f" (left open: {range_text(ends)})" if ends else "")

    rows: list[Row] = [
        (row["condition"], found["k"], cell(found, "pass_at_k"), cell(found, "pass_hat_k"))
        for row in conditions
        for found in row["attempts"][1:]  # For one attempt, both are the pass rate.
    ]
    return _with_heading(("attempts", "k"), ("pass@k", "pass^k"), rows)


def _means(summary: dict[str, Any]) -> Iterator[Row]:
    for name in summary["conditions"][0]["measures"]:
        for row in summary["conditions"]:
            found = row["measures"][name]
            mean = figure(found["mean"], found["interval"], ".4g")
            yield name, row["condition"], found["values"], mean


def _differences(rows: Named) -> Iterator[Row]:
    for title, row in rows:
        yield title, "pass rate", *_difference(row, "+.1%")
        for name, found in row["measures"].items():
            yield "", name, *_difference(found, "+.4g")


def _difference(found: dict[str, Any], form: str) -> Row:
    difference = figure(found["difference"], found["interval"], form)
    p_value = figure(found["p_value"], None, ".3g")
    return found["pairs"], found["incomplete_pairs"], difference, p_value


def _remarks(episodes: list[dict[str, Any]]) -> Iterator[Row]:
    failed = [row for row in episodes if row["error"]]
    for row in failed[:_ERRORS_LISTED]:
        yield "error", row["run_dir"], row["error"]
    if len(failed) > _ERRORS_LISTED:
        yield "error", "...", "the others are in episodes.csv"
    ended = collections.Counter(row["reason"] for row in episodes if row["forfeit"])
    for reason, count in ended.items():
        yield "forfeit", reason, f"ended {count} episodes, which were judged and count"
    idle = collections.Counter(name for row in episodes for name in row["never_fired"])
    for name, count in idle.items():
        yield "warning", name, f"never fired in {count} episodes"


def figure(value: float | None, interval: Sequence[float] | None, form: str) -> str:
    if value is None:
        return "-"
    if interval is None:
        return f"{value:{form}}"
    return f"{value:{form}} [{interval[0]:{form}}, {interval[1]:{form}}]"


def as_csv(summary: dict[str, Any]) -> bytes:
    rows = [_flat(episode) for episode in summary["episodes"]]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode("utf-8", "backslashreplace")


def _flat(episode: dict[str, Any]) -> dict[str, Any]:
    row = {key: value for key, value in episode.items() if key != "held_fixed"}
    for key, prefix in (("factors", "factor"), ("measures", "measure"), ("tokens", "tokens")):
        for name, value in row.pop(key).items():
            row[f"{prefix}.{name}"] = value
    return row


def _cell(value: Any) -> Any:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    if not isinstance(value, str):
        return value
    # A spreadsheet would run such text as a formula.
    is_formula = value.lstrip(" ").startswith(tuple("=+-@\t\r\n"))
    text = _CONTROL_CHARACTER.sub(lambda found: f"\\u{ord(found[0]):04x}", value)
    return f"'{text}" if is_formula else text
