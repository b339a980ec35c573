"""How an episode ended."""

from __future__ import annotations

from typing import Any, Literal

import attrs


@attrs.frozen(kw_only=True)
class Result:
    reason: str
    """"done", "terminated", "max_steps" or "timeout"; the reason of a `Forfeit`; or, with no
    verdict, "closed" or "error"."""
    steps: int
    reward: float = 0.0
    """The sum of the driver's rewards or, if it gave none, the score."""
    passed: bool | None = None
    score: float | None = None
    """The lowest of the verifiers' scores, since all must pass."""
    checks: list[dict[str, Any]] = attrs.field(factory=list)
    measures: dict[str, Any] = attrs.field(factory=dict)
    answer: str | None = None
    success: bool | None = None
    never_fired: list[str] = attrs.field(factory=list)
    error: str | None = None
    detail: str | None = None
    """How the agent forfeited, if it did."""
    notes: dict[str, Any] = attrs.field(factory=dict)
    """What an agent that failed had to record of its last turn."""

    @property
    def status(self) -> Literal["passed", "failed", "unjudged", "closed", "error"]:
        """How the episode counts. Only the first two enter a pass rate."""
        if self.error:
            return "error"
        if self.reason == "closed":
            return "closed"
        return "unjudged" if self.passed is None else "passed" if self.passed else "failed"
