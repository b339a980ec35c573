"""A running `forkenv serve`, and the environment in which OpenEnv's own package is installed."""

import contextlib
import subprocess
import sys

from forkenv import spawn
from support import ROOT

# OpenEnv needs an older `mcp` than our extra does, so it cannot share the project's environment.
OPENENV_PYTHON = ROOT / ".venv/openenv/bin/python"


@contextlib.contextmanager
def serving(manifest, *flags, **options):
    """The server's process, with its address as `url`."""
    words = [
        sys.executable,
        "-m",
        "forkenv",
        "serve",
        manifest,
        "--port",
        0,
        "--out",
        "out",
        *flags,
    ]
    server = spawn(list(map(str, words)), stdout=subprocess.PIPE, text=True, **options)
    try:
        server.url = server.stdout.readline().split()[-1]
        yield server
    finally:
        server.stop()
