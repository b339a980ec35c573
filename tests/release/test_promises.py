"""What released programs and stored runs rely on."""

import shutil
from pathlib import Path

import pytest

from forkenv import load_run, play
from forkenv_gvisor.checkpoints.pages import write_raw
from support.generate import public_api, shown_in_the_docs

HERE = Path(__file__).parent


@pytest.mark.slow
def test_the_public_api_is_as_pinned():
    pinned, present = set((HERE / "public_api.txt").read_text().splitlines()), public_api()
    assert sorted(pinned - present) == [], "released programs may use these"
    assert sorted(shown_in_the_docs(present) - pinned) == [], "`make docs` pins what the docs show"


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


def test_a_run_of_format_2_opens_whole_and_resumes_at_every_step(tmp_path, monkeypatch):
    monkeypatch.setenv("DOOR_CODE", "open sesame!")
    run = load_run(shutil.copytree(HERE / "format_2", tmp_path / "stored"))
    assert (run.header.format, run.problems(), run.result.passed) == (2, [], True)
    assert (run.instruction, run.true_instruction) == ("Count to 2.\n\nHurry.", "Count to 2.")
    assert [step.state["count"] for step in run.steps] == [0, 0, 1, 2]
    last = run.steps[3].state
    assert (last["code"], len(last["crates"])) == ("${env:DOOR_CODE}", 450)
    for stored in (run, load_run(run.path / "branches/second")):
        for step in stored.steps:
            env, _ = stored.resume(step.number)
            with env:
                assert (env.proof.level, play(env).passed) == ("verified", True)
    env, _ = run.resume(1)
    with env:
        info = env.step({"type": "ask_user", "question": "Again?"})[3]
    assert info["action_result"]["reply"] == "I told you."


def test_a_run_of_format_3_opens_whole_and_resumes_at_every_step(tmp_path):
    run = load_run(shutil.copytree(HERE / "format_3", tmp_path / "stored"))
    assert (run.header.format, run.problems(), run.result.reason) == (3, [], "invalid_action")
    assert (run.result.passed, "fly" in run.result.detail) == (False, True)
    assert run.actor_instructions == {"ada": "Write.\n\nYou begin.", "bo": "Write."}
    assert [step.actor for step in run.steps] == [None, "ada", "bo", "ada"]
    assert [len(step.state["pages"]) for step in run.steps] == [450, 451, 452, 453]
    assert run.steps[3].shown["messages"] == "ada: page 2"
    for step in run.steps:
        env, _ = run.resume(step.number)
        with env:
            assert (env.proof.level, play(env).passed) == ("verified", True)


def test_a_sandboxs_pages_of_format_2_unpack(tmp_path):
    """A whole checkpoint fits only one kind of processor, so these pages are made up."""
    (tmp_path / "raw").touch()
    write_raw(HERE / "format_2_pages", tmp_path / "raw")
    expected = b"".join((page * 7 % 520).to_bytes(4) * 1024 for page in range(600))
    assert (tmp_path / "raw").read_bytes() == expected
