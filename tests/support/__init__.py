"""What the tests share."""

import contextlib
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

from forkenv import spawn

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
# How often the leak tests start and close a slow backend. `make soak` asks for 50.
CYCLES = int(os.environ.get("CYCLES", 3))


def unavailable(what):
    """Skip for want of a backend; in CI, where everything is installed, fail."""
    if os.environ.get("CI", "").lower() == "true":
        pytest.fail(f"{what}, and CI must not skip", pytrace=False)
    pytest.skip(f"{what}; run `make setup`", allow_module_level=True)


def need(*programs):
    for program in programs:
        if not shutil.which(program):
            unavailable(f"{program} is not installed")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8")
    return path


def command(program, *arguments, timeout=240, **options):
    """Run the installed `forkenv` or `integrate`, as a user would."""
    words = [Path(sys.executable).with_name(program), *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)


def eventually(condition, timeout=10):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.02)
    return value


@contextlib.contextmanager
def xvfb(width, height):
    """The name of an X display that belongs to no driver."""
    need("Xvfb")
    words = f"Xvfb -displayfd 1 -screen 0 {width}x{height}x24 -nolisten tcp -noreset".split()
    server = spawn(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    try:
        yield f":{server.stdout.readline().strip()}"
    finally:
        server.stop()


def descendants(pid=None):
    return psutil.Process(pid).children(recursive=True)


def processes_with(text):
    """The living processes, anyone's, whose command line holds this."""
    found = psutil.process_iter(["cmdline"])
    return alive(one for one in found if str(text) in " ".join(one.info["cmdline"] or ()))


def alive(processes):
    """Those that still run. Zombies do not: a container may have no init to reap them."""
    running = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                running.append(process)
    return running
