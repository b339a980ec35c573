"""From an ending to a result."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import attrs

from forkenv.contract.result import Result
from forkenv.contract.values import Verdict
from forkenv.contract.verifier import Ending
from forkenv.world.live import LiveWorld
from forkenv.world.verifiers_world import verifiers_world


def judge(world: LiveWorld, ending: Ending, reason: str, rewards: float | None) -> Result:
    """Run the verifiers and the measures. `rewards` is the sum of the driver's, if it gave any."""
    is_broken = reason == "broke_world"
    with _as_verifiers(world, ending) as theirs:
        checks = world.plan.verifiers.verdicts(theirs, is_broken)
        measures = world.plan.verifiers.measure(theirs, is_broken)
    score = min((check["score"] for check in checks), default=None)
    passed = all(check["passed"] for check in checks) if checks else None
    earned = passed if world.task.reward == "passed" else score
    return Result(
        reason=reason,
        steps=ending.steps,
        reward=float(earned or 0) if rewards is None else rewards,
        passed=passed,
        score=score,
        checks=checks,
        measures=measures,
        answer=ending.answer,
        success=ending.success,
    )


def verdict(world: LiveWorld, ending: Ending) -> Verdict:
    """What the verifiers say, as one."""
    with _as_verifiers(world, ending) as theirs:
        checks = world.plan.verifiers.verdicts(theirs)
    return Verdict(
        passed=all(check["passed"] for check in checks),
        score=min(check["score"] for check in checks),
        detail="; ".join(f"{check['name']}: {check['detail']}".rstrip(": ") for check in checks),
    )


@contextlib.contextmanager
def _as_verifiers(world: LiveWorld, ending: Ending) -> Iterator[Ending]:
    with verifiers_world(world) as theirs:
        yield attrs.evolve(ending, world=theirs)
