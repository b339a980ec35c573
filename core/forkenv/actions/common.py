"""The actions that the core does itself, on any driver."""

from __future__ import annotations

from typing import Annotated

import attrs

from forkenv.actions.input import LongText
from forkenv.plumbing.structuring import Between


@attrs.frozen
class Done:
    """End the episode, with the answer if one is asked. Success is false if it cannot be done."""

    success: bool = True
    answer: LongText | None = None


@attrs.frozen
class Wait:
    """Let time pass in the world."""

    seconds: Annotated[float, Between(0, 3600)] = 1.0


@attrs.frozen
class AskUser:
    """Ask the person who gave you the task. The result holds their reply."""

    question: LongText


@attrs.frozen
class SendMessage:
    """Tell another actor something or, without `to`, all of them. They read it at their turn."""

    text: LongText
    to: str | None = None


COMMON_ACTIONS: dict[str, type] = {"done": Done, "wait": Wait}
