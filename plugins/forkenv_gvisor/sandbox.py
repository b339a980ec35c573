"""Starting, saving and restoring one gVisor sandbox after another."""

from __future__ import annotations

import datetime
import functools
import json
import logging
import os
import time
from collections.abc import Callable
from pathlib import Path

import zstandard

from forkenv import Contents, DriverError, Lanes, NotResumable, RequirementError, Sandbox
from forkenv.kit import KEPT, Invalid, Scratch, structure, unstructure
from forkenv_gvisor.checkpoints.compatibility import Environment, OpenFile, Requirements
from forkenv_gvisor.checkpoints.epoll import without_deleted_registrations
from forkenv_gvisor.checkpoints.kernel_state import saved_at
from forkenv_gvisor.checkpoints.pages import PageStore
from forkenv_gvisor.checkpoints.raw import (
    KERNEL,
    PAGES,
    PAGES_META,
    RawCheckpoint,
    RecentCheckpoints,
)
from forkenv_gvisor.runtime.bundle import first_command, write_bundle
from forkenv_gvisor.runtime.clock import CannotSetClock, shift_clock, shift_new_clock
from forkenv_gvisor.runtime.process import SandboxProcess
from forkenv_gvisor.runtime.runsc import OLDEST, Runsc, find_runsc
from forkenv_gvisor.start import FreshStart, Settings

_NEEDS, _NAME, _SAVED = "needs.json.zst", "name", "saved"
_START_TIMEOUT_S = 120
# The guest's answer takes this long at the most to reach us, on a busy computer.
_CLOCK_TOLERANCE_S = 5
_log = logging.getLogger(__name__)


class GvisorSandbox(Sandbox):
    def __init__(self, settings: Settings, contents: Contents) -> None:
        self._settings, self._contents = settings, contents
        self._fresh = FreshStart(settings, contents)
        self._environment: Environment | None = None
        """That of the running sandbox, which may have been started on another computer."""
        self._last_open: tuple[OpenFile, ...] = ()
        self._scratch = Scratch()
        self._recent: RecentCheckpoints | None = RecentCheckpoints.join()
        self._pages = PageStore(self._scratch.path / "packs")
        self._running: SandboxProcess | None = None
        self._broken: str | None = None
        self._clock_offset_ns: int | None = None
        """From our clock to the sandbox's, if a restore has set that."""
        self._restored_to_ns = 0
        self._bundle: Scratch | None = None
        self._restored_from: RawCheckpoint | None = None

    def start_key(self) -> str:
        return self._fresh.key()

    def start(self) -> Lanes:
        environment, message = self._fresh.environment, self._fresh.message()
        launched_ns = time.time_ns()
        running = self._launch(environment, ["run"])
        self._last_open = ()
        kernel = self._kernel_of(running, "did not start")
        if start_time := self._settings.start_time:
            try:
                shift_new_clock(kernel, _offset_to(start_time), launched_ns)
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
            raise self._failure("did not start", running) from None
        return running.lanes

    def save(self, directory: Path) -> Callable[[], None]:
        assert self._running and self._recent
        raw = self._recent.new()
        self._running.checkpoint(raw.path)
        self._restored_from = None
        # Just after a save, the kernel has let go of all that it only kept in case.
        open_files = self._running.usage.open_files()
        return functools.partial(self._store, raw, open_files, directory)

    def restore(self, directory: Path) -> Lanes:
        assert self._recent
        needs = _read_requirements(directory)
        environment = self._environment_for(needs, directory)
        raw = self._recent.find((directory / _NAME).read_text())
        # runsc builds an empty sandbox while we unpack, and opens these files only afterwards.
        running = self._launch(environment, ["restore", f"--image-path={_SAVED}"])
        self._last_open = needs.files
        try:
            raw.unpack(directory, needs.digest)
            moment = self._offer(raw, environment.runsc)
            self._pages.adopt(directory)
        except (OSError, DriverError) as error:
            self._abandon(running)
            raise DriverError(f"the sandbox could not be unpacked: {error}") from error
        kernel = self._kernel_of(running, "could not be restored")
        try:
            shift_clock(kernel, offset_ns := _offset_to(moment))
            self._clock_offset_ns = offset_ns
        except CannotSetClock as error:
            _log.warning("the sandbox's clocks jump to the present time, since %s", error)
        self._restored_to_ns = round(moment.timestamp() * 1e9)
        running.usage.pause()
        running.go_on()
        self._restored_from = raw  # runsc is still reading it.
        return running.lanes

    def check_restored(self, guest_time: float | None) -> None:
        assert self._running
        self._running.usage.resume()
        if guest_time is not None and self._clock_offset_ns is not None:
            wrong_s = guest_time - (time.time_ns() + self._clock_offset_ns) / 1e9
            if abs(wrong_s) > _CLOCK_TOLERANCE_S:
                _log.warning("the sandbox's clocks have jumped by %.0f s in the restore", wrong_s)

    def crashed_since_restore(self) -> list[str]:
        return self._running.exits.crashed(self._restored_to_ns) if self._running else []

    def broken_from_inside(self) -> str | None:
        return self._broken

    def stop(self) -> str:
        running, self._running = self._running, None
        bundle, self._bundle = self._bundle, None
        last_words = ""
        if running:
            last_words, self._broken = running.stop(), running.broken_from_inside()
        if bundle:
            bundle.remove()
        return last_words

    def close(self) -> None:
        self.stop()
        self._scratch.remove()
        recent, self._recent, self._restored_from = self._recent, None, None
        if recent:
            recent.leave()

    def _store(self, raw: RawCheckpoint, open_files: list[str], directory: Path) -> None:
        assert self._recent and self._environment
        digest = raw.pack(self._pages, directory)
        needs = Requirements.of(self._environment, open_files, self._last_open, digest)
        self._last_open = needs.files
        (directory / KEPT).mkdir()
        for sha256, file in needs.to_keep(self._environment).items():
            (directory / KEPT / sha256).symlink_to(file)
        (directory / _NEEDS).write_bytes(
            zstandard.compress(json.dumps(unstructure(needs)).encode())
        )
        (directory / _NAME).write_text(name := os.urandom(16).hex())
        self._recent.keep(name, raw)

    def _environment_for(self, needs: Requirements, checkpoint: Path) -> Environment:
        needs.check_processor()
        if (needs.image is None) != (self._settings.image is None):
            how = "without" if needs.image is None else "with"
            raise NotResumable(f"this checkpoint was saved {how} an image.")
        (empty := self._scratch.path / "empty").mkdir(exist_ok=True)
        installed = find_runsc(self._settings.runsc)
        return Environment(
            needs.runsc_here(installed, checkpoint, self._scratch.path / "runsc"),
            needs.image_here(checkpoint),
            needs.layout_here(self._fresh.layout, checkpoint, empty),
            needs.command or first_command(needs.image is not None),
        )

    def _offer(self, raw: RawCheckpoint, runsc: Runsc) -> datetime.datetime:
        """Put the files where runsc will look for them. Returns the sandbox's time at the save."""
        assert self._bundle
        (folder := self._bundle.path / _SAVED).mkdir()
        for name in (PAGES, PAGES_META):
            (folder / name).symlink_to(raw.path / name)
        state = (raw.path / KERNEL).read_bytes()
        if runsc.release == OLDEST and (mended := without_deleted_registrations(state)):
            (folder / KERNEL).write_bytes(mended)
        else:
            (folder / KERNEL).symlink_to(raw.path / KERNEL)
        return saved_at(state)

    def _launch(self, on: Environment, verb: list[str]) -> SandboxProcess:
        bundle = Scratch(inside=self._scratch)
        first = write_bundle(
            bundle.path, on.layout, on.image.file if on.image else None, on.command
        )
        running = SandboxProcess(on.runsc, bundle.path, first, verb, self._settings.limits)
        try:
            self.stop()  # While the new one is still empty, and starts up.
        finally:
            self._running, self._bundle = running, bundle
        self._environment = on
        self._broken = self._clock_offset_ns = None
        return running

    def _kernel_of(self, running: SandboxProcess, otherwise: str) -> int:
        if (pid := running.wait_until_created()) is None:
            raise self._failure(otherwise, running)
        return pid

    def _abandon(self, running: SandboxProcess) -> str:
        running.lanes.calls.close()
        running.lanes.callbacks.close()
        return self.stop()

    def _failure(self, what: str, running: SandboxProcess) -> DriverError:
        return DriverError(f"the sandbox {what}. {self._abandon(running)}".strip())


def _offset_to(moment: datetime.datetime) -> int:
    return round(moment.timestamp() * 1e9) - time.time_ns()


def _read_requirements(checkpoint: Path) -> Requirements:
    stored = json.loads(zstandard.decompress((checkpoint / _NEEDS).read_bytes()))
    try:
        return structure(stored, Requirements)
    except Invalid as error:
        raise NotResumable(f"this checkpoint is of a later forkenv: {error}") from None
