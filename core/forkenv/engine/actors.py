"""What each of several actors remembers of its own turns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import attrs

from forkenv.contract.agent import Turn
from forkenv.contract.values import Observation
from forkenv.manifest.model import Manifest


def own_history(
    manifest: Manifest, actor: str, history: Sequence[Turn], now: Observation
) -> list[Turn]:
    """An actor's own actions, each with what it was shown when its turn came again."""
    own: list[Turn] = []
    acted: Turn | None = None
    for turn in history:
        if turn.step and manifest.actor_of(turn.step) == actor:
            acted = turn
        if manifest.actor_of(turn.step + 1) == actor:
            own.append(Turn(_OwnStep.of(acted, turn.step, turn.observation)))
            acted = None
    if acted:  # Others have acted since the history ends.
        own.append(Turn(_OwnStep.of(acted, acted.step, now)))
    return own


@attrs.frozen
class _OwnStep:
    number: int
    shown: Observation
    asked: list[dict[str, Any]] = attrs.field(factory=list)
    results: list[dict[str, Any]] = attrs.field(factory=list)
    notes: dict[str, Any] = attrs.field(factory=dict)

    @classmethod
    def of(cls, acted: Turn | None, step: int, shown: Observation) -> _OwnStep:
        if acted is None:
            return cls(step, shown)
        return cls(acted.step, shown, acted.actions, acted.results, acted.notes)
