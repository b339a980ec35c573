"""Runs that earlier releases recorded. They hold no pixels, so any Chromium can prove them."""

import shutil
from pathlib import Path

import pytest

from forkenv import load_run
from support.browser import need_chromium

need_chromium()
pytestmark = pytest.mark.slow


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored_runs"), tmp_path / "stored")


@pytest.mark.parametrize("run_format", [1, 2])
def test_a_stored_run_opens_whole_and_resumes(stored, run_format):
    run = load_run(stored / f"format_{run_format}")
    assert (run.header.format, run.problems(), len(run.steps)) == (run_format, [], 7)
    for step in (5, 6):  # A replay plays all the steps before, too.
        env, _ = run.resume(step, manifest_dir=stored, record=False)
        with env:
            assert env.proof.level == "verified"
