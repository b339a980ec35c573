"""What a simulated user is: someone whom the agent can question with `ask_user`."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any

import attrs

from forkenv.contract.world import World


@attrs.frozen
class Exchange:
    """One question of the agent's, and the user's reply."""

    question: str
    reply: str
    notes: Mapping[str, Any] | None = None
    """Plain values of the user's own. Verifiers and the run have them, and the agent does not."""


@attrs.frozen(kw_only=True)
class Asking:
    """All that a user is told. It has no other memory, so a restored episode gets the same user."""

    question: str
    conversation: tuple[Exchange, ...]
    """The earlier exchanges of this episode."""
    instruction: str
    step: int
    seed: int
    parameters: Mapping[str, Any]
    world: World | None = None
    """As a verifier has it. A replay does not repeat what is done to it."""


class User(abc.ABC):
    """An attrs class under `forkenv.users`, whose fields are the keys of `[user]`."""

    def preflight(self) -> None:  # noqa: B027
        """Raise `InputError` if it could never reply."""

    @abc.abstractmethod
    def reply(self, asking: Asking) -> str | Exchange:
        """What the user says. Raise only if it cannot answer at all."""
