"""Real applications on a desktop, each with a known solution that ends with Enter in a dialog."""

import time
import tomllib
from pathlib import Path
from typing import NamedTuple

from forkenv import from_config
from support import need, vm

APPLICATIONS = Path(__file__).with_name("applications")
NAMES = ("editor", "calc", "qt")


class Outcome(NamedTuple):
    passed: bool
    settlings: list[str]
    step_seconds: list[float]
    """Of each step but the last, which includes the longer wait before the verifier."""


def application(name, *, record=False, task=None, **environment):
    need("Xvfb", "bwrap", "openbox", "mousepad", "soffice")
    overrides = {"environment": environment, "task": task or {}}
    return from_config(APPLICATIONS / f"{name}.toml", overrides=overrides, record=record)


def editor_in_a_vm():
    task = tomllib.loads((APPLICATIONS / "editor.toml").read_text(encoding="utf-8"))["task"]
    shown = "xwininfo -root -tree | grep -q list.txt"
    start = f"mousepad list.txt &> /dev/null & until {shown}; do sleep 1; done"
    task["setup"].append({"run": start, "timeout_s": 240})
    return vm.desktop(overrides={"task": task})


def solve(env):
    """Play the known solution from a reset."""
    env.reset()
    *first, last = env.task.actions
    infos, seconds = [], []
    for action in first:
        started = time.perf_counter()
        infos.append(env.step(action, settle=True)[3])
        seconds.append(time.perf_counter() - started)
    infos.append(env.step(last, mark_done=True, settle=True)[3])
    return Outcome(infos[-1]["verifier"]["passed"], [info["settling"] for info in infos], seconds)
