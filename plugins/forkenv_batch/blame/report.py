"""The result of `forkenv blame`, as `blame.json` holds it and as it is printed.

blame.json is written when the search ends, with paths relative to its folder. `--json` adds
`blame_dir`.

- `format` is 1. `run` and `run_id` name the run that was examined.
- `step` lost the run, and `actor` played it. Either may be null.
- `reason` says why the search ended: `fall` (one was shown), `no_fall`, `budget` or `errors`.
- `between` has the steps on either side of the fall. If those between them could not be played
  from, `step` is null. After `budget`, it is only the likeliest place.
- `p_value` allows for every look. `budget` is the most episodes that could have been played.
- `measure`, which is null for success, and `lower_is_better` say what was compared.
- `rates` has each step's `step`, `episodes`, `errors`, `rate`, `interval`, and the `rate_range`
  that errors leave open. `rate` is the share of successes or the measure's mean, and null without a
  result. `interval` is Wilson's, or Student's, which needs two results.
- `episodes` has each continuation's `step`, `seed`, `value`, `error` and `run_dir`, in order.
"""

from __future__ import annotations

import collections
import statistics
import textwrap
from collections.abc import Sequence
from typing import Any

import attrs

from forkenv import Run
from forkenv.kit import action_text, table
from forkenv_batch.blame.search import Finding
from forkenv_batch.figures import open_range
from forkenv_batch.intervals import mean_interval, wilson
from forkenv_batch.tables import LEFT_OPEN, figure, range_text

FORMAT = 1
_BAR_WIDTH = 10
_ERRORS_LISTED = 5


@attrs.frozen
class Episode:
    step: int
    seed: int
    value: float | None
    """1 or 0 for success, or the measure. None after an error."""
    error: str | None
    run_dir: str


def report(
    saved: Run, finding: Finding, episodes: Sequence[Episode], measure: str | None
) -> dict[str, Any]:
    by_step = collections.defaultdict(list)
    for episode in episodes:
        by_step[episode.step].append(episode.value)
    rates = [_rate(step.number, by_step[step.number], measure) for step in saved.steps]
    reason, step = finding.reason, None
    if reason == "fall" and finding.between:
        before, after = finding.between
        step = after if after == before + 1 else None
    elif any(row["errors"] and row["rate"] is None for row in rates):
        reason = "errors"  # The fall may be at a step of which nothing is known.
    return {
        "format": FORMAT,
        "run_id": saved.id,
        "step": step,
        "actor": None if step is None else saved.actor_of(step),
        "reason": reason,
        "between": finding.between,
        "p_value": finding.p_value,
        "measure": measure,
        "rates": rates,
        "episodes": [attrs.asdict(episode) for episode in episodes],
    }


def _rate(step: int, values: Sequence[float | None], measure: str | None) -> dict[str, Any]:
    known = [value for value in values if value is not None]
    interval = None
    if known and measure is None:
        interval = wilson(sum(known), len(known))
    elif known:
        interval = mean_interval(known)
    errors = len(values) - len(known)
    return {
        "step": step,
        "episodes": len(values),
        "errors": errors,
        "rate": statistics.fmean(known) if known else None,
        "interval": interval,
        "rate_range": None if measure else open_range(known.count(1), known.count(0), errors),
    }


def as_text(content: dict[str, Any], saved: Run) -> str:
    measure = content["measure"]
    rows = [("", "step", "actions", "episodes", "errors", f"{measure or 'success'} [95%]", "")]
    for row in content["rates"]:
        actions = "; ".join(action_text(one, 24) for one in saved.steps[row["step"]].asked)
        if actor := saved.steps[row["step"]].actor:
            actions = f"{actor}: {actions}"
        actions = textwrap.shorten(actions, 60, placeholder=" ...")
        mark = ">" if row["step"] == content["step"] else ""
        bar = "" if measure else "#" * round(_BAR_WIDTH * (row["rate"] or 0))
        rate = figure(row["rate"], row["interval"], ".3g" if measure else ".0%")
        if row["rate_range"]:
            rate += f", left open: {range_text(row['rate_range'], '.0%')}"
        rows.append((mark, row["step"], actions, row["episodes"], row["errors"], rate, bar))
    failed = [one for one in content["episodes"] if one["error"]]
    errors = table(("error", one["run_dir"], one["error"]) for one in failed[:_ERRORS_LISTED])
    spent = f"It took {len(content['episodes'])} episodes, of at most {content['budget']}."
    is_open = any(row["rate_range"] for row in content["rates"])
    blocks = [table(rows), LEFT_OPEN * is_open, errors, f"{_conclusion(content)}\n{spent}"]
    return "\n\n".join(block for block in blocks if block)


def _conclusion(content: dict[str, Any]) -> str:
    reason, between = content["reason"], content["between"]
    if content["step"] is not None:
        by = f", by {content['actor']}," if content["actor"] else ""
        return f"Step {content['step']}{by} lost the run (p = {content['p_value']:.2g})."
    if reason == "fall":
        return (
            f"One of the steps {between[0] + 1} to {between[1]} lost the run"
            f" (p = {content['p_value']:.2g}). The steps in between could not be played from."
        )
    if reason == "errors":
        return "No step is blamed: from some steps, every episode ended in an error."
    if reason == "budget":
        likeliest = f" Step {between[1]} is the likeliest." if between else ""
        return f"No fall is significant yet.{likeliest} Run it again with a larger -n to go on."
    if content["measure"] is None and not any(row["rate"] for row in content["rates"]):
        return "No step is blamed: this agent succeeded from none of them, not even the first."
    return "No step is blamed: the agent does not do much worse after any of them."
