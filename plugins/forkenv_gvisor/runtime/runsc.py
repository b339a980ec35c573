"""Finding gVisor's `runsc`, and the flags that every call of it gets."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import attrs

from forkenv import RequirementError
from forkenv_gvisor.runtime import download

# Older ones cannot leave a sandbox running after a save, and write no separate file of pages.
OLDEST = 20240729
_CAN_SKIP_ITS_CHECK = 20250127
STATE = "state"
"""In a bundle, the folder of runsc's sockets and notes."""
HOW_TO_GET_IT = (
    f"It needs runsc {OLDEST} or later. Debian 12 has that in bookworm-backports"
    " (apt-get install -t bookworm-backports runsc), and later releases have it as runsc. In a"
    " clone of forkenv, `make setup` installs it."
)


@attrs.frozen
class Runsc:
    path: str
    version: str
    release: int
    """Its date, such as 20240729."""

    def files(self) -> dict[str, Path]:
        """Itself, and the helpers that later releases have beside it."""
        program = Path(self.path).resolve()
        helpers = sorted(program.parent.glob("gvisor-bin/*"))
        return {"runsc": program} | {f"gvisor-bin/{file.name}": file for file in helpers}

    def command(self, first: str = "") -> list[str]:
        """To be run in the bundle's folder. The shell text `first` may mount."""
        # Its own --rootless cannot restore. As root of a user namespace, it can.
        apart = [] if os.geteuid() == 0 else ["unshare", "--map-root-user", "--mount"]
        if not apart and (first or self.release > OLDEST):  # Later ones leave a mount behind.
            apart = ["unshare", "--mount"]
        if first:
            apart = [*apart, "sh", "-ec", f'{first}\nexec "$@"', "sh"]
        return [
            *apart,
            self.path,
            # By a short name, or it would put its socket in /run, and leave it there when killed.
            f"--root=/proc/self/cwd/{STATE}",
            "--network=none",
            "--ignore-cgroups",
            # Whatever is written stays in the sandbox's memory, and so is saved with it.
            "--overlay2=all:memory",
            "--file-access-mounts=exclusive",
            # It would refuse another user's checkpoint, whose ids are mapped differently. We check
            # for ourselves what a checkpoint needs.
            *["--restore-spec-validation=ignore"] * (self.release >= _CAN_SKIP_ITS_CHECK),
        ]


def find_runsc(name: str) -> Runsc | None:
    """None if there is none yet, and `get_runsc` would fetch one."""
    if sys.platform != "linux":
        raise RequirementError('machine "gvisor" needs Linux')
    _check_namespaces()
    try:
        if path := shutil.which(name):
            return runsc_at(Path(path))
        raise RequirementError(f'machine "gvisor" finds no program "{name}". {HOW_TO_GET_IT}')
    except RequirementError:
        if name != "runsc" or not download.can_fetch():
            raise
    ours = download.fetched()
    return runsc_at(ours) if ours else None


def get_runsc(name: str) -> Runsc:
    if found := find_runsc(name):
        return found
    try:
        path = download.fetch()
    except RequirementError as error:
        raise RequirementError(f'machine "gvisor" has no runsc: {error}. {HOW_TO_GET_IT}') from None
    return runsc_at(path)


def runsc_at(path: Path) -> Runsc:
    return _checked(str(path), path.stat().st_mtime_ns)


@functools.cache
def _checked(path: str, changed: int) -> Runsc:
    said = subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    found = re.match(r"runsc version (\S*?(\d{8})\S*)", said)
    if not found or int(found[2]) < OLDEST:
        version = found[1] if found else "of an unknown version"
        raise RequirementError(f'machine "gvisor" cannot use {path}, {version}. {HOW_TO_GET_IT}')
    return Runsc(os.path.abspath(path), found[1], int(found[2]))


@functools.cache
def _check_namespaces() -> None:
    if os.geteuid() != 0:
        trial = ["unshare", "--map-root-user", "--mount", "true"]
        ran = subprocess.run(trial, capture_output=True, text=True)
        if ran.returncode:
            raise RequirementError(
                'machine "gvisor" needs root, or user namespaces, which are turned off here'
                f" ({ran.stderr.strip()}). See the sysctls user.max_user_namespaces and, on Ubuntu,"
                " kernel.apparmor_restrict_unprivileged_userns."
            )
