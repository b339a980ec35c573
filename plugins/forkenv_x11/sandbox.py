"""The bubblewrap command that gives a desktop a private home, /tmp, process table and network."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

HOME = "/home/user"
PATH = "/usr/local/bin:/usr/bin:/bin"
PYTHON = os.path.realpath(sys.executable)
# Programs, their settings and their caches. Nobody's home is here, and so no task's solution.
_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/etc",
    "/opt",
    "/sys",
    "/var/cache/fontconfig",
    "/var/lib/dpkg",
    "/var/lib/libreoffice",
)
_ACCOUNTS = {"passwd": f"user:x:1000:1000::{HOME}:/bin/bash\n", "group": "user:x:1000:\n"}


@attrs.frozen
class Mount:
    """A file or folder of this machine, seen read-only at `target` in the sandbox."""

    source: Path
    target: str

    def __attrs_post_init__(self) -> None:
        if not self.source.exists():
            raise ValueError(f"{self.source} does not exist")


def sandbox_command(folder: Path, home: Path, network: bool, mounts: Sequence[Mount]) -> list[str]:
    """`folder` is for the sandbox's own files, and has its "tmp"."""
    command = _isolation(network)
    for name, text in _ACCOUNTS.items():  # The same user everywhere, so that prompts are equal.
        (folder / name).write_text(text)
        command += ["--ro-bind", str(folder / name), f"/etc/{name}"]
    command += ["--bind", str(folder / "tmp"), "/tmp", "--bind", str(home), HOME]
    command += _python()
    for mount in mounts:
        command += ["--ro-bind", str(mount.source), os.path.join(HOME, mount.target)]
    return [*command, "--chdir", HOME, "--"]


def is_in_a_machine() -> bool:
    """Whether we are in a sandbox already, such as gVisor, which then stands in for ours."""
    return os.environ.get("FORKENV_MACHINE", "local") != "local"


@contextlib.contextmanager
def home_in_a_machine(mounts: Sequence[Mount]) -> Iterator[Path]:
    """The usual home, with the mounts linked in. One that started empty is left empty."""
    home = Path(HOME)
    home.mkdir(parents=True, exist_ok=True)
    was_empty = not any(home.iterdir())
    with contextlib.ExitStack() as afterwards:
        if was_empty:
            afterwards.callback(shutil.rmtree, home, ignore_errors=True)
        for mount in mounts:  # The machine shows their sources read-only.
            link = home / mount.target
            if link != mount.source:
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(mount.source)
                afterwards.callback(link.unlink, missing_ok=True)
        yield home


@functools.cache
def why_no_sandbox() -> str | None:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed (apt install bubblewrap)"
    trial = [*_isolation(network=False), *_python(), "--", PYTHON, "-ISc", ""]
    ran = subprocess.run(trial, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return f"bubblewrap cannot run here ({ran.stderr.strip()})" if ran.returncode else None


def _isolation(network: bool) -> list[str]:
    command = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--unshare-user", "--as-pid-1"]
    command += ["--new-session", "--cap-drop", "ALL", "--uid", "1000", "--gid", "1000"]
    command += ["--hostname", "desktop", "--dev", "/dev", "--proc", "/proc"]
    for path in _SYSTEM:
        command += ["--ro-bind-try", path, path]
    if network:
        resolver = os.path.realpath("/etc/resolv.conf")
        command += ["--share-net", "--ro-bind-try", resolver, resolver]
    return command


def _python() -> list[str]:
    """The supervisor runs on this interpreter, wherever it is installed."""
    folders = {os.path.realpath(sys.base_prefix), sys.base_prefix, PYTHON}
    return [word for folder in sorted(folders) for word in ("--ro-bind", folder, folder)]
