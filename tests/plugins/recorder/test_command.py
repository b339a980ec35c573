"""The command, asked as its page would ask."""

import re
import signal
import urllib.error
from pathlib import Path

import pytest

from forkenv import InputError, from_config, load_run, play
from support import EXAMPLES, command, counter, write
from support.browser import need_chromium
from support.person import recording

NOTES = EXAMPLES / "memory/notes.toml"


def counter_manifest(folder, more=""):
    manifest = counter.MANIFEST.replace("[task]", "options = { screen = true }\n[task]")
    return write(folder / "task.toml", manifest + more)


def said_on_replay(manifest, actions, seed=0):
    with from_config(manifest, None, {"task": {"actions": actions}}) as env:
        env.reset(seed)
        play(env)
    return [step.state["said"] for step in load_run(env.run_dir).steps[1:]]


def test_typed_text_means_the_same_in_the_manifest_and_parameters_follow_the_seed(tmp_path):
    manifest = counter_manifest(tmp_path, "\n[task.parameters]\nword = 'w{seed}'")
    texts = ["\"a\" \\ 'b'\n\x7f # é 😀", "{word} {{seed}} {a.b|url} {", "${env:HOME} $${env:HOME}"]
    with recording(manifest, "--seed", 4) as session:
        for text in [*texts, "w4"]:
            session.act("say", text=text)
        session.ask("finish")
        assert session.wait() == 1
    assert said_on_replay(manifest, session.actions, seed=5) == [*texts, "w5"]


def test_secrets_are_references_in_all_that_is_written_or_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "open sesame")
    monkeypatch.setenv("PIN", "42")
    monkeypatch.setenv("OTHER", "not the manifest's")
    manifest = counter_manifest(tmp_path, "\n[task.metadata]\nuses = ['${env:KEY}', '${env:PIN}']")
    with recording(manifest, "--out", "run") as session:
        for text in ("say open sesame!", "${env:KEY}", "42", "${env:OTHER}", "?q=open+sesame"):
            view = session.act("say", text=text)
        session.ask("finish")
        session.wait()
    assert view["secrets"] == ["KEY", "PIN"]
    assert [action["text"] for action in session.actions[:4]] == [
        "say ${env:KEY}!",
        "${env:KEY}",
        "${env:PIN}",
        "$${env:OTHER}",
    ]
    assert "a secret stood here escaped" in session.toml.splitlines()[-2]
    assert "sesame" not in f"{view} {session.toml} {Path('run/steps.jsonl').read_text()}"


@pytest.mark.slow
def test_a_typed_password_becomes_a_secret_unless_the_task_gives_it(tmp_path, monkeypatch):
    need_chromium()
    monkeypatch.setenv("PASSWORD", "something else")
    fields = "".join(f"<input type=password name={name}>" for name in ("old", "new", "given"))
    write(tmp_path / "site/index.html", fields)
    manifest = """
        environment = { driver = "playwright", options.serve = "site" }
        task.instruction = "The third is 'public'."
    """
    with recording(write(tmp_path / "task.toml", manifest), "--out", "run") as session:
        session.act("fill", selector="input[name=old]", text="hunter2")
        session.act("key", keys="tab")
        session.act("type", text="tr0ub4dor")
        session.act("type", text="slip")
        session.ask("back", step=3)
        view = session.act("fill", selector="input[name=given]", text="public")
        session.ask("finish")
        session.wait()
    texts = [action.get("text") for action in session.actions]
    assert texts == ["${env:PASSWORD_2}", None, "${env:PASSWORD_3}", "public"]
    assert "set $PASSWORD_2 to the password" in session.toml
    written = b"".join(file.read_bytes() for file in Path("run").rglob("*.*") if file.is_file())
    assert not re.search("hunter2|tr0ub4dor", f"{view} {session.said} {written}")
    with pytest.raises(InputError, match="PASSWORD_2 is not set"):
        load_run(session.run_dir).resume()
    for number, password in enumerate(["hunter2", "tr0ub4dor", "slip"], 2):
        monkeypatch.setenv(f"PASSWORD_{number}", password)
    env, _ = load_run(session.run_dir).resume()
    with env:
        assert (env.proof.level, env.world.state()["forms"]["new"]) == ("verified", "tr0ub4dor")


def test_going_back_passes_the_step_at_which_a_run_was_taken_over():
    with from_config(NOTES, condition="false-notice", out="agent") as env:
        play(env)
    with recording("agent", "--step", 4, "--out", "person") as session:
        assert "not an earlier step" in session.ask("back", step=4)["message"]["text"]
        assert len(session.ask("back", step=1)["steps"]) == 1
        for action in env.task.actions[1:]:
            session.act(**action)
        assert session.ask("check")["message"]["tone"] == "good"
        assert "passed" in session.ask("finish")["ending"]
        assert session.wait() == 0
    run = load_run(session.run_dir)
    assert (session.actions, run.parent.step) == (list(env.task.actions), 1)
    assert (run.condition, run.resume(3)[0].proof.level) == ("false-notice", "verified")


def test_ctrl_c_keeps_the_steps_so_far_and_bad_requests_change_nothing():
    with recording(NOTES) as session:
        screen = session.act("click", x=200, y=96)["screen"]["number"]
        assert "screen" not in session.ask("look", screen=screen)
        assert "outside the 640x400 screen" in session.act("click", x=900, y=9)["message"]["text"]
        with pytest.raises(urllib.error.HTTPError, match="400"):
            session.ask("back", step="first")
        assert session.address.startswith("http://127.0.0.1:")
        session.address = session.address[:-3] + "/"
        with pytest.raises(urllib.error.HTTPError, match="404"):
            session.act("click", x=1, y=1)
        session.process.send_signal(signal.SIGINT)
        assert session.wait() == 130
    assert session.actions == [{"type": "click", "x": 200, "y": 96}]
    assert load_run(session.run_dir).why_not_resumable(load_run(session.run_dir).step()) is None


def test_a_broken_world_is_an_error_and_the_actions_so_far_are_kept(tmp_path):
    with recording(counter_manifest(tmp_path)) as session:
        assert session.act("add", amount=13)["steps"][0]["refused"] == ["unlucky"]
        assert "the world is on fire" in session.act("say", text="crash")["ending"]
        assert session.wait() == 3
    assert session.toml == 'actions = [\n    { type = "add", amount = 13 }, # refused: unlucky\n]\n'


def test_the_step_limit_ends_the_episode_and_what_cannot_work_is_refused():
    with recording(NOTES, "--set", "task.max_steps=1", "--out", "run") as session:
        assert "(max_steps)" in session.act("click", x=200, y=96)["ending"]
        assert session.wait() == 1
    for words, why in [
        (["run"], "was over at step 1; take over an earlier --step"),
        (["run", "--seed", 1], "--seed cannot be changed in a saved run"),
        ([NOTES, "--step", 1], "--step is for a saved run"),
        ([EXAMPLES / "memory/market.toml"], 'has no "visual_observation"'),
    ]:
        ran = command("forkenv", "record", *words, "--no-open")
        assert (ran.returncode, why in ran.stderr, ran.stdout) == (2, True, ""), ran.stderr
