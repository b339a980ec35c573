"""Whose turn it is among several actors, and what the others have sent to it."""

from __future__ import annotations

from collections.abc import Sequence

from forkenv.contract.records import Progress
from forkenv.contract.values import MESSAGES, Observation


def actor_of(turns: Sequence[str], step: int) -> str | None:
    """Who plays a step, counted from 1. So a restored episode knows whose turn it is."""
    return turns[(step - 1) % len(turns)] if turns else None


def inbox(turns: Sequence[str], progress: Progress) -> Observation:
    """For the actor whose turn is next: what it has been sent since its last one."""
    actor = actor_of(turns, progress.step + 1)
    if actor is None:
        return {}
    last_turn = next((n for n in range(progress.step, 0, -1) if actor_of(turns, n) == actor), 0)
    lines = [
        # Further lines are indented, so that a message cannot pass for another's.
        f"{one.sender}: " + "\n  ".join(one.text.splitlines())
        for one in progress.messages
        if one.step > last_turn and one.to in (None, actor)
    ]
    return {MESSAGES: "\n".join(lines)}
