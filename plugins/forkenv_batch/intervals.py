"""95% intervals for rates, means and paired differences, sound for small samples too.

Several tasks are treated as a sample: the standard error is clustered by task (CR1), and Student's
t has one degree of freedom less than there are tasks. For a rate, that error sets the sample size
of Wilson's interval, after Korn and Graubard. If every task differs by the same amount, the test is
the sign test, and up to five tasks give no interval. A clustered interval is never reported
narrower than the one for these very tasks.
"""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Sequence

import attrs
import numpy
from scipy import special

Interval = tuple[float, float]

_Z = statistics.NormalDist().inv_cdf(0.975)
_SHARES = (numpy.arange(400) + 0.5) / 400


@attrs.frozen
class Estimate:
    """A mean and its standard error, for Student's t."""

    mean: float
    error: float
    degrees_of_freedom: int

    @classmethod
    def of(cls, values: Sequence[float]) -> Estimate:
        """From two or more independent values."""
        return cls.clustered([[value] for value in values])

    @classmethod
    def clustered(cls, clusters: Sequence[Sequence[float]]) -> Estimate:
        """From two or more groups whose values may go together, such as one task's episodes.

        This is the cluster-robust error with the usual correction for few clusters (CR1).
        """
        values = [value for cluster in clusters for value in cluster]
        mean, count = statistics.fmean(values), len(clusters)
        residuals = [math.fsum(value - mean for value in cluster) for cluster in clusters]
        error = math.hypot(*residuals) * math.sqrt(count / (count - 1)) / len(values)
        return cls(mean, error, count - 1)

    @property
    def has_spread(self) -> bool:
        """False if the values, or the clusters' means, are all the same but for rounding."""
        return self.error > 1e-12 * abs(self.mean)

    @property
    def margin(self) -> float:
        return float(special.stdtrit(self.degrees_of_freedom, 0.975)) * self.error

    @property
    def interval(self) -> Interval:
        return self.mean - self.margin, self.mean + self.margin

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of 0."""
        if not self.has_spread:  # Student's t is undefined then. This is the sign test.
            return 0.5**self.degrees_of_freedom if self.mean else 1.0
        return 2 * float(special.stdtr(self.degrees_of_freedom, -abs(self.mean) / self.error))


def mean_interval(values: Sequence[float]) -> Interval | None:
    """Student's interval. One value has none."""
    return Estimate.of(values).interval if len(values) > 1 else None


def clustered_wilson(clusters: Sequence[Sequence[float]]) -> Interval:
    """Wilson's interval for ones and zeros, at the effective sample size of Korn and Graubard."""
    estimate = Estimate.clustered(clusters)
    rate, size = estimate.mean, float(sum(map(len, clusters)))
    if rate in (0, 1):  # Nothing shows how alike a task's episodes are, so each task counts once.
        size = len(clusters)
    elif estimate.error:
        size = min(size, rate * (1 - rate) * (_Z / estimate.margin) ** 2)
    return wilson(rate * size, size)


def wilson(passed: float, total: float) -> Interval:
    """Wilson's score interval."""
    middle = (passed + _Z**2 / 2) / (total + _Z**2)
    half = _Z * math.sqrt(passed * (total - passed) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, middle - half), min(1.0, middle + half)


def paired_difference(gained: int, lost: int, pairs: int) -> Interval:
    """The interval of Fay and Lumbard (2021) for paired proportions.

    It leaves out 0 just when McNemar's exact test is significant.
    """
    return _lower_limit(gained, lost, pairs), 0.0 - _lower_limit(lost, gained, pairs)


@functools.cache
def _lower_limit(gained: int, lost: int, pairs: int) -> float:
    """The 2.5% quantile of T * (2B - 1), where both have the beta distributions of exact limits.

    T is the share of pairs that differ, and B the share of those that were gained.
    """
    differing = gained + lost
    is_a_gain = gained > 0 and special.betainc(gained, lost + 1, 0.5) < 0.025
    a, b = (differing, pairs - differing + 1) if is_a_gain else (differing + 1, pairs - differing)
    if not gained:  # B is 0.
        return -float(special.betaincinv(a, b, 0.975)) if b else -1.0
    t = special.betaincinv(a, b, _SHARES) if b else numpy.ones(1)
    low, high = (0.0, 1.0) if is_a_gain else (-1.0, 0.0)
    for _ in range(30):
        middle = (low + high) / 2
        below = special.betainc(gained, lost + 1, numpy.clip((1 + middle / t) / 2, 0, 1)).mean()
        low, high = (middle, high) if below < 0.025 else (low, middle)
    return (low + high) / 2


def mcnemar(gained: int, lost: int) -> float:
    """The two-sided p-value of McNemar's exact test."""
    tail = sum(math.comb(gained + lost, k) for k in range(min(gained, lost) + 1))
    return min(1.0, 2 * tail / (1 << (gained + lost)))
