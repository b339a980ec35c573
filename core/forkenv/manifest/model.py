"""What a manifest may say. Tables that belong to a plugin are structured by the preflight."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

import attrs

from forkenv.contract.task import Seconds, Table, Task
from forkenv.contract.turns import actor_of
from forkenv.contract.values import RestoreMode, Volatile
from forkenv.plumbing.errors import suggest
from forkenv.plumbing.structuring import Between

LOCAL = "local"
_CAN_BE_HELD = ("start_state", "prompt", "model", "parameters")


def _check_held_fixed(name: str) -> None:
    if name not in _CAN_BE_HELD and not name.startswith("start_state."):
        raise ValueError(f'"{name}" cannot be held fixed. {suggest(name, _CAN_BE_HELD)}')


@attrs.frozen
class StateFolder:
    """A folder of the world whose listing joins the state. `skip` matches names at any depth."""

    path: str
    skip: tuple[str, ...] = (".cache", "__pycache__")


@attrs.frozen
class Environment:
    """The world: which driver, where, with which options, and how it is saved."""

    driver: str
    machine: str | Table = LOCAL
    options: Table = attrs.field(factory=dict)
    options_for: dict[str, Table] = attrs.field(factory=dict)
    provides: tuple[str, ...] = ()
    restore: RestoreMode | None = None
    observe: tuple[str, ...] | None = None
    checkpoint_every: Annotated[int, Between(1)] | None = None
    settle_timeout_s: Seconds | None = None
    state_commands: dict[str, str] = attrs.field(factory=dict)
    state_folders: dict[str, str | StateFolder] = attrs.field(factory=dict)
    volatile: tuple[Volatile, ...] = ()

    def __attrs_post_init__(self) -> None:
        if twice := sorted(self.state_commands.keys() & self.state_folders.keys()):
            raise ValueError(f'"{twice[0]}" is in both state_commands and state_folders')


@attrs.frozen
class Actor:
    """One of several who take turns in the world. Its `instruction` follows the task's."""

    name: Annotated[str, Between(1)]
    agent: Table = attrs.field(factory=dict)
    instruction: str = ""


@attrs.frozen
class Manifest:
    """A task in an environment."""

    environment: Environment
    task: Task = Task()
    interventions: tuple[Table, ...] = ()
    conditions: dict[str, tuple[Table, ...]] = attrs.field(factory=dict)
    factors: dict[str, dict[str, tuple[Table, ...]]] = attrs.field(factory=dict)
    agent: Table = attrs.field(factory=dict)
    user: Table | None = None
    sinks: tuple[Table, ...] = ()
    actors: tuple[Actor, ...] = ()
    held_fixed: tuple[Annotated[str, _check_held_fixed], ...] = ()
    """What must be equal between the conditions of a batch."""

    @property
    def turns(self) -> Sequence[str]:
        """The actors' names in the order of play, which repeats."""
        return self.task.turns or [actor.name for actor in self.actors]

    def actor_of(self, step: int) -> str | None:
        return actor_of(self.turns, step) if self.actors else None
