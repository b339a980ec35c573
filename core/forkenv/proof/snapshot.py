"""What was seen and known at a step, and what it takes to get back there."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

import attrs

from forkenv.contract.intervention import InterventionState
from forkenv.contract.sink import Edits, Origin, Progress, ResponseEdit
from forkenv.contract.values import Covered, Observation, Settling
from forkenv.plumbing.process import Scratch

QUIET = Settling.quiet()
UNSETTLED = Settling("unsettled")


@attrs.frozen
class Snapshot:
    """Enough to inspect a step. `observation` holds the screen as a `Frame`."""

    observation: Observation
    state: Any
    settling: Settling = QUIET
    covered: Covered = Covered()

    @property
    def is_at_rest(self) -> bool:
        """Whether its observation is evidence."""
        return self.settling.how in ("quiet", "assumed")


@attrs.frozen
class Played:
    """One step as it was really executed, for replay."""

    step: int
    actions: tuple[Mapping[str, Any], ...]
    edits: tuple[ResponseEdit, ...]
    targets: tuple[Any, ...] = ()
    """For each action, the element that it reached. Empty if the driver named none."""
    patient: bool = False
    """Whether the step ended its episode, and so was settled with more patience."""
    witness: Callable[[], Snapshot | None] | None = None
    """Reads what is known of the step, which helps to name the first one that diverges."""


@attrs.frozen
class Saved:
    """A driver's checkpoint: its encoded value, and the folder that lives as long as this."""

    step: int
    value: Any
    folder: Scratch | None
    writing: Future[None] | None = None
    """A machine fills the folder in the background. This ends when it has."""

    @property
    def is_complete(self) -> bool:
        return self.writing is None or self.writing.done()

    def wait(self) -> None:
        if self.writing:
            self.writing.result()


@attrs.frozen
class Unfinished:
    """What a machine's `checkpoint` returns: its value now, and its files once `writing` ends."""

    value: Any
    writing: Future[None]


_parents: weakref.WeakValueDictionary[int, Scratch] = weakref.WeakValueDictionary()


def new_saved_folder() -> Scratch:
    """A checkpoint's folder. A process keeps all under one parent, which one shell watches."""
    parent = _parents.get(os.getpid())
    if parent is None:
        parent = _parents[os.getpid()] = Scratch()
    return Scratch(inside=parent)


@attrs.frozen
class Base:
    """A world at one step: `saved`, or else a seeded reset, and then `trail`."""

    saved: Saved | None
    trail: tuple[Played, ...]
    responses_seen: Mapping[str, int]
    """How often each URL had answered when `saved` was taken."""


@attrs.frozen(kw_only=True)
class RestorePoint:
    """A world, and the episode around it."""

    seed: int
    parameters: Mapping[str, Any]
    instruction: str
    true_instruction: str
    """Before interventions on the prompt."""
    run_format: int
    progress: Progress
    base: Base
    interventions: Mapping[str, InterventionState]
    snapshot: Snapshot
    edits: Edits | None
    """None if a picture that an intervention made was not recorded."""
    origin: Origin | None

    @property
    def saved(self) -> Saved | None:
        return self.base.saved
