"""Starting, saving and restoring one gVisor sandbox after another."""

from __future__ import annotations

import errno
import functools
import json
import os
import site
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import zstandard

from forkenv import Contents, DriverError, Lanes, NotResumable, Sandbox
from forkenv.kit import Invalid, Scratch, structure, unstructure
from forkenv_gvisor.checkpoints.compatibility import Requirements
from forkenv_gvisor.checkpoints.pages import PageStore
from forkenv_gvisor.checkpoints.raw import (
    KERNEL,
    PAGES,
    PAGES_META,
    RawCheckpoint,
    RecentCheckpoints,
)
from forkenv_gvisor.filesystem import interpreter
from forkenv_gvisor.filesystem.layout import Layout, Mount, system_binds
from forkenv_gvisor.guest import boot
from forkenv_gvisor.images.store import Image
from forkenv_gvisor.runtime.bundle import boot_source, write_bundle
from forkenv_gvisor.runtime.process import SandboxProcess
from forkenv_gvisor.runtime.runsc import OLDEST, Runsc

_NEEDS, _NAME = "needs.json.zst", "name"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_START_TIMEOUT_S = 120
# Settings that anyone may read, and in which people keep tokens and passwords.
_KEYS_IN_ETC = (
    *("apt", "boto.cfg", "conda", "docker", "environment", "gitconfig", "kubernetes", "netrc"),
    *("npmrc", "pip.conf", "profile.d", "ssh", "uv", "wgetrc", "xdg/pip", "xdg/uv"),
)


class GvisorSandbox(Sandbox):
    def __init__(
        self,
        runsc: Runsc,
        contents: Contents,
        image: Image | None,
        mounts: Sequence[Mount],
        user: str,
        memory_mb: int,
    ) -> None:
        self._runsc, self._contents, self._image = runsc, contents, image
        self._user, self._memory_mb = user, memory_mb
        base = interpreter.binds() if image else system_binds()
        self._layout = Layout.of(base, contents, mounts)
        self._mounted = self._layout
        """That of the running sandbox, which may have been started on another computer."""
        self._scratch = Scratch()
        self._recent: RecentCheckpoints | None = RecentCheckpoints.join()
        self._pages = PageStore(self._scratch.path / "packs")
        self._running: SandboxProcess | None = None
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
        running = self._launch(self._layout, ["run"])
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
        open_files = self._running.open_files()
        return functools.partial(self._store, raw, open_files, directory)

    def restore(self, directory: Path) -> Lanes:
        assert self._recent
        empty = self._scratch.path / "empty"
        empty.mkdir(exist_ok=True)
        layout = _read_needs(directory).layout_here(self._runsc, self._image, self._layout, empty)
        try:
            raw = self._recent.find((directory / _NAME).read_text(), directory)
            running = self._launch_from(raw, layout, directory)
            self._pages.adopt(directory)
        except (zstandard.ZstdError, OSError) as error:
            self.stop()
            raise DriverError(f"the sandbox could not be unpacked: {error}") from error
        self._restored_from = raw  # runsc is still reading it.
        return running.lanes

    def stop(self) -> str:
        running, self._running = self._running, None
        bundle, self._bundle = self._bundle, None
        last_words = running.stop() if running else ""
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
        raw.pack(self._pages, directory)
        needs = Requirements.of(self._runsc, self._image, self._mounted, open_files)
        (directory / _NEEDS).write_bytes(
            zstandard.compress(json.dumps(unstructure(needs)).encode())
        )
        (directory / _NAME).write_text(name := os.urandom(16).hex())
        self._recent.keep(name, raw)

    def _launch_from(self, raw: RawCheckpoint, layout: Layout, checkpoint: Path) -> SandboxProcess:
        if str(OLDEST) not in self._runsc.version:
            raw.fill(checkpoint)
            return self._launch(layout, ["restore", f"--image-path={raw.path}"])
        # This runsc builds an empty sandbox, then opens the files, and reads them only once it has
        # opened the last. With a pipe as that one, it builds while we unpack.
        gated = Scratch(inside=self._scratch)
        for name in (KERNEL, PAGES):
            (gated.path / name).symlink_to(raw.path / name)
        os.mkfifo(gated.path / PAGES_META)
        running = self._launch(layout, ["restore", f"--image-path={gated.path}"])
        raw.fill(checkpoint)
        try:
            with open(self._opened_by(running, gated.path / PAGES_META), "wb") as pipe:
                pipe.write((raw.path / PAGES_META).read_bytes())
        except BrokenPipeError:
            raise self._failure("could not be restored", running) from None
        return running

    def _opened_by(self, running: SandboxProcess, pipe: Path) -> int:
        """The writing end of a named pipe, once runsc reads it. A plain open could hang."""
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not running.has_ended and time.monotonic() < deadline:
            try:
                descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                time.sleep(0.002)
            else:
                os.set_blocking(descriptor, True)
                return descriptor
        raise self._failure("could not be restored", running)

    def _launch(self, layout: Layout, verb: list[str]) -> SandboxProcess:
        self.stop()
        self._mounted = layout
        self._bundle = Scratch(inside=self._scratch)
        write_bundle(self._bundle.path, layout.binds, layout.emptied, self._image)
        self._running = SandboxProcess(self._runsc, self._bundle.path, verb, self._memory_mb)
        return self._running

    def _failure(self, what: str, running: SandboxProcess) -> DriverError:
        running.lanes.calls.close()
        running.lanes.callbacks.close()
        return DriverError(f"the sandbox {what}. {self.stop()}".strip())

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
            **self._contents.variables,
        }
        return {
            "archive_bytes": archive_bytes,
            "has_image": self._image is not None,
            "remove": [] if self._image else [f"/etc/{name}" for name in _KEYS_IN_ETC],
            "shown": self._layout.targets,
            "user": self._user,
            "variables": variables,
            "search_path": list(dict.fromkeys(str(path.parent) for path in self._contents.code)),
            "main": self._contents.main,
        }


def _read_needs(checkpoint: Path) -> Requirements:
    stored = json.loads(zstandard.decompress((checkpoint / _NEEDS).read_bytes()))
    try:
        return structure(stored, Requirements)
    except Invalid as error:
        raise NotResumable(f"this checkpoint is of a later forkenv: {error}") from None
