"""Asking a sandbox's kernel for a checkpoint, as `runsc checkpoint` does.

That command takes a twentieth of a second to start, and writes only to new files on disk. The call
is JSON on a socket, with the files passed along: see gVisor's pkg/sentry/control/state.go.
It is tried with releases 20240729 and 20260817, each of which ignores the other's key.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import socket
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from forkenv import DriverError

_TIMEOUT_S = 600
_LOOK_EVERY_MS = 10
_CALL = {
    "method": "containerManager.Checkpoint",
    "arg": {
        "metadata": {"compression": "none"},
        "have_pages_file": True,
        "Resume": True,
        "MemoryFileSaveOpts": {"ExcludeCommittedZeroPages": True},
        "app_mf_exclude_committed_zero_pages": True,
    },
}


def checkpoint(control: Path, files: Sequence[int], meanwhile: Callable[[], None]) -> None:
    """The sandbox runs on afterwards. `meanwhile` is called again and again while we wait."""
    with socket.socket(socket.AF_UNIX) as connection:
        with short_path(control) as path:
            connection.connect(path)
        socket.send_fds(connection, [json.dumps(_CALL).encode()], files)
        answered = select.poll()
        answered.register(connection, select.POLLIN)
        deadline = time.monotonic() + _TIMEOUT_S
        while not answered.poll(_LOOK_EVERY_MS):
            if time.monotonic() > deadline:
                raise DriverError(f"gVisor took more than {_TIMEOUT_S} s")
            meanwhile()
        connection.shutdown(socket.SHUT_WR)  # It then hangs up, which ends the answer.
        with connection.makefile("rb") as stream:
            said = stream.read()
    answer = json.loads(said or '{"err": "gVisor ended"}')
    if not answer.get("success"):
        raise DriverError(answer["err"][:1000])


@contextlib.contextmanager
def short_path(path: Path) -> Iterator[str]:
    """Another name for a socket, whose own may be too long."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
