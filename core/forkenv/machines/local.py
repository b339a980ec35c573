"""A driver in this process. It saves its own world, if it can."""

from __future__ import annotations

from typing import Any

import attrs

from forkenv.contract.values import Setup
from forkenv.machines.host import Host, SavedWorld, StartArguments
from forkenv.planning.plan import Plan
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.process import Scratch, light_scratch


class LocalHost(Host):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._workdir: Scratch | None = None
        self._restored_from: SavedWorld | None = None

    @property
    def instance(self) -> Any:
        return self.driver.instance

    def start(self, arguments: StartArguments, setup: Setup) -> Any:
        instruction = self._enter("reset", arguments, setup=setup)
        self._restored_from = None
        if not self.driver.takes("reset", "setup"):
            setup()
        return instruction

    def call(self, hook: str, /, **arguments: Any) -> Any:
        if not self.driver.has(hook):
            return None
        with self.plan.watch(hook):
            return self.driver.call(hook, **arguments)

    def save(self, step: int, just_reset: bool = False) -> SavedWorld:
        wanted = any(self.driver.takes(hook, "directory") for hook in ("checkpoint", "restore"))
        folder = light_scratch() if wanted else None
        directory = folder.path if folder else None
        value = self.call("checkpoint", directory=directory, just_reset=just_reset)
        with self.plain_values("checkpoint"):
            return SavedWorld(step, PLAIN.encode(value), folder)

    def restore(self, saved: SavedWorld, arguments: StartArguments) -> None:
        directory = saved.folder.path if saved.folder else None
        self._enter("restore", arguments, checkpoint=PLAIN.decode(saved.value), directory=directory)
        self._restored_from = saved  # The driver may go on reading its folder.

    def close(self) -> None:
        try:
            self.call("close")
        finally:
            if self._workdir:
                self._workdir.remove()
            self._workdir = self._restored_from = None

    def _enter(self, hook: str, arguments: StartArguments, **more: Any) -> Any:
        if self._workdir is None and self.driver.takes(hook, "workdir"):
            self._workdir = Scratch()
        workdir = self._workdir.path if self._workdir else None
        return self.call(hook, workdir=workdir, **attrs.asdict(arguments, recurse=False), **more)
