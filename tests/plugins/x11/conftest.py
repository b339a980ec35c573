import contextlib

import pytest

from forkenv import from_config
from support import need, write, xvfb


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
    with xvfb(500, 300) as name:
        yield name
