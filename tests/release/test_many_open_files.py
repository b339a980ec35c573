"""Among hundreds of forks, a world's descriptors lie past 1,023, where `select` cannot wait."""

import contextlib
import os
import resource

import pytest

from forkenv import from_config, play
from support import EXAMPLES, ROOT, need

pytestmark = pytest.mark.slow
CONTRIB = ROOT / "contrib_drivers"
LOCAL = {"machine": "local", "restore": "replay"}
WORLDS = {
    "x11": (EXAMPLES / "desktop/tasks/greeting.toml", {}, ["Xvfb", "xterm"]),
    "playwright": (EXAMPLES / "shop/tasks/cheapest-kettle.toml", {}, ["chromium-headless-shell"]),
    "shell": (EXAMPLES / "shell/task.toml", LOCAL, []),
    "gvisor": (EXAMPLES / "shell/task.toml", {}, ["runsc"]),
    "terminal": (CONTRIB / "terminal/examples/edit.toml", LOCAL, ["nano"]),
    "http": (CONTRIB / "http/example/task.toml", {}, ["node"]),
}


@pytest.fixture
def crowded():
    limits = soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.ExitStack() as closing:
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
        closing.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1024):
            closing.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        yield


@pytest.mark.parametrize("world", WORLDS)
def test_a_fork_passes_its_task(world, crowded):
    manifest, environment, programs = WORLDS[world]
    need(*programs)
    with from_config(manifest, overrides={"environment": environment}) as env:
        env.reset(0)
        with env.fork(1)[0] as fork:
            assert play(fork).passed
            assert fork.proof.level == "verified"
