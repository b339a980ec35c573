"""What was seen and known at a step, and what it takes to get back there."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.values import Observation
from forkenv.plumbing.process import Scratch


@attrs.frozen
class Snapshot:
    """Enough to inspect a step. `observation` holds the screen as a `Frame`."""

    observation: Observation
    state: Any
    settled: bool


@attrs.frozen
class Progress:
    """How far an episode has come. It is restored with the world."""

    step: int = 0
    elapsed_s: float = 0.0
    reward: float | None = None
    """The driver's rewards so far; None if it has given none."""
    terminated: bool = False


@attrs.frozen
class ResponseEdit:
    """The body that replaced the `nth` response from `url`, whose own had the digest `was`."""

    url: str
    nth: int
    was: str
    body: bytes
    status: int
    content_type: str


@attrs.frozen
class Played:
    """One step as it was really executed, for replay."""

    step: int
    actions: tuple[Mapping[str, Any], ...]
    edits: tuple[ResponseEdit, ...]
    witness: Callable[[], Snapshot] | None = None
    """Reads what is known of the step, which helps to name the first one that diverges."""


@attrs.frozen
class Saved:
    """A driver's checkpoint: its encoded value, and the folder that lives as long as this."""

    step: int
    value: Any
    folder: Scratch | None


_saved_folders: weakref.WeakValueDictionary[str, Scratch] = weakref.WeakValueDictionary()


def new_saved_folder() -> Scratch:
    """A checkpoint's folder. All share one parent, so that one process watches them all."""
    parent = _saved_folders.get("parent") or _saved_folders.setdefault("parent", Scratch())
    return Scratch(inside=parent)


@attrs.frozen
class Origin:
    """Where a restored run came from."""

    run_id: str
    run_dir: Path
    step: int


@attrs.frozen
class RestorePoint:
    """A world (`saved`, or else a reset with `seed`, then `trail`) and the episode around it."""

    seed: int
    instruction: str
    progress: Progress
    saved: Saved | None
    trail: tuple[Played, ...]
    responses_seen: Mapping[str, int]
    interventions: Mapping[str, Any]
    snapshot: Snapshot
    edits: Mapping[str, Observation] | None
    """What interventions changed in "shown" and in "view"; None if a picture was not recorded."""
    origin: Origin | None
