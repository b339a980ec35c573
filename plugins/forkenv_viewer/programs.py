"""What the drivers `shell` and `harness` record, in a reader's terms."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from forkenv import Step
from forkenv.kit import Passage, reply_passages

DRIVERS = ("shell", "harness")


def changed_files(before: Any, after: Any) -> list[tuple[str, str, str]]:
    """Between two states: what happened, to which path, and what the listing now says of it."""
    old, new = (
        state.get("files") if isinstance(state, dict) else None for state in (before, after)
    )
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return []
    # In a listing that was cut, a path may come or go only because the cut has moved.
    came = "newly listed" if before.get("has_more_files") else "added"
    went = "no longer listed" if after.get("has_more_files") else "removed"
    return [
        ("changed" if path in old else came, path, new[path]) if path in new else (went, path, "")
        for path in sorted(old | new)
        if old.get(path) != new.get(path)
    ]


def reply_of(step: Step) -> list[Passage]:
    """What the model said in this step of an installed agent."""
    replies = [action for action in step.asked if action["type"] == "reply"]
    return reply_passages(replies[0].get("body")) if replies else []


def ending_words(structured: Mapping[str, Any]) -> str:
    """How a command or a program ended, as in "exit status 1"."""
    return ", ".join(
        f"{key.replace('_', ' ')} {value}"
        for key, value in structured.items()
        if value is not None and key != "request"
    )
