"""Running the verifiers in the middle of an episode, which then goes on as if they had not."""

from __future__ import annotations

from forkenv.contract.values import Verdict
from forkenv.engine.episode import Episode
from forkenv.engine.rebuild import await_match
from forkenv.plumbing.errors import VerifierError


def evaluate(episode: Episode) -> Verdict:
    world, plan = episode.world, episode.plan
    if plan.judge.only_reads:
        world.wait_for_rest(patient=True)
        return _verdict(episode)
    point = episode.point()
    verdict = _verdict(episode)
    # A checkpoint undoes even what no proof can see. A replay is too slow to do without a reason.
    if plan.restore == "native":
        episode.go_back(point)
        return verdict
    _, change = await_match(world, point.snapshot, world.wait_for_rest())
    if change.differs and plan.restore == "off":
        raise VerifierError(f"a verifier changed the world, which cannot be restored: {change}")
    if change.differs:
        episode.go_back(point)
    return verdict


def _verdict(episode: Episode) -> Verdict:
    checks = episode.plan.judge.verdicts(episode.ending())
    return Verdict(
        passed=all(check["passed"] for check in checks),
        score=min(check["score"] for check in checks),
        detail="; ".join(f"{check['name']}: {check['detail']}".rstrip(": ") for check in checks),
    )
