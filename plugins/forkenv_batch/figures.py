"""The figures for one set of episodes: a rate, a mean, or a paired difference of either.

Each takes its values grouped by task. With several tasks, `interval` treats them as a sample of
tasks, and `interval_these_tasks` as the only tasks of interest. The first is never the narrower.
"""

from __future__ import annotations

import collections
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
    both, gained, lost, neither = cells[1, 1], cells[1, 0], cells[0, 1], cells[0, 0]
    differences = {task: [a - b for a, b in of_task] for task, of_task in pairs.items()}
    if not cells:
        return _difference(differences, None, None) | {"gained": 0, "lost": 0}
    plain = paired_difference(both, gained, lost, neither)
    figures = _difference(differences, plain, mcnemar(gained, lost))
    low, high = figures["interval"]
    return figures | {"interval": (max(low, -1.0), min(high, 1.0)), "gained": gained, "lost": lost}


def _difference(by_task: ByTask, plain: Interval | None, p_value: float | None) -> dict[str, Any]:
    values = _all(by_task)
    over_tasks = p_value
    if p_value is not None and len(by_task) > 1:
        over_tasks = max(p_value, Estimate.clustered(list(by_task.values())).p_value)
    return {
        "pairs": len(values),
        "difference": statistics.fmean(values) if values else None,
        "interval": _over_tasks(plain, by_task),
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
