"""95% intervals for pass rates and for their paired differences, sound for small samples too."""

from __future__ import annotations

import math
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


def wilson(passed: int, total: int) -> tuple[float, float]:
    """Wilson's score interval."""
    middle = (passed + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(passed * (total - passed) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def paired_difference(both: int, gained: int, lost: int, neither: int) -> tuple[float, float]:
    """Newcombe's interval for paired proportions (1998, method 10), built from two of Wilson's."""
    total = both + gained + lost + neither
    first, second = both + gained, both + lost
    spread = math.sqrt(first * (total - first) * second * (total - second))
    agreement: float = both * neither - gained * lost
    agreement = max(agreement - total / 2, 0) if agreement > 0 else agreement
    correlation = agreement / spread if spread else 0.0
    (low_1, high_1), (low_2, high_2) = wilson(first, total), wilson(second, total)

    def margin(one: float, other: float) -> float:
        return math.sqrt(max(0.0, one**2 - 2 * correlation * one * other + other**2))

    rate_1, rate_2 = first / total, second / total
    return (
        rate_1 - rate_2 - margin(rate_1 - low_1, high_2 - rate_2),
        rate_1 - rate_2 + margin(high_1 - rate_1, rate_2 - low_2),
    )


def mcnemar(gained: int, lost: int) -> float:
    """The two-sided p-value of McNemar's exact test."""
    tail = sum(math.comb(gained + lost, k) for k in range(min(gained, lost) + 1))
    return min(1.0, 2 * tail / (1 << (gained + lost)))
