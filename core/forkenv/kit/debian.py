"""Installing Debian into a tar file with mmdebstrap, for those who build images."""

from __future__ import annotations

import contextlib
import logging
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from forkenv.plumbing.errors import DriverError, InputError, RequirementError
from forkenv.plumbing.files import cache_dir
from forkenv.plumbing.process import Scratch, spawn
from forkenv.plumbing.text import printable

_PROGRESS_EVERY_S = 1
_LOG_TAIL_BYTES = 1 << 14
_log = logging.getLogger(__name__)


class ImageBuild:
    """A folder to build in, and the programs that build. It writes nowhere else but its log.

    `tools` maps each program that will be run to the Debian package that has it.
    """

    SUITE = "bookworm"

    def __init__(self, tools: Mapping[str, str]) -> None:
        path = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"])
        missing = [package for tool, package in tools.items() if not shutil.which(tool, path=path)]
        if missing:
            raise RequirementError(
                f"building an image needs more programs: apt-get install {' '.join(missing)}"
            )
        # mmdebstrap ignores the host's apt.conf. A proxy given this way is not kept in the image.
        settings = ("http_proxy", "Acquire::http::Proxy", "https_proxy", "Acquire::https::Proxy")
        proxies = shlex.split(_output("apt-config", "shell", *settings))
        self.environment = os.environ | dict(proxy.split("=", 1) for proxy in proxies)
        self.environment["PATH"] = path
        self._began = time.monotonic()
        self._log = cache_dir("logs") / f"build-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
        _log.info("the build's log is %s", self._log)
        self._scratch = Scratch()
        self.folder = self._scratch.path
        if os.geteuid() == 0:  # Others install as a subordinate user, who cannot enter this folder.
            self.environment["TMPDIR"] = str(self.folder)

    def __enter__(self) -> ImageBuild:
        return self

    def __exit__(self, *_: object) -> None:
        self._scratch.remove()

    @staticmethod
    def check_packages(packages: Sequence[str]) -> None:
        for package in packages:
            if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", package):
                raise InputError(f"{package!r} is not the name of a Debian package")

    @classmethod
    def sources(cls, mirror: str | None = None) -> list[str]:
        """Lines for apt that name `mirror`, or the Debian mirrors which this computer uses."""
        if mirror:
            return [f"deb {mirror} {cls.SUITE} main"]
        # Without release information, so that it works before the first `apt-get update`.
        listed = _output("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)")
        uris = [uri.rstrip("/") for uri in listed.split()]

        def first_named(name: str) -> str | None:
            return next(
                (uri for uri in uris if re.search(rf"^[^/]+/+.*/{name}(\.list)?$", uri)), None
            )

        main, security = first_named("debian"), first_named("debian-security")
        if main is None:
            raise RequirementError(
                "this machine's apt configuration names no Debian mirror."
                " Give one with --mirror URL."
            )
        lines = [f"deb {main} {cls.SUITE} main"]
        if security:
            lines.append(f"deb {security} {cls.SUITE}-security main")
        return lines

    def install_debian(
        self,
        tar: str,
        packages: Sequence[str],
        left_out: Sequence[str],
        mirror: str | None = None,
        options: Sequence[str] = (),
    ) -> None:
        """Write `tar` in the folder. `left_out` are path patterns; `options` go to mmdebstrap."""
        self.check_packages(packages)
        self.run(
            "mmdebstrap",
            "--mode=unshare",
            "--variant=essential",
            "--dpkgopt=force-unsafe-io",  # A build that is cut short is thrown away in any case.
            f"--include={','.join(packages)}",
            *(f"--dpkgopt=path-exclude={pattern}" for pattern in left_out),
            "--dpkgopt=path-include=/usr/share/doc/*/copyright",
            "--dpkgopt=path-include=/usr/share/man/man[1-9]",
            *options,
            self.SUITE,
            tar,
            *self.sources(mirror),
        )

    def run(
        self, *command: str | Path, called: str | None = None, into: Path | None = None
    ) -> None:
        """Run a program in the folder. On a terminal, one line shows how it gets on.

        `called` is its name in an error. `into` is a file for its output, in place of the log.
        """
        with self._log.open("ab") as output, open(into or self._log, "wb" if into else "ab") as out:
            start = output.tell()
            child = spawn(command, cwd=self.folder, env=self.environment, stdout=out, stderr=output)
        try:
            while child.returncode is None:
                try:
                    child.wait(_PROGRESS_EVERY_S)
                except subprocess.TimeoutExpired:
                    minutes, seconds = divmod(round(time.monotonic() - self._began), 60)
                    _show(f"{minutes}:{seconds:02d}  {''.join(self._last_lines(start, 1))}")
        finally:
            _show("")
            child.stop(grace=30)  # mmdebstrap removes its own tree when asked to stop.
        if child.returncode:
            end = "\n".join(self._last_lines(start, 20))
            failure = f"{called or command[0]} ended with status {child.returncode}"
            raise DriverError(f"the image was not built: {failure}:\n{end}\nSee {self._log}")

    def _last_lines(self, start: int, count: int) -> list[str]:
        with contextlib.suppress(FileNotFoundError), self._log.open("rb") as log:  # If pruned.
            log.seek(max(start, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            return log.read().decode(errors="replace").splitlines()[-count:]
        return []


def _show(progress: str) -> None:
    """In place of the line that was shown before."""
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r\x1b[K{printable(progress)[:width]}", end="", file=sys.stderr, flush=True)


def _output(*command: str) -> str:
    if not shutil.which(command[0]):  # An image from a registry can be built without apt.
        return ""
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
