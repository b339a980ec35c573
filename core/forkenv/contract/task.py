"""A task, as drivers, set-up functions and verifiers see it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import attrs

from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Between

Table = dict[str, Any]
Seconds = Annotated[float, Between(0.001, 1e7)]
Seed = Annotated[int, Between(0)]


@attrs.frozen
class SetupStep:
    """Shell text to `run`, a file or folder to `copy` in, or a `python` function to call."""

    run: str | None = None
    copy: Path | None = None
    to: str | None = None
    python: Reference | None = None
    args: Table = attrs.field(factory=dict)
    timeout_s: Seconds = 300.0
    cache: bool = False
    """The author's word that `run` comes out the same each time, so a start may be cached."""

    def __attrs_post_init__(self) -> None:
        if [self.run, self.copy, self.python].count(None) != 2:
            raise ValueError("give exactly one of run, copy and python")
        if (self.copy is None) != (self.to is None):
            raise ValueError("copy and to go together")
        if self.copy and not self.copy.exists():
            raise ValueError(f"{self.copy} does not exist")
        if self.args and not self.python:
            raise ValueError("args goes with python")
        if self.cache and self.python:
            raise ValueError(
                "a python step runs at every reset, since nobody can tell what it depends on"
            )


@attrs.frozen
class Task:
    """What the agent is to do, within which limits, and how that is judged."""

    id: str = "task"
    instruction: str = ""
    required_capabilities: tuple[str, ...] = ()
    needs: dict[str, str] = attrs.field(factory=dict)
    reward: Literal["score", "passed", "dense"] = "score"
    max_steps: Annotated[int, Between(1)] | None = None
    timeout_s: Seconds | None = None
    seed: Seed = 0
    turns: tuple[str, ...] = ()
    """The order in which actors play, again and again. By default, that of `[[actors]]`."""
    actions: tuple[Table, ...] = ()
    setup: tuple[SetupStep, ...] = ()
    verify: tuple[Table, ...] = ()
    measure: tuple[Table, ...] = ()
    metadata: Table = attrs.field(factory=dict)
    parameters: Table = attrs.field(factory=dict)
    """Their values in this episode, which are already in the rest of the task."""
