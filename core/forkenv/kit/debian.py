"""Installing Debian into a tar file with mmdebstrap, for those who build images."""

from __future__ import annotations

import logging
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from forkenv.plumbing.errors import DriverError, InputError, RequirementError
from forkenv.plumbing.process import Scratch, spawn

_PROGRESS_EVERY_S = 15
_log = logging.getLogger(__name__)


class ImageBuild:
    """A folder to build in, and the programs that build. It writes nowhere else.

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

    def run(self, *command: str | Path, called: str | None = None) -> None:
        """Run a program in the folder. While it takes long, its latest line is logged.

        `called` is its name in an error.
        """
        log = self.folder / "log"
        with log.open("wb") as output:
            child = spawn(
                command, cwd=self.folder, env=self.environment, stdout=output, stderr=output
            )
        try:
            while child.returncode is None:
                try:
                    child.wait(_PROGRESS_EVERY_S)
                except subprocess.TimeoutExpired:
                    _log.info("  %s", "".join(_last_lines(log, 1))[:100])
        finally:
            child.stop(grace=30)  # mmdebstrap removes its own tree when asked to stop.
        if child.returncode:
            end = "\n".join(_last_lines(log, 20))
            failure = f"{called or command[0]} ended with status {child.returncode}"
            raise DriverError(f"the image was not built: {failure}:\n{end}")


def _last_lines(log: Path, count: int) -> list[str]:
    return log.read_text(errors="replace").splitlines()[-count:]


def _output(*command: str) -> str:
    if not shutil.which(command[0]):  # An image from a registry can be built without apt.
        return ""
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout
