"""Building, recording and resuming without root, and with another user's run."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import command, need, write
from support.containers import busybox_layout
from support.nobody import as_ordinary_user

pytestmark = pytest.mark.slow

TASK = """
    [environment]
    driver = "shell"

    [environment.machine]
    type = "gvisor"
    image = {image}

    [task]
    actions = [{{ type = "run", command = "stat -c %u /made > /tmp/owner" }}, {{ type = "done" }}]
    verify = [{{ type = "file", path = "/tmp/owner", contains = "1234" }}]
"""
MAKE = "touch /made && chown 1234 /made"
IMAGES = {
    "dockerfile": '{ dockerfile = "Dockerfile" }',
    "base": f'{{ name = "mine", base = "BASE", run = "{MAKE}" }}',
    "debian": f'{{ name = "mine", run = "{MAKE}" }}',
}


@pytest.mark.parametrize(
    "kind", ["dockerfile", "base", pytest.param("debian", marks=pytest.mark.thorough)]
)
def test_an_ordinary_user_builds_records_and_sends_a_run_that_another_resumes(tmp_path, kind):
    need("newuidmap")
    # The base's path becomes an image's name, which a usual temporary name may not fit.
    home = Path(tempfile.gettempdir(), f"home{os.urandom(8).hex()}")
    with contextlib.ExitStack() as stack:
        home.mkdir()
        stack.callback(shutil.rmtree, home, ignore_errors=True)
        base = busybox_layout(home)
        write(home / "task/Dockerfile", f"FROM {base}\nRUN {MAKE}\n")
        write(home / "task/task.toml", TASK.format(image=IMAGES[kind].replace("BASE", base)))
        subprocess.run(["chmod", "-R", "a+rX", home], check=True)
        ran = as_ordinary_user(
            "forkenv run task --out run >&2; forkenv pack run --out sent.tar >&2;"
            " forkenv resume run --step 1 --json",
            home,
        )
        assert ran.returncode == 0, ran.stderr
        subprocess.run(["tar", "-xf", home / "sent.tar", "--no-same-owner"], check=True)
    elsewhere = command("forkenv", "resume", "sent", "--step", 1, "--json")
    for said in (ran, elsewhere):
        result = json.loads(said.stdout)
        assert (result["proof"]["level"], result["passed"]) == ("verified", True), said.stderr
