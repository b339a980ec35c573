"""Starting, saving and restoring one gVisor sandbox after another."""

from __future__ import annotations

import functools
import json
import logging
import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path

import attrs
import zstandard

from forkenv import Contents, DriverError, Lanes, NotResumable, RequirementError, Sandbox
from forkenv.kit import KEPT, Background, Invalid, light_scratch, structure, unstructure
from forkenv_gvisor.checkpoints.compatibility import Environment, OpenFile, Requirements
from forkenv_gvisor.checkpoints.hot import HotCheckpoint, HotCheckpoints
from forkenv_gvisor.checkpoints.pages import PageStore
from forkenv_gvisor.checkpoints.saving import Saving
from forkenv_gvisor.filesystem import python_copy
from forkenv_gvisor.runtime.bundle import first_command
from forkenv_gvisor.runtime.clock import CannotSetClock, offset_to, shift_new_clock
from forkenv_gvisor.runtime.process import SandboxProcess
from forkenv_gvisor.runtime.restore import HeldRestore
from forkenv_gvisor.runtime.runsc import find_runsc
from forkenv_gvisor.start import FreshStart, Settings

_NEEDS, _NAME = "needs.json.zst", "name"
_START_TIMEOUT_S = 120
# The guest's answer takes this long at the most to reach us, on a busy computer.
_CLOCK_TOLERANCE_S = 5
_log = logging.getLogger(__name__)


class GvisorSandbox(Sandbox):
    def __init__(self, settings: Settings, contents: Contents) -> None:
        self._settings, self._contents = settings, contents
        self._fresh = FreshStart(settings, contents)
        self._layout_of = functools.cache(self._fresh.layout_of)
        self._last_open: tuple[OpenFile, ...] = ()
        self._scratch = light_scratch()
        self._hot: HotCheckpoints | None = HotCheckpoints.join()
        self._pages = PageStore(self._scratch.path / "packs")
        self._storing, self._reaping = Background("forkenv-pages"), Background("forkenv-reap")
        self._running: SandboxProcess | None = None
        self._broken: str | None = None
        self._restore: HeldRestore | None = None
        """The one that became the running sandbox, if one did."""
        self._clock_offset_ns: int | None = None
        """From our clock to the sandbox's, if a restore has set that."""
        self._make_spare: Callable[[], None] | None = None

    def start_key(self) -> str:
        return self._fresh.key()

    def start(self) -> Lanes:
        environment, message = self._fresh.environment, self._fresh.message()
        if environment.image:
            python = python_copy.copy_of(self._contents.packages, environment.layout.binds)
            environment = attrs.evolve(environment, python=python)
        self._let_go()
        launched_ns = time.time_ns()
        self._running = running = SandboxProcess(environment, ["run"], self._settings.limits)
        self._last_open = ()
        if (kernel := running.wait_until_created()) is None:
            raise DriverError(f"the sandbox did not start. {self._abandon(running)}".strip())
        if start_time := self._settings.start_time:
            try:
                shift_new_clock(kernel, offset_to(start_time), launched_ns)
            except CannotSetClock as error:
                if start_time is not self._contents.start_time:
                    self._abandon(running)
                    raise RequirementError(f"start_time cannot be set, since {error}") from None
                _log.warning("the sandbox's date is not that of the driver, since %s", error)
        running.go_on()
        running.lanes.calls.settimeout(_START_TIMEOUT_S)
        try:
            running.lanes.calls.sendall(message)
        except OSError:
            words = self._abandon(running)
            raise DriverError(f"the sandbox did not start. {words}".strip()) from None
        return running.lanes

    def save(self, directory: Path) -> Callable[[], None]:
        running = self._running
        assert running
        saving, is_complete = Saving(), False
        storing = self._storing.submit(saving.store, self._pages, directory)
        try:
            running.checkpoint(saving)
            is_complete = True
        finally:
            saving.end(is_complete)
        # Just after a save, the kernel has let go of all that it only kept in case.
        open_files = running.usage.open_files()
        return functools.partial(self._finish, storing, running.environment, open_files, directory)

    def restore(self, directory: Path) -> Lanes:
        assert self._hot
        name = (directory / _NAME).read_text()
        hot = self._hot.find(name, functools.partial(_read_requirements, directory))
        settings = self._environment_for(hot.needs, directory), self._settings.limits
        make = functools.partial(HeldRestore, *settings, hot.raw, directory, hot.needs.digest)
        self._let_go()
        try:
            self._pages.adopt(directory)
            self._restore = hot.take_spare(settings) or make()
        except (OSError, DriverError) as error:
            raise DriverError(f"the sandbox could not be restored: {error}") from error
        self._running, self._last_open = self._restore.process, hot.needs.files
        self._clock_offset_ns = self._restore.release()
        hot.restores += 1
        self._make_spare = _spare_maker(hot, settings, make)
        return self._running.lanes

    def check_restored(self, guest_time: float | None) -> None:
        assert self._running and self._restore
        self._restore.close()
        self._running.usage.resume()
        if guest_time is not None and self._clock_offset_ns is not None:
            wrong_s = guest_time - (time.time_ns() + self._clock_offset_ns) / 1e9
            if abs(wrong_s) > _CLOCK_TOLERANCE_S:
                _log.warning("the sandbox's clocks have jumped by %.0f s in the restore", wrong_s)

    def expect_same_restore(self) -> None:
        if self._make_spare:
            self._make_spare()

    def crashed_since_restore(self) -> list[str]:
        if not (self._running and self._restore):
            return []
        return self._running.exits.crashed(round(self._restore.raw.saved_at.timestamp() * 1e9))

    def broken_from_inside(self) -> str | None:
        return self._broken

    def stop(self) -> str:
        if (running := self._forget()) is None:
            return ""
        last_words = running.stop()
        self._broken = running.broken_from_inside()
        return last_words

    def close(self) -> None:
        self.stop()
        self._storing.wait()
        self._reaping.wait()
        hot, self._hot = self._hot, None
        if hot:
            hot.leave()
        self._scratch.remove()

    def _finish(
        self, storing: Future[str], ran_on: Environment, open_files: list[str], directory: Path
    ) -> None:
        needs = Requirements.of(ran_on, open_files, self._last_open, storing.result())
        self._last_open = needs.files
        (directory / KEPT).mkdir()
        for sha256, file in needs.to_keep(ran_on).items():
            (directory / KEPT / sha256).symlink_to(file)
        (directory / _NEEDS).write_bytes(
            zstandard.compress(json.dumps(unstructure(needs)).encode())
        )
        (directory / _NAME).write_text(os.urandom(16).hex())

    def _environment_for(self, needs: Requirements, checkpoint: Path) -> Environment:
        needs.check_processor()
        if (needs.image is None) != (not self._settings.has_image):
            how = "without" if needs.image is None else "with"
            raise NotResumable(f"this checkpoint was saved {how} an image.")
        (empty := self._scratch.path / "empty").mkdir(exist_ok=True)
        installed = find_runsc(self._settings.runsc)
        return Environment(
            needs.runsc_here(installed, checkpoint, self._scratch.path / "runsc"),
            needs.image_here(checkpoint),
            needs.layout_here(self._layout_of(frozenset(needs.binds)), checkpoint, empty),
            needs.command or first_command(needs.image is not None),
            needs.python_here(checkpoint),
        )

    def _let_go(self) -> None:
        """End the running world, without waiting for runsc to clear up."""
        self._broken = None
        if running := self._forget():
            running.signal_kernel(signal.SIGKILL)
            self._reaping.submit(running.end)

    def _forget(self) -> SandboxProcess | None:
        if self._restore:
            self._restore.close()
        running, self._running = self._running, None
        self._restore = self._clock_offset_ns = self._make_spare = None
        return running

    def _abandon(self, running: SandboxProcess) -> str:
        self._forget()
        return running.abandon()


def _spare_maker(
    hot: HotCheckpoint, settings: object, make: Callable[[], HeldRestore]
) -> Callable[[], None] | None:
    """Most checkpoints are restored once. One that is restored twice is likely to be again."""
    return functools.partial(hot.make_spare, settings, make) if hot.restores > 1 else None


def _read_requirements(checkpoint: Path) -> Requirements:
    stored = json.loads(zstandard.decompress((checkpoint / _NEEDS).read_bytes()))
    try:
        return structure(stored, Requirements)
    except Invalid as error:
        raise NotResumable(f"this checkpoint is of a later forkenv: {error}") from None
