"""What the engine needs of the place where a driver runs."""

from __future__ import annotations

import abc
import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import attrs

from forkenv.contract.task import Task
from forkenv.contract.values import EditResponse, Setup, Volatile
from forkenv.planning.plan import Plan
from forkenv.plumbing.codec import Unencodable
from forkenv.plumbing.process import Scratch

# More would only starve each other until their time-outs end.
RESTORES_AT_ONCE = 2 * (os.cpu_count() or 1)


@attrs.frozen(kw_only=True)
class StartArguments:
    """What the hooks `reset` and `restore` may both ask for."""

    seed: int
    task: Task
    edit_response: EditResponse | None
    observe: tuple[str, ...]
    run_format: int
    volatile: tuple[Volatile, ...]


@attrs.frozen
class SavedWorld:
    """What `Host.save` made: an encoded value, and a folder that lives as long as this."""

    step: int
    value: Any
    folder: Scratch | None
    writing: Future[None] | None = None
    """A sandbox fills the folder in the background. This ends when it has."""

    def wait(self) -> None:
        if self.writing:
            self.writing.result()


class Host(abc.ABC):
    """Runs one driver, and saves and restores its world."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.phase = "agent"
        self.driver = plan.new_driver()
        """The one in this process. It may be asked what it has, but is started only if local."""

    @property
    @abc.abstractmethod
    def instance(self) -> Any:
        """The running driver's own object. Raises `RequirementError` if that is elsewhere."""

    @abc.abstractmethod
    def start(self, arguments: StartArguments, setup: Setup) -> Any:
        """Enter the start state, set-up included. Returns what the driver's `reset` did."""

    @abc.abstractmethod
    def call(self, hook: str, /, **arguments: Any) -> Any:
        """Call a hook of the running world. One that the driver lacks returns None."""

    @abc.abstractmethod
    def save(self, step: int, just_reset: bool = False) -> SavedWorld: ...

    def after_saving(self, saved: SavedWorld, look: Callable[[Path], None]) -> SavedWorld:
        """Let `look` watch the world that was just saved, and add to the checkpoint's folder.

        Only a machine can. It does so in the background, and other calls wait for it.
        """
        raise NotImplementedError

    @abc.abstractmethod
    def restore(self, saved: SavedWorld, arguments: StartArguments) -> None: ...

    def expect_same_restore(self) -> None:  # noqa: B027
        """The last reset or restore is over, and the same may well be asked for again."""

    def room_for_forks(self) -> int | None:
        """How many may be restored now, if there is a limit."""
        return None

    def looking(self) -> contextlib.AbstractContextManager[object]:
        """Meanwhile, calls only compare the world with what was saved, and change nothing."""
        return contextlib.nullcontext()

    def crashed_since_restore(self) -> list[str]:
        """The saved world's processes that have crashed, where that can be known."""
        return []

    def take_hosts(self) -> dict[str, bool]:
        """Each host that a sandbox has asked for since the last call, and if it was allowed."""
        return {}

    @contextlib.contextmanager
    def in_phase(self, phase: str) -> Iterator[None]:
        """For "setup" and "verify", in which a sandbox's network may have another rule."""
        outer, self.phase = self.phase, phase
        try:
            yield
        finally:
            self.phase = outer

    def take_logs(self) -> dict[str, bytes]:
        """What each of a sandbox's services has printed since the last call."""
        return {}

    @abc.abstractmethod
    def close(self) -> None: ...

    @contextlib.contextmanager
    def plain_values(self, hook: str) -> Iterator[None]:
        """Blame the driver for a value that cannot be encoded."""
        try:
            yield
        except Unencodable as error:
            raise self.driver.fault(f"failed in {hook}: {error}") from None
        except RecursionError:
            raise self.driver.fault(
                f"failed in {hook}: a value is nested too deeply, or holds itself"
            ) from None
