"""Checks that `close` is safe to repeat and leaves nothing behind."""

from __future__ import annotations

import contextlib
import gc
import os
import tempfile
import threading
import time
from pathlib import Path

from forkenv.check.lab import Lab
from forkenv.engine.world import LiveWorld

_PATIENCE_S = 3


def close_twice(lab: Lab) -> str:
    LiveWorld(lab.plan).close()
    with lab.world() as world:
        world.close()
        world.close()
    return "before a reset, and twice after one"


def close_leaks(lab: Lab) -> str:
    """Libraries start helpers once and keep them, so only those of a further episode count."""
    gc.collect()
    before = {kept for kept in _resources() if not kept.startswith("the temporary file")}
    with lab.world() as world:
        for step, _, _ in lab.walk(world):
            world.observe()
            if lab.plan.restore == "native" and step == 0:
                world.load(world.save(step), lab.seed)
        lab.reset(world)
    deadline = time.monotonic() + _PATIENCE_S
    while (left := _resources() - before) and time.monotonic() < deadline:
        time.sleep(0.05)
    if left:
        raise AssertionError(
            f"expected nothing to be left after close; saw {', '.join(sorted(left))}"
        )
    if not Path("/proc/self/stat").exists():
        return "no thread or temporary file; processes cannot be listed on this system"
    return "no process, thread or temporary file"


def own_processes() -> dict[int, str]:
    """Our living descendants, and any process that inherited our private TMPDIR and then left."""
    mark = b"TMPDIR=" + os.fsencode(tempfile.gettempdir())
    parents, names, found = {}, {}, {os.getpid()}
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It has ended, or is another user's.
            state, parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                pid = int(folder.name)
                names[pid] = (
                    os.fsdecode((folder / "cmdline").read_bytes()).replace("\0", " ").strip()
                )
                parents[pid] = int(parent)
                if mark in (folder / "environ").read_bytes().split(b"\0"):
                    found.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return {pid: names[pid] for pid in found - {os.getpid()}}


def _resources() -> set[str]:
    return {
        *(f"the process {pid} ({name[:60]})" for pid, name in own_processes().items()),
        *(f'the thread "{thread.name}" ({thread.ident})' for thread in threading.enumerate()),
        *(f"the temporary file {name}" for name in os.listdir(tempfile.gettempdir())),
    }
