"""Web applications that no replay could bring back."""

import re

import pytest

from forkenv import from_config, load_run, play
from support import EXAMPLES, command
from support.sandboxes import proofs_of_every_step

pytestmark = pytest.mark.slow


def test_a_treated_run_of_djangos_admin_resumes_at_every_step():
    task = EXAMPLES / "sandbox/django-admin/task.toml"
    ran = command("forkenv", "run", task, "--condition", "renamed", "--out", "run", timeout=600)
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert proofs_of_every_step("run") == ["verified"] * 7
    env, _ = load_run("run").resume(2, condition="control")
    with env:
        assert "Staff only" in env.observation["accessibility"]
        assert play(env).passed
        assert "Django administration" in env.observation["accessibility"]


@pytest.mark.thorough
def test_a_websocket_stays_open_in_every_fork():
    with from_config(EXAMPLES / "sandbox/chat/task.toml") as env:
        ticket = re.search(r"ticket is (\w+)", env.reset(0)["accessibility"])[1]
        env.step(env.task.actions[0])
        env.step(env.task.actions[1])
        for fork in env.fork(2):
            with fork:
                assert (fork.proof.level, play(fork).passed) == ("verified", True)
                assert f"Message 2 of ticket {ticket}: goodbye" in fork.observation["accessibility"]
    assert proofs_of_every_step(env.run_dir) == ["verified"] * 3
