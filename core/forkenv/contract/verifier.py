"""What a verifier is: it reads a value at the ending, and the core compares that."""

from __future__ import annotations

import abc
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, ClassVar, Literal

import attrs

from forkenv.contract.records import Message
from forkenv.contract.user import Exchange
from forkenv.contract.world import World

Uncompared = Literal["explicit", "verdict", "exists", "refused"]


@attrs.frozen
class Ending:
    """What a verifier may look at. `answer` and `success` are those of the agent's `done`."""

    world: World
    steps: int
    answer: str | None
    success: bool | None
    run_dir: Path | None
    instruction: str = ""
    last_actions: tuple[dict[str, Any], ...] = ()
    """What was executed in the step that ended the episode, which is not in the run yet."""
    conversation: tuple[Exchange, ...] = ()
    """What the agent asked the simulated user, and was told."""
    last_results: tuple[dict[str, Any], ...] = ()
    """What came of the step that ended the episode, as in a recorded step's `results`."""
    actor: str | None = None
    """The actor that this verifier is about or, if it is about none, the one who acted last."""
    messages: tuple[Message, ...] = ()
    """What actors really sent each other."""

    def about(self, actor: str | None) -> Ending:
        """For a verifier of one actor, another's answer is none."""
        if actor in (None, self.actor):
            return self
        return attrs.evolve(self, actor=actor, answer=None, success=None)


@attrs.frozen
class Absent:
    """There is no value to read, as with a missing file. It fails a verifier, and measures None."""

    why: str


class Unmet(Exception):
    """The agent left its world so that a verifier cannot read it. The verifier fails.

    The world of an `Ending` raises it, as the `TimeoutError` of a command that never ends, and as
    the `FileNotFoundError` of a file that is missing or cannot be read.
    """


class Verifier(abc.ABC):
    """An attrs class under `forkenv.verifiers`, whose fields are its table's keys."""

    uncompared: ClassVar[Uncompared] = "explicit"
    """What a table without a comparison means. "explicit": `read` must return a `Verdict` or a
    bool. "verdict": it may also return a score. "exists": any value but `Absent` passes.
    "refused": the preflight refuses such a table."""

    def only_reads(self) -> bool:
        """Whether it surely leaves the world as it is, which makes `env.evaluate()` cheaper."""
        return False

    def reads_earlier_steps(self) -> bool:
        """Whether it needs `Ending.run_dir` with pictures, even where none would be recorded."""
        return False

    def requires(self) -> Collection[str]:
        """The capabilities that it needs."""
        return ()

    def preflight(self, has_hook: Callable[[str], bool]) -> None:  # noqa: B027
        """Raise `InputError` if it could never run."""

    @abc.abstractmethod
    def read(self, ending: Ending) -> Any:
        """A plain value, a `Verdict` or `Absent`. Raise only if it cannot run."""
