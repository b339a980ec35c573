"""Starting, saving and restoring one gVisor sandbox after another."""

from __future__ import annotations

import datetime
import functools
import json
import logging
import os
import site
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import zstandard

from forkenv import Contents, DriverError, Lanes, NotResumable, RequirementError, Sandbox
from forkenv.kit import Invalid, Scratch, structure, unstructure
from forkenv_gvisor.checkpoints.compatibility import Requirements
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
from forkenv_gvisor.filesystem import interpreter
from forkenv_gvisor.filesystem.layout import Copy, Layout, Mount
from forkenv_gvisor.filesystem.system import environment_file, system_accounts, system_binds
from forkenv_gvisor.guest import boot
from forkenv_gvisor.images.store import Image
from forkenv_gvisor.runtime.bundle import boot_source, first_command, write_bundle
from forkenv_gvisor.runtime.clock import CannotSetClock, shift_clock, shift_new_clock
from forkenv_gvisor.runtime.process import SandboxProcess
from forkenv_gvisor.runtime.runsc import OLDEST, Runsc
from forkenv_gvisor.runtime.usage import Limits

_NEEDS, _NAME, _SAVED = "needs.json.zst", "name", "saved"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_START_TIMEOUT_S = 120
# Only processes can be counted from outside. This bounds their threads, by making a new one fail.
_THREADS_FOR_EACH_PROCESS = 8
# The guest's answer takes this long at the most to reach us, on a busy computer.
_CLOCK_TOLERANCE_S = 5
_log = logging.getLogger(__name__)


class GvisorSandbox(Sandbox):
    def __init__(
        self,
        runsc: Runsc,
        contents: Contents,
        image: Image | None,
        mounts: Sequence[Mount],
        user: str,
        limits: Limits,
        start_time: datetime.datetime | None,
    ) -> None:
        self._runsc, self._contents, self._image = runsc, contents, image
        self._user, self._limits, self._start_time = user, limits, start_time
        base = interpreter.binds() if image else system_binds()
        self._layout = Layout.of(base, contents, mounts)
        if image is None and (file := environment_file()):
            self._layout.copies.append(Copy(file, str(file), (file,)))
        self._mounted, self._command = self._layout, first_command(image is not None)
        """Those of the running sandbox, which may have been started on another computer."""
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
        # Installing or removing a package changes its folder's time.
        installed = ["/var/lib/dpkg/status"] if self._image is None else []
        installed += [*site.getsitepackages(), site.getusersitepackages()]
        times = [os.stat(path).st_mtime_ns for path in installed if os.path.exists(path)]
        image = self._image.sha256 if self._image else None
        layout = self._layout
        parts = layout.binds, layout.emptied, layout.fingerprint(), self._orders(0)
        return repr((self._runsc.version, image, times, parts, boot_source()))

    def start(self) -> Lanes:
        archive = self._layout.archive()
        orders = json.dumps(self._orders(len(archive))).encode()
        launched_ns = time.time_ns()
        running = self._launch(self._layout, first_command(self._image is not None), ["run"])
        kernel = self._kernel_of(running, "did not start")
        if self._start_time:
            try:
                shift_new_clock(kernel, _offset_to(self._start_time), launched_ns)
            except CannotSetClock as error:
                if self._start_time is not self._contents.start_time:
                    self._abandon(running)
                    raise RequirementError(f"start_time cannot be set, since {error}") from None
                _log.warning("the sandbox's date is not that of the driver, since %s", error)
        running.go_on()
        running.lanes.calls.settimeout(_START_TIMEOUT_S)
        try:
            running.lanes.calls.sendall(b"%16d%s%s" % (len(orders), orders, archive))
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
        empty = self._scratch.path / "empty"
        empty.mkdir(exist_ok=True)
        needs = _read_requirements(directory)
        layout = needs.layout_here(self._runsc, self._image, self._layout, empty)
        command = needs.command or first_command(self._image is not None)
        raw = self._recent.find((directory / _NAME).read_text())
        # runsc builds an empty sandbox while we unpack, and opens these files only afterwards.
        running = self._launch(layout, command, ["restore", f"--image-path={_SAVED}"])
        try:
            raw.unpack(directory, needs.digest)
            moment = self._offer(raw)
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
        assert self._recent
        digest = raw.pack(self._pages, directory)
        needs = Requirements.of(
            self._runsc, self._image, self._mounted, self._command, open_files, digest
        )
        (directory / _NEEDS).write_bytes(
            zstandard.compress(json.dumps(unstructure(needs)).encode())
        )
        (directory / _NAME).write_text(name := os.urandom(16).hex())
        self._recent.keep(name, raw)

    def _offer(self, raw: RawCheckpoint) -> datetime.datetime:
        """Put the files where runsc will look for them. Returns the sandbox's time at the save."""
        assert self._bundle
        (folder := self._bundle.path / _SAVED).mkdir()
        for name in (PAGES, PAGES_META):
            (folder / name).symlink_to(raw.path / name)
        state = (raw.path / KERNEL).read_bytes()
        if self._runsc.release == OLDEST and (mended := without_deleted_registrations(state)):
            (folder / KERNEL).write_bytes(mended)
        else:
            (folder / KERNEL).symlink_to(raw.path / KERNEL)
        return saved_at(state)

    def _launch(self, layout: Layout, command: tuple[str, ...], verb: list[str]) -> SandboxProcess:
        bundle = Scratch(inside=self._scratch)
        write_bundle(bundle.path, layout, self._image.file if self._image else None, command)
        running = SandboxProcess(self._runsc, bundle.path, verb, self._limits)
        try:
            self.stop()  # While the new one is still empty, and starts up.
        finally:
            self._running, self._bundle = running, bundle
        self._mounted, self._command = layout, command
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

    def _orders(self, archive_bytes: int) -> dict[str, object]:
        """What `boot.py` reads."""
        variables = {
            "PATH": _PATH,
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "SHELL": "/bin/bash",
            **(self._image.variables if self._image else {}),
            "HOME": "/root" if self._user == "root" else boot.HOME,
            "USER": self._user,
            "FORKENV_MACHINE": "gvisor",
            **({"FORKENV_START_TIME": self._start_time.isoformat()} if self._start_time else {}),
            **self._contents.variables,
        }
        return {
            "archive_bytes": archive_bytes,
            "users": [] if self._image else system_accounts("passwd"),
            "groups": [] if self._image else system_accounts("group"),
            "most_threads": _THREADS_FOR_EACH_PROCESS * self._limits.max_processes,
            "shown": self._layout.targets,
            "user": self._user,
            "variables": variables,
            "search_path": list(dict.fromkeys(str(path.parent) for path in self._contents.code)),
            "main": self._contents.main,
        }


def _offset_to(moment: datetime.datetime) -> int:
    return round(moment.timestamp() * 1e9) - time.time_ns()


def _read_requirements(checkpoint: Path) -> Requirements:
    stored = json.loads(zstandard.decompress((checkpoint / _NEEDS).read_bytes()))
    try:
        return structure(stored, Requirements)
    except Invalid as error:
        raise NotResumable(f"this checkpoint is of a later forkenv: {error}") from None
