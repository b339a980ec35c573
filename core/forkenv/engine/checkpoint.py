"""The handle that `env.checkpoint()` returns."""

from __future__ import annotations

from typing import Self

from forkenv.planning.plan import Plan
from forkenv.plumbing.errors import NotResumable
from forkenv.proof.snapshot import RestorePoint


class Checkpoint:
    """Enough to resume, any number of times, in any environment of the same manifest.

    What it holds is freed by `release()`, at the end of a `with` block, or when it is dropped.
    """

    def __init__(self, plan: Plan, point: RestorePoint) -> None:
        self.step = point.progress.step
        self._world_key = plan.world_key
        self._point: RestorePoint | None = point

    def release(self) -> None:
        self._point = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def __repr__(self) -> str:
        return f"<Checkpoint at step {self.step}{'' if self._point else ', released'}>"

    def _point_for(self, plan: Plan) -> RestorePoint:
        if self._point is None:
            raise NotResumable(f"the checkpoint of step {self.step} was released")
        if self._world_key != plan.world_key:
            raise NotResumable(
                "this checkpoint is of another manifest: the driver, its options, the restore mode"
                " and the set-up must be the same"
            )
        return self._point
