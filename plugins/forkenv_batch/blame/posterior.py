"""Where the success rate probably falls, and which step would tell the most about that.

The model is one rate before some step and a much lower one from there on, or one rate throughout.
It only steers the search. A wrong model costs episodes, and cannot get a step blamed.
"""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence

import numpy
from numpy.typing import NDArray

Array = NDArray[numpy.float64]

_RATES_BEFORE = (0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.97)
# The share of the rate that a fall leaves, and how likely each is. Most mistakes leave nothing.
_SHARES_LEFT = {0.003: 0.55, 0.1: 0.15, 0.25: 0.15, 0.5: 0.15}
_LEVEL_RATES = (0.002, *_RATES_BEFORE, 0.998)
_PRIOR_OF_NO_FALL = 0.25


class Posterior:
    """The posterior, given the values seen at each step. Higher values are better."""

    def __init__(self, values: Mapping[int, Sequence[float]]) -> None:
        self.steps = sorted(values)
        cut = _success_threshold([values[step] for step in self.steps])
        wins = numpy.array([sum(v > cut for v in values[step]) for step in self.steps], float)
        tries = numpy.array([len(values[step]) for step in self.steps], float)

        falls = [(rate, share) for rate in _RATES_BEFORE for share in _SHARES_LEFT]
        self._before = numpy.array([rate for rate, _ in falls])
        self._after = numpy.array([rate * share for rate, share in falls])
        prior = numpy.array([_SHARES_LEFT[share] for _, share in falls])
        prior *= (1 - _PRIOR_OF_NO_FALL) / prior.sum() / (len(self.steps) - 1)

        # Row i is a fall between steps[i] and steps[i + 1]; a column is a pair of rates.
        early_wins, early_tries = wins.cumsum()[:-1, None], tries.cumsum()[:-1, None]
        fall = (
            numpy.log(prior)
            + _log_likelihood(early_wins, early_tries, self._before)
            + _log_likelihood(wins.sum() - early_wins, tries.sum() - early_tries, self._after)
        )
        self._level_rates = numpy.array(_LEVEL_RATES)
        level = _log_likelihood(wins.sum(), tries.sum(), self._level_rates)
        level += numpy.log(_PRIOR_OF_NO_FALL / len(_LEVEL_RATES))
        total = numpy.logaddexp.reduce([*fall.ravel(), *level])
        self._fall: Array = numpy.exp(fall - total)
        self._level: Array = numpy.exp(level - total)

    @property
    def chance_of_no_fall(self) -> float:
        return float(self._level.sum())

    def likeliest_fall(self) -> tuple[tuple[int, int], float]:
        """The steps on either side of it, and its probability."""
        chances = self._fall.sum(axis=1)
        row = int(chances.argmax())
        return (self.steps[row], self.steps[row + 1]), float(chances[row])

    def rates_around(self, fall: tuple[int, int]) -> tuple[float, float]:
        """The expected rates before and after, if the fall is there."""
        weights = self._fall[self.steps.index(fall[0])]
        return (
            float(numpy.average(self._before, weights=weights)),
            float(numpy.average(self._after, weights=weights)),
        )

    def most_telling(self, count: int) -> list[int]:
        """Steps to play from next. Where several tell about as much, the episodes are spread."""
        information = self._information()
        times_chosen = numpy.zeros(len(self.steps))
        chosen = []
        for _ in range(count):
            index = int((information / (1 + times_chosen)).argmax())
            times_chosen[index] += 1
            chosen.append(self.steps[index])
        return chosen

    def _information(self) -> Array:
        """For each step, the mutual information of one more episode and the place of the fall."""
        chances = self._fall.sum(axis=1) + 1e-300
        before, after = self._fall @ self._before / chances, self._fall @ self._after / chances
        no_fall = self.chance_of_no_fall + 1e-300
        level = self._level @ self._level_rates / no_fall

        def expected(if_before: Array, if_after: Array, if_level: float) -> Array:
            fall_is_later = numpy.append((chances * if_before)[::-1].cumsum()[::-1], 0)
            fall_is_earlier = numpy.insert((chances * if_after).cumsum(), 0, 0)
            total: Array = fall_is_later + fall_is_earlier + no_fall * if_level
            return total

        rate = expected(before, after, level)
        return _entropy(rate) - expected(_entropy(before), _entropy(after), float(_entropy(level)))


def _success_threshold(values: Sequence[Sequence[float]]) -> float:
    """What a measure must exceed to count as a success: the middle of its clearest fall."""
    everything = [value for at_step in values for value in at_step]
    if set(everything) <= {0, 1}:
        return 0.5
    threshold, clearest = statistics.fmean(everything), 0.0
    total, early_sum, early = sum(everything), 0.0, 0
    for at_step in values:
        early_sum += sum(at_step)
        early += len(at_step)
        late = len(everything) - early
        if early and late:
            high, low = early_sum / early, (total - early_sum) / late
            clarity = (high - low) * (early * late) ** 0.5
            if clarity > clearest:
                threshold, clearest = (high + low) / 2, clarity
    return threshold


def _log_likelihood(wins: Array | float, tries: Array | float, rates: Array) -> Array:
    return wins * numpy.log(rates) + (tries - wins) * numpy.log1p(-rates)


def _entropy(rate: Array) -> Array:
    rate = numpy.clip(rate, 1e-12, 1 - 1e-12)
    return -rate * numpy.log(rate) - (1 - rate) * numpy.log1p(-rate)
