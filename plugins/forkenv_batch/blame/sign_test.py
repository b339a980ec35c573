"""A test that one step made things worse, which stays valid however often it is looked at.

It is a sign test in the form of a bet. Episodes come in fresh pairs, one from before the step and
one from after it. We stake a part of our capital on the first doing better. If the step did no
harm, the bet is at best fair, and by Ville's inequality the chance that the capital ever grows
twentyfold is at most one in twenty.
"""

from __future__ import annotations

import attrs

ERROR_RATE = 0.05
_LEAST_STAKE, _MOST_STAKE = 0.3, 0.95


@attrs.define
class SignTest:
    capital: float

    @classmethod
    def numbered(cls, number: int) -> SignTest:
        """The first, second, ... test of a search. They start with 1/2, 1/6, 1/12, ...

        That adds up to 1 at most, so the error rate holds for all of them together.
        """
        return cls(1 / (number * (number + 1)))

    @property
    def p_value(self) -> float:
        return min(1.0, 1 / self.capital)

    @property
    def is_significant(self) -> bool:
        return self.p_value <= ERROR_RATE

    def bet(self, stake: float, before: float, after: float) -> None:
        """`stake` must have been chosen before the pair was played."""
        if before > after:
            self.capital *= 1 + stake
        elif before < after:
            self.capital *= 1 - stake


def best_stake(rate_before: float, rate_after: float) -> float:
    """The stake that grows the capital fastest at these success rates (Kelly's), within bounds."""
    win, loss = rate_before * (1 - rate_after), rate_after * (1 - rate_before)
    return min(max((win - loss) / (win + loss), _LEAST_STAKE), _MOST_STAKE)
