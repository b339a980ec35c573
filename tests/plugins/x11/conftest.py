import contextlib
import subprocess

import pytest

from forkenv import from_config, spawn
from support import need, write


@pytest.fixture
def desktop(tmp_path):
    """Starts desktops with these options, and closes them."""
    need("Xvfb", "xterm", "bwrap")
    manifest = write(
        tmp_path / "task.toml", 'environment = { driver = "x11", options.size = [640, 400] }'
    )

    def desktop(task=None, environment=None, **options):
        environment = {"options": options, "settle_timeout_s": 10, **(environment or {})}
        overrides = {"environment": environment, "task": task or {}}
        env = stack.enter_context(
            from_config(manifest, overrides=overrides, fast_io=True, record=True)
        )
        env.reset()
        return env

    with contextlib.ExitStack() as stack:
        yield desktop


@pytest.fixture
def display():
    """An X server that is not the driver's."""
    need("Xvfb")
    words = [
        "Xvfb",
        "-displayfd",
        "1",
        "-screen",
        "0",
        "500x300x24",
        "-nolisten",
        "tcp",
        "-noreset",
    ]
    server = spawn(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    yield f":{server.stdout.readline().strip()}"
    server.stop()
