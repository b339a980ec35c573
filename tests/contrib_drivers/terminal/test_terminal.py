import pytest

from forkenv import from_config, play
from support import ROOT, command, need

EDIT = ROOT / "contrib_drivers/terminal/examples/edit.toml"
pytestmark = pytest.mark.slow


@pytest.fixture
def env():
    need("nano")
    with from_config(EDIT, overrides={"environment": {"machine": "local"}}) as env:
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


def test_it_takes_no_checkpoints_of_its_own(env):
    assert "snapshot_restore" not in env.capabilities
    assert play(env).passed


@pytest.mark.thorough
def test_on_its_machine_it_passes_the_check_in_the_middle_of_an_edit():
    need("nano", "runsc")
    ran = command("integrate", "check", EDIT, "--restore-points", "2", timeout=600)
    assert ran.returncode == 0, ran.stdout
