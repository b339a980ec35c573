"""Which steps to play from, round by round, until a fall is shown or ruled out.

A round has four episodes, or `--workers` if that is more. For a measure, the test asks which of a
pair is larger, and not by how much.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Literal

import attrs

from forkenv_batch.blame.posterior import Posterior
from forkenv_batch.blame.sign_test import SignTest, best_stake

Play = Callable[[Sequence[int]], Sequence[float | None]]
"""Plays a new episode from each of these steps. Gives their values, with None for an error."""

_FIRST_LOOK_STEPS = 40
_LIKELY_ENOUGH_TO_TEST = 0.6
_SURE_OF_NO_FALL = 0.99
_ERRORS_TO_GIVE_UP_A_STEP = 4


@attrs.frozen
class Finding:
    reason: Literal["fall", "no_fall", "budget", "errors"]
    between: tuple[int, int] | None = None
    """The steps on either side of the fall. After "budget" it is only the likeliest place."""
    p_value: float | None = None


class Search:
    """It has no randomness of its own, so the same outcomes always lead to the same episodes."""

    def __init__(self, steps: Sequence[int], play: Play, budget: int, round_size: int = 4) -> None:
        self._values: dict[int, list[float]] = {step: [] for step in steps}
        self._play_episodes = play
        self._left = budget
        self._round_size = round_size
        self._errors = collections.Counter[int]()
        self._tests: dict[tuple[int, int], SignTest] = {}

    def run(self) -> Finding:
        self._play(self._first_look())
        while len(usable := self._usable()) >= 2:
            posterior = Posterior(usable)
            fall, chance = posterior.likeliest_fall()
            test = self._tests.get(fall)
            if test and test.is_significant:
                return Finding("fall", fall, test.p_value)
            if posterior.chance_of_no_fall >= _SURE_OF_NO_FALL:
                return Finding("no_fall")
            count = min(self._round_size, self._left)
            is_likely = chance >= _LIKELY_ENOUGH_TO_TEST
            if count < 2:
                return Finding("budget", fall if is_likely else None)
            if is_likely:
                self._test(fall, best_stake(*posterior.rates_around(fall)), pairs=count // 2)
            else:
                self._play(posterior.most_telling(count))
        return Finding("errors")

    def _first_look(self) -> list[int]:
        """Every step once or, in a long run, steps at even distances."""
        steps = list(self._values)
        count = max(2, min(len(steps), _FIRST_LOOK_STEPS, self._left // 3))
        return [steps[index * (len(steps) - 1) // (count - 1)] for index in range(count)]

    def _usable(self) -> dict[int, list[float]]:
        return {
            step: values
            for step, values in self._values.items()
            if values or self._errors[step] < _ERRORS_TO_GIVE_UP_A_STEP
        }

    def _test(self, fall: tuple[int, int], stake: float, pairs: int) -> None:
        if fall not in self._tests:
            self._tests[fall] = SignTest.numbered(len(self._tests) + 1)
        values = self._play(fall * pairs)
        for before, after in zip(values[::2], values[1::2], strict=True):
            if before is not None and after is not None:
                self._tests[fall].bet(stake, before, after)

    def _play(self, steps: Sequence[int]) -> Sequence[float | None]:
        self._left -= len(steps)
        values = self._play_episodes(steps)
        for step, value in zip(steps, values, strict=True):
            if value is None:
                self._errors[step] += 1
            else:
                self._values[step].append(value)
        return values
