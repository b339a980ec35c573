"""What released programs and stored runs rely on."""

import shutil
from pathlib import Path

import pytest

from forkenv import load_run, play
from support.generate import public_api

HERE = Path(__file__).parent


@pytest.mark.slow
def test_the_public_api_is_as_pinned():
    pinned, present = set((HERE / "public_api.txt").read_text().splitlines()), public_api()
    assert sorted(pinned - present) == [], "released programs may use these"
    assert sorted(present - pinned) == [], "if these are meant to be public, `make docs` pins them"


def test_a_run_of_format_1_opens_whole_and_resumes_at_every_step(tmp_path):
    run = load_run(shutil.copytree(HERE / "format_1", tmp_path / "stored"))
    assert (run.header.format, run.problems(), run.result.passed) == (1, [], True)
    assert [step.state["draft"] for step in run.steps] == ["", "", "Call Ada", "", "", ""]
    assert run.steps[2].fired == ["false notice"]
    assert run.steps[2].shown["screen"]["image"] != run.steps[2].observation["screen"]["image"]
    # Text is drawn a little differently by each release of Pillow, so the state is the proof.
    drawn_anew = {"environment": {"volatile": [{"screen": [0, 0, 640, 400]}]}}
    for stored in (run, load_run(run.path / "branches/second")):
        for step in stored.steps:
            env, _ = stored.resume(step.number, overrides=drawn_anew)
            with env:
                assert (env.proof.level, play(env).passed) == ("verified", True)
