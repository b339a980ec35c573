"""Checks that `close` is safe to repeat and leaves nothing behind."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import sys
import tempfile
import threading
import time

import psutil

from forkenv.check.lab import Lab
from forkenv.world.live import LiveWorld

_PATIENCE_S = 3
_PR_SET_CHILD_SUBREAPER = 36
# They end by themselves, in case the world is one that outlives its driver.
_DETACHED_JOBS = "nohup sleep 60 >/dev/null 2>&1 & setsid sleep 60 >/dev/null 2>&1 &"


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
                world.load(world.host.save(step), lab.seed)
        _leave_jobs(lab, world)
        lab.reset(world)
        _leave_jobs(lab, world)
    deadline = time.monotonic() + _PATIENCE_S
    while (left := _resources() - before) and time.monotonic() < deadline:
        _reap_orphans()
        time.sleep(0.05)
    if left:
        raise AssertionError(
            f"expected nothing to be left after close; saw {', '.join(sorted(left))}"
        )
    return "no process, thread or temporary file"


def _leave_jobs(lab: Lab, world: LiveWorld) -> None:
    if "shell" in lab.plan.capabilities:
        world.execute(_DETACHED_JOBS)


def adopt_orphans() -> None:
    """Make what our descendants leave behind our own children, so that it can still be found."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _reap_orphans() -> None:
    """As init would. A PID namespace cannot end until each of its processes has been reaped."""
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error, ChildProcessError):
            if child.status() == psutil.STATUS_ZOMBIE:
                os.waitpid(child.pid, os.WNOHANG)


def own_processes() -> dict[int, str]:
    """Our living descendants, with their command lines."""
    found = {}
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):  # It has ended, or is another user's.
            if process.status() != psutil.STATUS_ZOMBIE:
                found[process.pid] = " ".join(process.cmdline())
    return found


def _resources() -> set[str]:
    return {
        *(f"the process {pid} ({name[:60]})" for pid, name in own_processes().items()),
        *(f'the thread "{thread.name}" ({thread.ident})' for thread in threading.enumerate()),
        *(f"the temporary file {name}" for name in os.listdir(tempfile.gettempdir())),
    }
