"""What a capability is: the hooks that it needs, what it brings, and the probe that proves it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Protocol

import attrs

from forkenv.contract.values import EditResponse
from forkenv.contract.world import World


class ProbedWorld(World, Protocol):
    """A world that `integrate check` lends to a probe, which may also start it again."""

    edit_response: EditResponse | None
    """What the next reset hands to the driver."""

    def reset(self, seed: int) -> str:
        """Enter the start state, and return the instruction."""

    def save_and_restore(self) -> None:
        """Take a checkpoint, and go back to it at once."""


@attrs.frozen
class Capability:
    """Register an instance under `forkenv.capabilities` to add your own.

    `integrate check` calls `probe` with a world that was just reset. It fails by raising
    `AssertionError`, whose message says what was expected and what was seen.
    """

    probe: Callable[[ProbedWorld], None]
    hooks: tuple[str, ...] = ()
    modalities: tuple[str, ...] = ()
    """The first is the usual one; the others must be asked for."""
    actions: Mapping[str, type] = attrs.field(factory=dict)
