import os
import shutil
from pathlib import Path

import pytest

from forkenv import RequirementError, Unreadable, from_config, load_run, play, spawn
from support import ROOT, command, need, processes_with, write

EDIT = ROOT / "contrib_drivers/terminal/examples/edit.toml"
pytestmark = pytest.mark.slow


@pytest.fixture
def env():
    need("nano")
    overrides = {"environment": {"machine": "local", "settle_timeout_s": 2}}
    with from_config(EDIT, overrides=overrides) as env:
        env.reset(0)
        yield env


def typed(env, text):
    observation, _, _, info = env.step({"type": "type", "text": text})
    return observation["text"], info["settling"]


def test_a_step_waits_for_a_command_and_text_arrives_as_typed(env):
    text, settling = typed(env, "sleep 0.5; echo \"$((6 * 7))\" 'é 漢'\n")
    assert ("42 é 漢" in text, settling) == (True, "quiet")


def test_a_command_that_never_ends_is_not_called_quiet_and_ctrl_c_ends_it(env):
    assert typed(env, "sleep 600\n")[1] == "assumed"
    assert "sleep" in env.world.state()["programs"]
    assert env.step({"type": "key", "keys": "ctrl+c"})[3]["settling"] == "quiet"
    assert "sleep" not in env.world.state()["programs"]


def test_a_command_that_reads_a_line_is_quiet_and_one_that_sleeps_behind_its_text_is_not(env):
    assert typed(env, "touch old; rm -i old\n")[1] == "quiet"
    text, settling = typed(env, "y\nprintf 'working...'; sleep 0.7; echo \"$(ls | wc -l) left\"\n")
    assert ("0 left" in text, settling) == (True, "quiet")


def test_the_agent_can_signal_only_what_it_and_the_set_up_have_started(env):
    ours = spawn(["sleep", "4711"])
    try:
        runaway = env.world.execute("sleep 4712 > /dev/null & echo $!").stdout.strip()
        text, _ = typed(env, f"pgrep -c 'python|pytest'; kill {ours.pid}; kill {runaway}\n")
        assert ("0" in text.splitlines(), ours.poll()) == (True, None)
        assert env.world.execute("pgrep sleep").stdout == ""
    finally:
        ours.stop()


@pytest.mark.parametrize("line", ["exit", "kill -9 $PPID", "kill -9 -1; kill -9 1; kill -9 $$"])
def test_an_agent_that_ends_its_shell_is_judged(env, line):
    # Without a namespace, these lines would kill processes that are not the test's.
    assert typed(env, "echo parent=$PPID\n")[0].splitlines()[1] == "parent=0"
    typed(env, f"printf 'Water the ferns' > todo.txt; {line}\n")
    typed(env, "ls\n")
    assert (env.result.reason, env.result.passed, env.result.error) == ("broke_world", True, None)


def test_a_job_outlives_the_shell_but_not_the_episode(env):
    typed(env, "setsid env -i sleep 4713 & exit\n")
    assert env.world.execute("pgrep -c sleep").stdout == "1\n"
    env.reset(0)
    assert processes_with("sleep 4713") == []


def test_where_namespaces_are_forbidden_it_says_so_and_can_do_without(tmp_path, monkeypatch):
    write(tmp_path / "bin/unshare", "#!/bin/sh\necho 'not permitted' >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    local = {"machine": "local"}
    with (
        from_config(EDIT, overrides={"environment": local}) as env,
        pytest.raises(RequirementError, match="not permitted.*pid_namespace = false"),
    ):
        env.reset(0)
    without = local | {"options": {"pid_namespace": False}}
    with from_config(EDIT, overrides={"environment": without}) as env:
        env.reset(0)
        assert env.world.state()["programs"] == ["bash"]


def test_files_that_come_and_go_or_have_odd_names_are_no_error(env):
    typed(env, "touch $'\\xff'; mkfifo pipe; ln -s loop loop\n")
    assert env.world.state()["files"].keys() == {"\udcff", "loop"}
    env.world.execute("while :; do mkdir d; touch d/{1..50}; rm -r d; done > /dev/null 2>&1 &")
    assert all("loop" in env.world.state()["files"] for _ in range(200))
    env.reset(0)
    typed(env, "rm -r ~\n")
    assert (env.world.state()["files"], env.finish().passed) == ({}, False)


def test_in_a_sandbox_a_question_ends_the_step_and_an_unreadable_file_is_named():
    need("nano", "runsc")
    with from_config(EDIT) as env:
        env.reset(0)
        typed(env, "mkdir d; touch key d/f; chmod 0 key d; rm -i key\n")
        assert "question" in load_run(env.run_dir).steps[1].waited_for
        files = env.world.state()["files"]
        assert files == dict.fromkeys(["d", "key"], Unreadable("Permission denied"))
        assert env.finish().error is None


def test_a_replayed_run_of_format_2_resumes_on_the_terminal_that_it_had(tmp_path):
    stored = shutil.copytree(Path(__file__).with_name("format_2"), tmp_path / "stored")
    env, _ = load_run(stored / "run").resume(manifest_dir=stored, record=False)
    with env:
        assert env.proof.level == "verified"


def test_it_takes_no_checkpoints_of_its_own(env):
    assert "snapshot_restore" not in env.capabilities
    assert play(env).passed


@pytest.mark.thorough
def test_on_its_machine_it_passes_the_check_in_the_middle_of_an_edit():
    need("nano", "runsc")
    ran = command("integrate", "check", EDIT, "--restore-points", "2", timeout=600)
    assert ran.returncode == 0, ran.stdout
