"""A packed run resumes where nothing else of it is left."""

import json
import shutil
import tarfile

import pytest

from support import command, write
from support.sandboxes import box_manifest

pytestmark = pytest.mark.slow

VERIFIER = """
    [[task.verify]]
    type = "python"
    function = "../lib/checks.py:right"

    [[task.verify]]
    type = "python"
    function = "own.py:right"
"""


def record(project, *flags):
    write(project / "lib/checks.py", "from helper import ANSWER\ndef right(): return ANSWER")
    write(project / "lib/helper.py", "ANSWER = True")
    write(project / "task/own.py", "def right(): return True")
    write(project / "lib/unused.txt", "not the task's")
    ran = command(
        "forkenv", "run", box_manifest(project / "task", VERIFIER), "--out", "run", *flags
    )
    assert ran.returncode == 0, ran.stderr


def test_it_resumes_and_is_judged_without_the_project_or_the_cache(tmp_path):
    record(tmp_path / "project")
    packed = command("forkenv", "pack", "run", "--out", "sent.tar")
    assert packed.returncode == 0, packed.stderr
    assert "must be a new file" in command("forkenv", "pack", "run", "--out", "sent.tar").stderr
    shutil.rmtree(tmp_path / "project")
    shutil.rmtree(tmp_path / "cache")
    assert "forkenv resume" not in command("forkenv", "show", "run").stdout
    shutil.rmtree(tmp_path / "run")
    with tarfile.open("sent.tar") as archive:
        archive.extractall("elsewhere", filter="data")
    files = sorted(path.name for path in tmp_path.glob("elsewhere/sent/files/**/*.*"))
    assert files == ["box_driver.py", "checks.py", "helper.py", "own.py", "task.toml"]
    assert "forkenv resume" in command("forkenv", "show", "elsewhere/sent").stdout
    resumed = command("forkenv", "resume", "elsewhere/sent", "--step", 1, "--json")
    result = json.loads(resumed.stdout)
    assert (result["proof"]["level"], result["passed"]) == ("verified", True), resumed.stderr


def test_a_checkpoint_that_may_hold_a_secret_is_packed_only_when_told(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "a-secret-value")
    record(tmp_path / "project", "--set", 'environment.options.token="${env:TOKEN}"')
    refused = command("forkenv", "pack", "run", "--out", "sent.tar")
    assert (refused.returncode, "value of TOKEN" in refused.stderr) == (2, True)
    assert list(tmp_path.glob("*sent*")) == []
    assert command("forkenv", "pack", "run", "--out", "sent.tar", "--with-secrets").returncode == 0
