"""How set-up functions, verifiers and probes reach a running environment."""

from __future__ import annotations

from typing import Any, Protocol

from forkenv.contract.task import Task
from forkenv.contract.values import ActionResult, CommandResult, Observation


class World(Protocol):
    """The world as it truly is: no step is counted or recorded, and no intervention applies."""

    @property
    def task(self) -> Task: ...

    @property
    def seed(self) -> int:
        """The episode's seed."""

    @property
    def manifest(self) -> dict[str, Any]:
        """The merged manifest, with secrets as references."""

    @property
    def modalities(self) -> tuple[str, ...]:
        """All that `observe` can be asked for."""

    @property
    def driver(self) -> Any:
        """The driver's own object, for what only that backend has. A machine has none."""

    @property
    def as_agent(self) -> World:
        """For a verifier, this world with the agent's own home and settings. Else, itself."""

    def observe(self, modalities: tuple[str, ...] | None = None) -> Observation:
        """By default what the manifest observes. The screen is a `Frame`."""

    def state(self) -> Any:
        """A copy of the driver's state, joined by `state_commands` and `state_folders`."""

    def play(self, actions: Any) -> list[ActionResult]: ...

    def settle(self) -> bool:
        """Wait until the world is quiet, and say whether it is."""

    def execute(self, command: str, timeout: float = 60.0) -> CommandResult: ...

    def read_file(self, path: str) -> bytes: ...

    def write_file(self, path: str, data: bytes) -> None: ...
