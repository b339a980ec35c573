"""Real applications on a desktop, and what it takes to show that a solution passes every time."""

import contextlib
import os
import sys
from pathlib import Path

from forkenv import from_config, spawn
from support import need

APPLICATIONS = Path(__file__).with_name("applications")
# How often each solution is played. `make every-time` asks for 30.
ROUNDS = int(os.environ.get("ROUNDS", 1))
# `make test` plays beside other tests, which is load enough.
LOADS = ["idle", "busy"] if ROUNDS > 1 else ["idle"]


def application(name, *, record=False, task=None, **environment):
    need("Xvfb", "bwrap", "openbox", "mousepad", "soffice")
    overrides = {"environment": environment, "task": task or {}}
    return from_config(APPLICATIONS / f"{name}.toml", overrides=overrides, record=record)


@contextlib.contextmanager
def machine_that_is(load):
    """With "busy", every core has a program that never yields it."""
    count = len(os.sched_getaffinity(0)) if load == "busy" else 0
    hogs = [spawn([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.stop()


def solve(env):
    """Play the known solution from a reset. Returns whether it passed, and how steps settled."""
    env.reset()
    *first, last = env.task.actions
    infos = [env.step(action, settle=True)[3] for action in first]
    infos.append(env.step(last, mark_done=True, settle=True)[3])
    return infos[-1]["verifier"]["passed"], {info["settling"] for info in infos}
