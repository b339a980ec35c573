"""A mission's goals, which are to be met one after another."""

from __future__ import annotations

from typing import Any, Generic, TypeVar

import attrs

from forkenv import Verdict
from forkenv_cadenza.scene import Goal, ObjectGoal

G = TypeVar("G", Goal, ObjectGoal)


@attrs.define
class Phases(Generic[G]):
    goals: tuple[G, ...]
    done: int = 0
    """How many are behind us. The last never is: it counts only while it is met."""

    @classmethod
    def of(cls, goal: G | None, phases: tuple[G, ...]) -> Phases[G]:
        if goal and phases:
            raise ValueError("give goal or phases, but not both")
        return cls((goal,) if goal else phases)

    @property
    def current(self) -> G:
        return self.goals[self.done]

    @property
    def has_more(self) -> bool:
        return self.done < len(self.goals) - 1

    def progress(self) -> dict[str, Any]:
        """What the agent is told, beside the way to the current goal."""
        counts = {"phase": self.done + 1, "phases": len(self.goals)} if self.goals[1:] else {}
        told = self.current.instruction
        return {**counts, "instruction": told} if told else {**counts}

    def verdict(self, achieved: int, detail: str) -> Verdict:
        """Each phase is an equal share of the score."""
        total = len(self.goals)
        tally = f"{achieved} of {total} phases; " if total > 1 else ""
        return Verdict(achieved == total, achieved / total, tally + detail)
