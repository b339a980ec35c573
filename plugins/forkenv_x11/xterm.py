"""Lets xterm start in a gVisor that has no /dev/tty.

xterm opens that device to see that it has a controlling terminal, and tries again for ever if it
cannot. It needs nothing else of it, so a copy of xterm is pointed at an empty file. Replacing the
device itself would mislead every program that asks for a password.
"""

from __future__ import annotations

import errno
import os
import shutil
from pathlib import Path

_DEVICE, _STAND_IN = b"/dev/tty", b"/run/tty"  # Of one length, so that no address moves.


def path_with_a_working_xterm(path: str, folder: Path) -> str:
    """The value for `PATH`. The copy goes in `folder`, unless it can replace the original."""
    found = shutil.which("xterm", path=path)
    if not found or not _lacks_the_device():
        return path
    original = Path(found).resolve()
    program = original.read_bytes()
    if _DEVICE + b"\0" not in program:
        return path
    Path(os.fsdecode(_STAND_IN)).touch()
    os.chmod(_STAND_IN, 0o666)
    copy = original if os.access(original, os.W_OK) else folder / "xterm"
    copy.parent.mkdir(exist_ok=True)
    copy.write_bytes(program.replace(_DEVICE + b"\0", _STAND_IN + b"\0"))
    copy.chmod(0o755)
    return path if copy == original else f"{folder}{os.pathsep}{path}"


def _lacks_the_device() -> bool:
    """A kernel that has it says ENXIO to a process with no terminal."""
    try:
        os.close(os.open(_DEVICE, os.O_RDWR))
    except OSError as error:
        return error.errno != errno.ENXIO
    return False
