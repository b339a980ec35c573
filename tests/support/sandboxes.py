"""Manifests for the gvisor machine, and what shows that a sandbox has left nothing behind."""

import shutil
from pathlib import Path
from textwrap import dedent

from forkenv import from_config, load_run
from support import ROOT, eventually, need, processes_with, write

DRAW = {"type": "draw"}
_MANIFEST = """
    [environment]
    driver = "box_driver:Box"
    machine = "gvisor"

    [task]
    instruction = "Draw two words."
    actions = [{ type = "draw" }, { type = "draw" }]

    [[task.verify]]
    type = "state"
    path = "count"
    equals = 2
"""


def box_manifest(folder, more=""):
    need("runsc")
    manifest = write(folder / "task.toml", dedent(_MANIFEST) + dedent(more))
    shutil.copy2(ROOT / "tests/support/applications/box_driver.py", folder)
    return manifest


def box(folder, more="", *, machine=None, options=None, task=None, **arguments):
    """An environment on the stranger's driver, in a sandbox."""
    environment = {"machine": {"type": "gvisor", **(machine or {})}, "options": options or {}}
    overrides = {"environment": environment, "task": task or {}}
    return from_config(box_manifest(folder, more), overrides=overrides, **arguments)


def words(env):
    return env.observation["structured"]["words"]


def proofs_of_every_step(run_dir):
    """The level of each step's proof. One sandbox after another serves them."""
    run, levels = load_run(run_dir), []
    env, _ = run.prepare(record=False)
    with env:
        for step in run.steps:
            env.restore(run.prepare(step.number, record=False)[1])
            assert (env.proof.replayed, env.proof.ignored) == (0, ())
            levels.append(env.proof.level)
    return levels


def assert_nothing_is_left_in(temporary):
    """`temporary` was TMPDIR, which every process and mount of a sandbox names."""
    eventually(lambda: not processes_with(temporary), 30)
    eventually(lambda: not list(temporary.iterdir()), 30)
    assert str(temporary) not in Path("/proc/mounts").read_text()
