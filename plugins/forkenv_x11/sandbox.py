"""The bubblewrap command that gives a desktop a private home, /tmp, process table and network."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from forkenv.kit import Cache, Mount, link_tree, program_folders, settings_folder

HOME = "/home/user"
PATH = "/usr/local/bin:/usr/bin:/bin"
PYTHON = os.path.realpath(sys.executable)
# The same user everywhere, so that prompts are equal. With a network, ours cover the last two.
_OWN_SETTINGS = {
    "passwd": f"user:x:1000:1000::{HOME}:/bin/bash\n",
    "group": "user:x:1000:\n",
    "machine-id": "0123456789abcdef0123456789abcdef\n",
    "hosts": "127.0.0.1 localhost desktop\n::1 localhost\n",
    "resolv.conf": "",
}
_cache = Cache("x11")


def sandbox_command(folder: Path, home: Path, network: bool, mounts: Sequence[Mount]) -> list[str]:
    """`folder` is for the sandbox's own files, and has its "tmp"."""
    command = _isolation(network)
    command += ["--bind", str(folder / "tmp"), "/tmp", "--bind", str(home), HOME]
    command += _python()
    for mount in mounts:
        command += ["--ro-bind", str(mount.source), os.path.join(HOME, mount.target)]
    return [*command, "--chdir", HOME, "--"]


def is_in_a_machine() -> bool:
    """Whether we are in a sandbox already, such as gVisor, which then stands in for ours."""
    return os.environ.get("FORKENV_MACHINE", "local") != "local"


def network_variables() -> dict[str, str]:
    """Those by which programs in a machine find its network, which is a proxy."""
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


@contextlib.contextmanager
def home_in_a_machine(mounts: Sequence[Mount]) -> Iterator[Path]:
    """The usual home, with the mounts linked in. One that started empty is left empty."""
    # An image's own user has another home, or none.
    writable = (one for one in (Path(HOME), Path.home()) if os.access(one, os.W_OK))
    home = next((one for one in writable if one != Path("/")), None) or Path(tempfile.mkdtemp())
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
    for path in (*program_folders(), "/sys"):
        command += ["--ro-bind-try", path, path]
    command += ["--ro-bind", str(_etc()), "/etc"]
    if network:
        command.append("--share-net")
        for path in ("/etc/hosts", "/etc/resolv.conf"):
            command += ["--ro-bind-try", path, path]
    return command


def _etc() -> Path:
    """The settings that programs need, with accounts and hosts of our own."""
    shared = settings_folder()
    key = hashlib.sha256(repr((str(shared), _OWN_SETTINGS)).encode()).hexdigest()[:16]
    with _cache.locked(entry := _cache.section("settings") / key):
        if not entry.exists():
            with _cache.writing(entry, "what desktops see as /etc") as folder:
                link_tree(shared, folder / "etc")
                for name, text in _OWN_SETTINGS.items():
                    (folder / "etc" / name).unlink(missing_ok=True)  # It would be a shared file.
                    (folder / "etc" / name).write_text(text)
    return entry / "etc"


def _python() -> list[str]:
    """The supervisor runs on this interpreter, wherever it is installed."""
    prefixes = {os.path.realpath(sys.base_prefix), sys.base_prefix}
    paths = {PYTHON, *(folder for prefix in prefixes for folder in program_folders(prefix))}
    return [word for path in sorted(paths) for word in ("--ro-bind", path, path)]
