import contextlib
import importlib.util

import pytest

from forkenv_cadenza import GymAdapter
from support import unavailable


@pytest.fixture(autouse=True, scope="module")
def _needs_mujoco():
    if not importlib.util.find_spec("mujoco"):
        unavailable("mujoco is not installed")


@pytest.fixture(autouse=True)
def _no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL", "PYOPENGL_PLATFORM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def start():
    """Gives a started adapter and its first observation."""
    with contextlib.ExitStack() as stack:

        def start(robot="go1", headless=True, **options):
            env = stack.enter_context(GymAdapter(robot, headless=headless, **options))
            return env, env.reset()

        yield start
