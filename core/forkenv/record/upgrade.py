"""Older run formats. Each part of a run passes through here as it is read, and no file changes.

So the rest of forkenv knows only the newest format. Format 3 only adds optional keys to format 2.
"""

from __future__ import annotations

from typing import Any

Stored = dict[str, Any]


def header(stored: Stored) -> Stored:
    if stored["format"] > 1:
        return stored
    parent = stored["parent"]
    return stored | {
        "true_instruction": stored["instruction"],
        "first_step": parent["step"] if parent else 0,
        "world_format": 1,
    }


def line(stored: Stored, version: int) -> Stored:
    if version > 1:
        return stored
    states = stored.get("interventions", {})
    return stored | {
        "settling": "quiet" if stored["settled"] else "unsettled",
        "patient": False,
        "interventions": {name: _intervention_state(*state) for name, state in states.items()},
    }


def _intervention_state(step: int, before: list[Any], now: list[Any]) -> Stored:
    memories = {"before": before, "now": now}
    return {"step": step} | {
        when: {"times_fired": times, "encoded": encoded}
        for when, (times, encoded) in memories.items()
    }


def result(stored: Stored, version: int, first_step: int) -> Stored:
    if version > 1:
        return stored
    # An error may have kept the last step from the log.
    last = stored["steps"] - 1 if stored["reason"] == "error" else stored["steps"]
    return stored | {"lines": last - first_step + 1}


def replay_step(stored: Stored) -> Stored:
    """One of those in a checkpoint."""
    return {"targets": [], "patient": False} | stored
