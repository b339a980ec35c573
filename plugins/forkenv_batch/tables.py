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

_ERRORS_LISTED = 5
# Tabs and line feeds are at home in a quoted cell. A terminal or a spreadsheet obeys the others.
_CONTROL_CHARACTER = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")


def as_text(summary: dict[str, Any]) -> str:
    tables = [
        _with_heading(
            ("condition", "episodes", "passed", "failed", "unjudged", "errors"),
            ("pass rate [95%]", "mean reward"),
            list(_rates(summary)),
        ),
        _with_heading(("measure", "condition"), ("values", "mean [95%]"), list(_means(summary))),
    ]
    compared = ("of", "pairs", "incomplete", "difference [95%]", "p")
    paired = [(f"{row['condition']} - {row['baseline']}", row) for row in summary["differences"]]
    effects = [(row["effect"], row) for row in summary["effects"]]
    if effects:  # Every pair of a factorial study's conditions would fill pages.
        tables.append(_with_heading(("effect",), compared, list(_differences(effects))))
    else:
        tables.append(_with_heading(("paired",), compared, list(_differences(paired))))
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


def _rates(summary: dict[str, Any]) -> Iterator[Row]:
    counts = ("condition", "episodes", "passed", "failed", "unjudged", "errors")
    for row in summary["conditions"]:
        rate = _figure(row["pass_rate"], row["interval"], ".1%")
        yield [*(row[key] for key in counts), rate, _figure(row["mean_reward"], None, ".3g")]


def _means(summary: dict[str, Any]) -> Iterator[Row]:
    for name in summary["conditions"][0]["measures"]:
        for row in summary["conditions"]:
            found = row["measures"][name]
            mean = _figure(found["mean"], found["interval"], ".4g")
            yield name, row["condition"], found["values"], mean


def _differences(rows: list[tuple[str, dict[str, Any]]]) -> Iterator[Row]:
    for title, row in rows:
        yield title, "pass rate", *_difference(row, "+.1%")
        for name, found in row["measures"].items():
            yield "", name, *_difference(found, "+.4g")


def _difference(found: dict[str, Any], form: str) -> Row:
    difference = _figure(found["difference"], found["interval"], form)
    p_value = _figure(found["p_value"], None, ".3g")
    return found["pairs"], found["incomplete_pairs"], difference, p_value


def _remarks(episodes: list[dict[str, Any]]) -> Iterator[Row]:
    failed = [row for row in episodes if row["error"]]
    for row in failed[:_ERRORS_LISTED]:
        yield "error", row["run_dir"], row["error"]
    if len(failed) > _ERRORS_LISTED:
        yield "error", "...", "the others are in episodes.csv"
    idle = collections.Counter(name for row in episodes for name in row["never_fired"])
    for name, count in idle.items():
        yield "warning", name, f"never fired in {count} episodes"


def _figure(value: float | None, interval: Sequence[float] | None, form: str) -> str:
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
    row = dict(episode)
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
