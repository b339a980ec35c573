"""The figures for one set of episodes: a rate, a mean, or a paired difference of either.

Each takes its values grouped by task. With several tasks, `interval` treats them as a sample of
tasks, and `interval_these_tasks` as the only tasks of interest. The first is never the narrower.
"""

from __future__ import annotations

import collections
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from forkenv_batch.intervals import (
    Estimate,
    Interval,
    clustered_wilson,
    mcnemar,
    mean_interval,
    paired_difference,
    wilson,
)

ByTask = Mapping[str, Sequence[float]]


def rate(passes: ByTask) -> dict[str, Any]:
    """Of ones for passed and zeros for failed."""
    values = _all(passes)
    if not values:
        return {"pass_rate": None, "interval": None, "interval_these_tasks": None}
    plain = wilson(sum(values), len(values))
    return {
        "pass_rate": statistics.fmean(values),
        "interval": clustered_wilson(list(passes.values())) if len(passes) > 1 else plain,
        "interval_these_tasks": plain,
    }


def open_range(passed: int, failed: int, unknown: int) -> Interval | None:
    """The pass rates if the episodes without a result had all failed, and if all had passed."""
    total = passed + failed + unknown
    return (passed / total, (passed + unknown) / total) if unknown else None


def repeated_attempts(tasks: Sequence[tuple[int, int, int]]) -> list[dict[str, Any]]:
    """pass@k and pass^k, given each task's passed, failed and unknown attempts.

    They are the chances that any, and that all, of k attempts pass, averaged over the tasks.
    """

    def any_passes(k: int, passed: int, failed: int) -> float:
        return 1 - all_pass(k, failed, passed)

    def all_pass(k: int, passed: int, failed: int) -> float:
        return math.comb(passed, k) / math.comb(passed + failed, k)

    fewest = min((passed + failed for passed, failed, _ in tasks), default=0)
    rows = []
    for k in sorted({2**power for power in range(fewest.bit_length())} | {fewest} - {0}):
        row: dict[str, Any] = {"k": k}
        for name, chance in (("pass_at_k", any_passes), ("pass_hat_k", all_pass)):
            row[name] = statistics.fmean(chance(k, p, f) for p, f, _ in tasks)
            low = statistics.fmean(chance(k, p, f + u) for p, f, u in tasks)
            high = statistics.fmean(chance(k, p + u, f) for p, f, u in tasks)
            row[f"{name}_range"] = (low, high) if any(u for *_, u in tasks) else None
        rows.append(row)
    return rows


def mean(by_task: ByTask) -> dict[str, Any]:
    values = _all(by_task)
    plain = mean_interval(values)
    return {
        "values": len(values),
        "mean": statistics.fmean(values) if values else None,
        "interval": _over_tasks(plain, by_task),
        "interval_these_tasks": plain,
    }


def mean_difference(differences: ByTask) -> dict[str, Any]:
    """The paired t-test, given each pair's difference."""
    values = _all(differences)
    if len(values) < 2:
        return _difference(differences, None, None)
    estimate = Estimate.of(values)
    interval = estimate.interval if estimate.has_spread else None
    return _difference(differences, interval, estimate.p_value)


def rate_difference(pairs: Mapping[str, Sequence[tuple[float, float]]]) -> dict[str, Any]:
    """Each pair is (treated, baseline), with 1 for passed and 0 for failed."""
    cells = collections.Counter(pair for of_task in pairs.values() for pair in of_task)
    gained, lost = cells[1, 0], cells[0, 1]
    differences = {task: [a - b for a, b in of_task] for task, of_task in pairs.items()}
    if not cells:
        return _difference(differences, None, None) | {"gained": 0, "lost": 0}
    plain = paired_difference(gained, lost, cells.total())
    figures = within_one(_difference(differences, plain, mcnemar(gained, lost)))
    return figures | {"gained": gained, "lost": lost}


def within_one(difference: dict[str, Any]) -> dict[str, Any]:
    """Student's interval may reach further than two rates can differ."""
    intervals = {key: difference[key] for key in ("interval", "interval_these_tasks")}
    return difference | {k: (max(v[0], -1.0), min(v[1], 1.0)) for k, v in intervals.items() if v}


def _difference(by_task: ByTask, plain: Interval | None, p_value: float | None) -> dict[str, Any]:
    values = _all(by_task)
    interval, over_tasks = _over_tasks(plain, by_task), p_value
    if p_value is not None and len(by_task) > 1:
        clustered = Estimate.clustered(list(by_task.values()))
        over_tasks = max(p_value, clustered.p_value)
        if not clustered.has_spread and clustered.mean and clustered.p_value > 0.05:
            interval = None  # That is the sign test, which so few tasks give no interval.
    return {
        "pairs": len(values),
        "difference": statistics.fmean(values) if values else None,
        "interval": interval,
        "p_value": over_tasks,
        "interval_these_tasks": plain,
        "p_value_these_tasks": p_value,
    }


def _over_tasks(plain: Interval | None, by_task: ByTask) -> Interval | None:
    """A few tasks that happen to agree give a clustered error near 0, which proves nothing."""
    if plain is None or len(by_task) < 2:
        return plain
    low, high = Estimate.clustered(list(by_task.values())).interval
    return min(low, plain[0]), max(high, plain[1])


def _all(by_task: ByTask) -> list[float]:
    return [value for values in by_task.values() for value in values]
