"""Shell commands as jobs whose output goes to files.

The service's own `/execute` fails on output that is not UTF-8, gives up after 120 s, and waits for
any program that a command leaves in the background.
"""

import base64
import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

_WRAPPER = """/bin/bash -c "$(cat "$0/command")" >"$0/out" 2>"$0/err"
echo $? >"$0/new"; mv "$0/new" "$0/status"
"""


def main(job: str | list[Any], seconds: float, then_kill: bool) -> dict[str, Any]:
    """Start shell text in base64, or take up a job that an earlier call returned, and wait."""
    name, pid = _start(job) if isinstance(job, str) else job
    folder, deadline = Path(name), time.monotonic() + seconds
    while not (folder / "status").exists():
        if time.monotonic() > deadline:
            if then_kill:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
                shutil.rmtree(folder)
            return {"job": [name, pid]}
        time.sleep(0.005)
    status, out, err = ((folder / part).read_bytes() for part in ("status", "out", "err"))
    shutil.rmtree(folder)
    return {"ended": [int(status), out.decode(errors="replace"), err.decode(errors="replace")]}


def _start(command: str) -> tuple[str, int]:
    # Not in /tmp, which set-up commands like to empty.
    folder = tempfile.mkdtemp(prefix="forkenv-", dir="/dev/shm")
    Path(folder, "command").write_bytes(base64.b64decode(command))
    process = subprocess.Popen(
        ["/bin/sh", "-c", _WRAPPER, folder],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd=Path.home(),
        start_new_session=True,
    )
    return folder, process.pid
