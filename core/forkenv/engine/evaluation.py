"""Running the verifiers in the middle of an episode, which then goes on as if they had not."""

from __future__ import annotations

from typing import TYPE_CHECKING

from forkenv.contract.values import Verdict
from forkenv.engine.acting import Batch
from forkenv.engine.judging import verdict
from forkenv.plumbing.errors import VerifierError
from forkenv.restore.replay import await_match

if TYPE_CHECKING:
    from forkenv.engine.episode import Episode


def evaluate(episode: Episode, unrecorded: Batch | None = None) -> Verdict:
    """`unrecorded` has the actions of a step that is not yet in the run."""
    world, plan, last = episode.world, episode.plan, unrecorded or Batch()
    if plan.verifiers.reads_earlier_steps:
        episode.announce()
    if plan.verifiers.checks_only_read:
        world.wait_for_rest(patient=True)
        return verdict(world, episode.ending(last))
    point = episode.point()
    found = verdict(world, episode.ending(last))
    # A checkpoint undoes even what no proof can see. A replay is too slow to do without a reason.
    if plan.restore == "native":
        episode.go_back(point)
        return found
    _, change = await_match(world, point.record.snapshot, world.wait_for_rest())
    if change.differs and plan.restore == "off":
        raise VerifierError(f"a verifier changed the world, which cannot be restored: {change}")
    if change.differs:
        episode.go_back(point)
    return found
