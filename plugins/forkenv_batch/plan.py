"""What a batch was asked to play, by all the commands that have added to its folder."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

import attrs

from forkenv_batch.job import Job

Conditions = dict[str, dict[str, str]]
"""By name, each condition's level of each factor."""


@attrs.frozen
class Plan:
    conditions: Conditions = attrs.field(factory=dict)
    """All that the manifest has, in its order, which makes the earlier of two the baseline."""
    seeds: dict[str, dict[str, list[int]]] = attrs.field(factory=dict)
    """By task and condition."""

    def extended(self, conditions: Mapping[str, dict[str, str]], jobs: Iterable[Job]) -> Plan:
        seeds: dict[str, dict[str, set[int]]] = {}
        added = [(job.task, job.condition, job.seed) for job in jobs]
        for task, condition, seed in [*self.episodes(), *added]:
            seeds.setdefault(task, {}).setdefault(condition, set()).add(seed)
        return Plan(
            {**self.conditions, **conditions},
            {task: {c: sorted(s) for c, s in of_task.items()} for task, of_task in seeds.items()},
        )

    def episodes(self) -> Iterator[tuple[str, str, int]]:
        """The task, condition and seed of each."""
        for task, of_task in self.seeds.items():
            for condition, seeds in of_task.items():
                yield from ((task, condition, seed) for seed in seeds)
