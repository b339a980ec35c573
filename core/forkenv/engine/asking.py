"""Putting an agent's question to the task's simulated user."""

from __future__ import annotations

from forkenv.contract.user import Asking, User
from forkenv.plumbing.errors import UserError, brief, describe


def reply_of(user: User, asking: Asking) -> str:
    try:
        reply = user.reply(asking)
    except Exception as error:
        raise UserError(
            f"the simulated user could not reply at step {asking.step}: {describe(error)}"
        ) from error
    if not isinstance(reply, str):
        raise UserError(f"the simulated user replied {brief(reply)}, which is not text")
    return reply
