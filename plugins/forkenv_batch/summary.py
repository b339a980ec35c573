"""A batch's outcomes as `summary.json` holds them: rates, means, differences and effects."""

from __future__ import annotations

import collections
import itertools
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import attrs

from forkenv.kit import structure
from forkenv_batch import figures, held_fixed
from forkenv_batch.factors import Contrast, contrasts
from forkenv_batch.job import CONTROL, Outcome
from forkenv_batch.plan import Plan

K = TypeVar("K")
Read = Callable[[Outcome], float | None]
"""Gives an episode's number, or None if it has none."""


def summarise(outcomes: Sequence[Outcome], plan: Plan | None = None) -> dict[str, Any]:
    """An episode of the plan that has no outcome is missing."""
    plan = plan or Plan()
    played = {(outcome.task, outcome.condition, outcome.seed) for outcome in outcomes}
    missing = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    for task, name, _ in set(plan.episodes()) - played:
        missing[name][task] += 1
    levels = {CONTROL: {}, **plan.conditions, **{o.condition: o.factors for o in outcomes}}
    place = {name: number for number, name in enumerate(levels)}
    outcomes = sorted(outcomes, key=lambda one: (one.task, one.seed, place[one.condition]))
    by_condition = _grouped(outcomes, lambda outcome: outcome.condition)
    by_task = _grouped(outcomes, lambda outcome: (outcome.task, outcome.condition))
    names = [name for name in levels if name in by_condition or name in missing]
    cells = {*by_task, *((task, name) for name in missing for task in missing[name])}
    measures = numeric_measures(outcomes)
    return {
        "conditions": [
            {"condition": name, **describe(by_condition[name], missing[name], measures)}
            for name in names
        ],
        "tasks": [
            {
                "task": task,
                "condition": name,
                **describe(by_task[task, name], {task: missing[name][task]}, measures),
            }
            for task, name in sorted(cells, key=lambda cell: (cell[0], place[cell[1]]))
        ],
        "differences": [
            {
                "condition": name,
                "baseline": base,
                **paired(by_condition[name], by_condition[base], measures),
            }
            for base, name in itertools.combinations(names, 2)
        ],
        "effects": [_effect(one, outcomes, measures) for one in contrasts(levels, names)],
        "episodes": [attrs.asdict(outcome) for outcome in outcomes],
    }


def summarise_stored(plan: Any, outcomes: list[Any]) -> dict[str, Any]:
    """For the viewer, which has read the folder itself. Raises `ValueError` if that is damaged."""
    return summarise(structure(outcomes, list[Outcome]), structure(plan, Plan))


def describe(
    outcomes: Sequence[Outcome], missing: Mapping[str, int], measures: Mapping[str, Read]
) -> dict[str, Any]:
    """`missing` counts, by task, the episodes that were planned and have no outcome."""
    by_task = {task: collections.Counter(missing=count) for task, count in missing.items()}
    for outcome in outcomes:
        by_task.setdefault(outcome.task, collections.Counter())[outcome.status] += 1
    counts = sum(by_task.values(), collections.Counter[str]())
    tallies = [
        (one["passed"], one["failed"], one["error"] + one["missing"])
        for one in by_task.values()
        if not one["unjudged"]  # It has no verifier, so none of its episodes could pass or fail.
    ]
    rewards = [outcome.reward for outcome in outcomes if outcome.reward is not None]
    unknown = sum(unknown for *_, unknown in tallies)
    return {
        "episodes": len(outcomes),
        "passed": counts["passed"],
        "failed": counts["failed"],
        "unjudged": counts["unjudged"],
        "errors": counts["error"],
        "missing": counts["missing"],
        **figures.rate(_values(outcomes, passed)),
        "pass_rate_range": figures.open_range(counts["passed"], counts["failed"], unknown),
        "attempts": figures.repeated_attempts(tallies),
        "mean_reward": statistics.fmean(rewards) if rewards else None,
        "measures": {name: _measure(outcomes, name, read) for name, read in measures.items()},
    }


def _measure(outcomes: Sequence[Outcome], name: str, read: Read) -> dict[str, Any]:
    values = _values(outcomes, read)
    found = figures.mean(values)
    if _is_yes_or_no(outcomes, name):  # Student's interval for 10 times "no" would be [0, 0].
        share = figures.rate(values)
        found |= {key: share[key] for key in ("interval", "interval_these_tasks")}
    return found


def paired(
    treated: Sequence[Outcome],
    baseline: Sequence[Outcome],
    measures: Mapping[str, Read],
    check_held_fixed: bool = True,
) -> dict[str, Any]:
    """Episodes make a pair if they share task and seed."""
    blocks = _grouped([*treated, *baseline], lambda outcome: (outcome.task, outcome.seed))
    unequal = _take_unequal(blocks) if check_held_fixed else []

    def difference(read: Read, yes_or_no: bool) -> dict[str, Any]:
        pairs = collections.defaultdict(list)
        for (task, _), block in blocks.items():
            values = [value for value in map(read, block) if value is not None]
            if len(values) == 2:
                pairs[task].append((values[0], values[1]))
        if yes_or_no:
            found = figures.rate_difference(pairs)
        else:
            differences = {task: [a - b for a, b in of_task] for task, of_task in pairs.items()}
            found = figures.mean_difference(differences)
        return found | {"incomplete_pairs": len(blocks) - found["pairs"]}

    of_measures = {
        name: difference(read, _is_yes_or_no([*treated, *baseline], name))
        for name, read in measures.items()
    }
    return difference(passed, yes_or_no=True) | {"unequal": unequal, "measures": of_measures}


def _take_unequal(blocks: dict[tuple[str, int], list[Outcome]]) -> list[dict[str, Any]]:
    """Removes and names each task and seed whose episodes differ in what was to be held fixed."""
    unequal = []
    for (task, seed), block in list(blocks.items()):
        if len(block) > 1 and (names := held_fixed.differences(one.held_fixed for one in block)):
            first, *rest = blocks.pop((task, seed))
            other = next((one for one in rest if one.held_fixed != first.held_fixed), rest[0])
            runs = [first.run_dir, other.run_dir]
            unequal.append({"task": task, "seed": seed, "differs": names, "run_dirs": runs})
    return unequal


def _effect(
    contrast: Contrast, outcomes: Sequence[Outcome], measures: Mapping[str, Read]
) -> dict[str, Any]:
    """Each task and seed gives one value of the contrast, if it has all the conditions needed."""
    used = [outcome for outcome in outcomes if outcome.condition in contrast.weights]
    blocks = _grouped(used, lambda outcome: (outcome.task, outcome.seed))
    unequal = _take_unequal(blocks)

    def effect(read: Read) -> dict[str, Any]:
        by_task = collections.defaultdict(list)
        for (task, _), block in blocks.items():
            terms = [
                contrast.weights[outcome.condition] * value
                for outcome in block
                if (value := read(outcome)) is not None
            ]
            if len(terms) == len(contrast.weights):
                by_task[task].append(sum(terms))
        found = figures.mean_difference(by_task)
        return found | {"incomplete_pairs": len(blocks) - found["pairs"]}

    of_measures = {name: effect(read) for name, read in measures.items()}
    return {"effect": contrast.name, **effect(passed), "unequal": unequal, "measures": of_measures}


def passed(outcome: Outcome) -> float | None:
    return {"passed": 1.0, "failed": 0.0}.get(outcome.status)


def numeric_measures(outcomes: Sequence[Outcome]) -> dict[str, Read]:
    """Those whose values are all numbers, true and false included, or missing."""
    values = collections.defaultdict(list)
    for outcome in outcomes:
        for name, value in outcome.measures.items():
            if value is not None:
                values[name].append(value)

    def reader(name: str) -> Read:
        return lambda outcome: outcome.measures.get(name)

    return {
        name: reader(name)
        for name, found in values.items()
        if all(isinstance(value, int | float) for value in found)
    }


def _is_yes_or_no(outcomes: Iterable[Outcome], measure: str) -> bool:
    return all(isinstance(outcome.measures.get(measure), bool | None) for outcome in outcomes)


def _values(outcomes: Iterable[Outcome], read: Read) -> dict[str, list[float]]:
    by_task = collections.defaultdict(list)
    for outcome in outcomes:
        if (value := read(outcome)) is not None:
            by_task[outcome.task].append(value)
    return by_task


def _grouped(outcomes: Iterable[Outcome], key: Callable[[Outcome], K]) -> dict[K, list[Outcome]]:
    groups = collections.defaultdict(list)
    for outcome in outcomes:
        groups[key(outcome)].append(outcome)
    return groups
