"""Settling and gestures, on programs that use GTK, Qt and LibreOffice's own toolkit."""

import contextlib

import pytest

from forkenv import from_config, load_run, play
from support import EXAMPLES, need
from support.desktops import APPLICATIONS, NAMES, application, solve
from support.modal_service import modal_standin

pytestmark = pytest.mark.slow
CLICK_THE_PAD = {"type": "click", "x": 500, "y": 50}


@pytest.mark.parametrize("name", NAMES)
def test_a_correct_solution_passes(name):
    """`make every-time` does this 30 times over, in gVisor too."""
    with application(name) as env:
        outcome = solve(env)
    assert (outcome.passed, set(outcome.settlings)) == (True, {"quiet"})


def test_in_gvisor_a_half_filled_form_is_forked_with_its_outline():
    need("runsc")
    observe = ["screen", "accessibility"]
    with application("qt", machine="gvisor", restore="native", observe=observe) as env:
        env.reset()
        env.step({"type": "fill", "selector": 'textbox "Title"', "text": "ünsaved"})
        (fork,) = env.fork(1)
        with fork:
            assert fork.proof.compared == ("state", *observe)
            outline = fork.step({"type": "type", "text": "!"})[0]["accessibility"]
            assert 'textbox "Title" value="ünsaved!"' in outline
            assert fork.world.execute("pwd").stdout == "/home/user\n"


def test_in_gvisor_xterm_starts():
    need("runsc", "xterm")
    with from_config(EXAMPLES / "desktop", "rename", {"environment": {"machine": "gvisor"}}) as env:
        assert play(env).passed


@pytest.fixture(params=["x11", pytest.param("modal", marks=pytest.mark.loopback_only)])
def board(request, desktop):
    environment = {"driver": request.param, "restore": "replay"}
    environment["state_commands"] = {"seen": "cat seen"}
    task = {"setup": [{"copy": str(APPLICATIONS / "gtk_board.py"), "to": "board.py"}]}
    options = {"launch": ["/usr/bin/python3 board.py"], "wait_for": ["Board"]}
    with (
        modal_standin() if request.param == "modal" else contextlib.nullcontext(),
        desktop(task, environment, **options) as env,
    ):
        yield env


def seen(env):
    return env.world.read_file("seen").decode().splitlines()


def test_gtk_takes_a_drag_a_polled_key_and_a_code(board):
    board.step({"type": "drag", "path": [[100, 50], [300, 50]]})  # Even on the fast path.
    board.step([], settle=True)
    board.step({"type": "key", "keys": "f5"}, settle=True)
    board.step({"type": "click", "x": 100, "y": 150}, settle=True)
    board.step({"type": "type", "text": "472"}, settle=True)
    assert seen(board) == ["dropped card", "polled F5", "digit 4", "digit 7", "digit 2"]


def test_clicks_in_two_steps_are_no_double_click_nor_is_their_replay(board):
    for action in (CLICK_THE_PAD, CLICK_THE_PAD, CLICK_THE_PAD | {"count": 2}):
        board.step(action, settle=True)
    assert seen(board) == [*["button-press"] * 4, "2button-press"]
    with load_run(board.run_dir).resume(3)[0] as resumed:
        assert (resumed.proof.level, seen(resumed)) == ("verified", seen(board))


@pytest.mark.parametrize("layouts", ["us,ru", "de,gr"])
def test_text_and_shortcuts_arrive_on_a_second_layout(desktop, layouts):
    need("setxkbmap")
    task = {"setup": [{"run": f"setxkbmap {layouts} -option grp:alt_shift_toggle"}]}
    env = desktop(task, launch=["xterm -u8 -e 'cat > typed; touch ended'"])
    line = "Zebra /q? <щука> λ^"
    actions = [{"type": "type", "text": line}, {"type": "key", "keys": "y"}]
    switch = {"type": "key", "keys": "alt+shift"}
    env.step([*actions, switch, *actions, switch, *actions, switch], settle=True)
    env.step([{"type": "key", "keys": "enter"}, {"type": "key", "keys": "ctrl+d"}], settle=True)
    assert env.world.execute("cat typed ended").stdout == f"{line}y" * 3 + "\n"
    assert env.world.execute("ls ended").returncode == 0


def test_a_caret_that_blinks_fast_holds_nothing_up(desktop):
    env = desktop(launch=["xterm -bc -bcn 100 -bcf 100"])
    assert env.step({"type": "type", "text": "a"}, settle=True)[3]["settling"] == "quiet"


def test_giving_up_is_not_called_settled(desktop):
    env = desktop(environment={"settle_timeout_s": 2}, launch=["xterm"])
    # One process, since a shell's loop outlives a Ctrl-C that comes just as its `sleep` ends.
    printer = "import time\nwhile True: print(time.time()); time.sleep(0.05)"
    endless = {"type": "type", "text": f"/usr/bin/python3 -c '{printer}'\n"}
    actions = [endless, {"type": "key", "keys": "shift"}, {"type": "key", "keys": "ctrl+c"}]
    words = [env.step(action, settle=True)[3]["settling"] for action in actions]
    assert words[0] == "timed out"
    assert words[1] in ("assumed", "timed out")
    env.step([], settle=True)
    settled = [step.settled for step in load_run(env.run_dir).steps]
    assert (settled[1:3], settled[-1]) == ([False, False], True)


def test_a_verifier_waits_for_longer_than_a_step_does(desktop):
    env = desktop({"verify": [{"type": "file", "path": "late"}]}, launch=["xterm"])
    env.step({"type": "type", "text": "sleep 0.8; touch late\n"}, settle=True)
    assert env.finish().passed
