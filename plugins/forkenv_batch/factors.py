"""The effects that a factorial study can estimate, each as a weighted sum over its conditions."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterator, Mapping

import attrs

Levels = Mapping[str, str]
"""A condition's level of each factor."""


@attrs.frozen
class Contrast:
    name: str
    weights: dict[str, float]
    """By condition."""


def contrasts(conditions: Mapping[str, Levels], played: Collection[str]) -> Iterator[Contrast]:
    """Each level against its factor's first, and then the interactions of every two factors.

    An effect is averaged over the other factors. One whose conditions were not played is left out.
    """
    cells = {name: levels for name, levels in conditions.items() if levels and name in played}
    levels_of: dict[str, list[str]] = {}
    for levels in conditions.values():
        for factor, level in levels.items():
            if level not in levels_of.setdefault(factor, []):
                levels_of[factor].append(level)
    for size in (1, 2):
        for factors in itertools.combinations(levels_of, size):
            for treated in itertools.product(*(levels_of[factor][1:] for factor in factors)):
                changes = {
                    factor: (levels_of[factor][0], level)
                    for factor, level in zip(factors, treated, strict=True)
                }
                if weights := _weights(cells, changes):
                    words = (f"{f}: {new} - {old}" for f, (old, new) in changes.items())
                    yield Contrast(" × ".join(words), weights)


def _weights(
    cells: Mapping[str, Levels], changes: Mapping[str, tuple[str, str]]
) -> dict[str, float]:
    """`changes` gives the baseline and the treated level of one factor, or of two."""
    signs_by_rest: dict[frozenset[tuple[str, str]], dict[str, int]] = {}
    for name, levels in cells.items():
        if all(levels.get(factor) in pair for factor, pair in changes.items()):
            rest = frozenset(item for item in levels.items() if item[0] not in changes)
            sign = math.prod(-1 if levels[f] == old else 1 for f, (old, _) in changes.items())
            signs_by_rest.setdefault(rest, {})[name] = sign
    whole = [signs for signs in signs_by_rest.values() if len(signs) == 2 ** len(changes)]
    return {name: sign / len(whole) for signs in whole for name, sign in signs.items()}
