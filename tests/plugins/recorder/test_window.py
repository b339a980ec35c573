"""Synthetic input on a real window. A full Chromium calls home, so these have only loopback."""

import shlex
from pathlib import Path

import pytest
from playwright.sync_api import expect

from forkenv import from_config, load_agent, load_run, play
from support import EXAMPLES, command, eventually, need, write
from support.person import person_at_a_window, recording

pytestmark = [pytest.mark.slow, pytest.mark.loopback_only]
PASSWORD = 'c0rrect "horse" & co'
SIGN_UP = """
    <meta charset="utf-8">
    <form onsubmit="event.preventDefault();
      sent = [...new FormData(this).values()].map((value) => value.name ?? value)">
    <p><label>Name <input name="who"></label>
    <p><label>Password <input type="password" name="password"></label>
    <p><select name="plan" aria-label="Plan"><option value="7">Free<option value="9">Team</select>
    <p><input type="file" name="photo" aria-label="Photo">
    <p style="margin-top: 300px"><button>Join</button>
    </form>
    <script>
      var sent;
      for (const one of document.forms[0]) one.id = `field-${Math.random().toFixed(8).slice(2)}`;
    </script>
"""
SIGN_UP_TASK = """
    [environment]
    driver = "playwright"
    options = { serve = "site", viewport = [500, 300], state_script = "sent", uploads = ["me.txt"] }

    [task]
    instruction = "Join the Team plan as {who}. <img src=x onerror=alert(1)>"
    parameters.who = { choice = ["Ada L", "Grace H", "Alan T", "Edsger D"] }

    [[task.verify]]
    type = "state"
    path = "custom"
    equals = ["{who}", "${env:PASSWORD}", "9", "me.txt"]
"""


@pytest.fixture(scope="module")
def person():
    with person_at_a_window() as person:
        yield person


def replayed(manifest, actions, seed=0, task=None):
    with from_config(manifest, task, {"task": {"actions": actions}}, record=False) as env:
        env.reset(seed)
        return play(env)


def test_a_task_in_a_sandboxed_browser_becomes_actions_that_pass_on_another_seed(
    person, tmp_path, monkeypatch
):
    need("runsc")
    monkeypatch.setenv("PASSWORD", PASSWORD)
    write(tmp_path / "site/index.html", SIGN_UP)
    write(tmp_path / "me.txt", "a picture")
    manifest = write(tmp_path / "task.toml", SIGN_UP_TASK)
    with recording(manifest, "--machine", "gvisor", "--out", "run") as session:
        person.open(session.address)
        who = load_run("run").parameters["who"]
        expect(person.page.locator("#instruction")).to_contain_text(f"as {who}. <img src=x")
        person.click_control("Name")
        person.type(who)
        person.click_control("Password")
        person.type(PASSWORD)
        person.click_control("Plan")
        person.click_ours("#choices :text('Team')")
        person.click_control("Photo")
        person.click_ours("#choices :text('me.txt')")
        person.sees_step(4)
        person.xdotool(*person.at(400, 200), "click", "--repeat", 3, "--delay", 10, 5)
        person.sees_step(5)
        person.click_control("Join")
        person.click_ours("#finish")
        expect(person.page.locator("#message")).to_contain_text("passed")
        assert session.wait() == 0
    assert session.actions == [
        {"type": "fill", "selector": "input[name=who]", "text": "{who}"},
        {"type": "fill", "selector": "input[name=password]", "text": "${env:PASSWORD}"},
        {"type": "select", "selector": "select[name=plan]", "value": "Team"},
        {"type": "upload", "selector": "input[name=photo]", "files": "me.txt"},
        {"type": "scroll", "x": 400, "y": 200, "dy": 3},
        {"type": "click_element", "selector": "form button"},
    ]
    assert person.page.locator("#toml").text_content() == Path("run/actions.toml").read_text()
    assert "c0rrect" not in session.toml + session.said + Path("run/steps.jsonl").read_text()
    with from_config(manifest, record=False) as env:
        assert env.task.parameters["who"] == who
    assert replayed(manifest, session.actions, seed=1).passed


def test_a_person_takes_over_a_desktop_and_undoes_a_mistake(person, tmp_path, monkeypatch):
    need("xterm")
    with from_config(EXAMPLES / "desktop", "rename", out="agent") as env:
        env.reset(0)
        for action in env.task.actions[:2]:
            env.step(action)
        env.step({"type": "type", "text": "rm draft.txt\n"}, mark_done=True)
    opener = write(tmp_path / "browser", '#!/bin/sh\necho "$1" > opening && mv opening opened')
    opener.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(opener))
    with recording("agent", "--step", 2, "--out", "person", opens=True) as session:
        eventually(Path("opened").exists)
        person.open(Path("opened").read_text().strip())
        person.sees_step(2)
        person.type("mv draft.txt wrong.txt\n")
        person.sees_step(4)
        person.click_ours("#check")
        expect(person.page.locator("#message")).to_contain_text("The verifiers do not pass.")
        person.click_ours("[title='Go back to before step 3']")
        person.sees_step(2)
        person.type("mv draft.txt reporr")
        person.press("BackSpace")
        person.type("t.txt\n")
        person.click_ours("#finish")
        assert (session.wait(), "restored, verified" in session.said) == (0, True)
    assert session.actions[2:] == [
        {"type": "type", "text": "mv draft.txt report.txt"},
        {"type": "key", "keys": "enter"},
    ]
    assert replayed(EXAMPLES / "desktop", session.actions, task="rename").passed
    assert load_run("person").parent.id == load_run("agent").id
    assert load_run(session.run_dir).step().notes == {"agent": "person"}


def test_each_gesture_is_one_action(person):
    user = 'user = { type = "script", replies = ["Ada."] }'
    with recording(EXAMPLES / "memory/notes.toml", "--set", user) as session:
        person.open(session.address)
        at = person.at
        person.xdotool(*at(200, 96), "click", "--repeat", 2, "--delay", 1, 1)
        person.type("Hi there!")
        person.press("ctrl+a")
        person.press("shift+Left")
        person.xdotool(*at(300, 200), "click", 3)
        person.xdotool("keydown", "ctrl", *at(200, 176), "click", 1, "keyup", "ctrl")
        path = [
            word
            for point in [(150, 250), (200, 250), (200, 300)]
            for word in (*at(*point), "sleep", 0.3)
        ]
        person.xdotool(*at(100, 250), "mousedown", 1, *path, "mouseup", 1)
        person.click_ours("#keys")
        person.type("ctrl+nope\n")
        expect(person.page.locator("#message")).to_contain_text("unknown key 'nope'")
        person.click_ours("#question")
        person.type("Who?\n")
        expect(person.page.locator("#steps")).to_contain_text("Reply: Ada.")
        person.click_ours("#answer")
        person.type("No list")
        person.click_ours("#decline")
        assert session.wait() == 1
    assert session.actions == [
        {"type": "click", "x": 200, "y": 96, "count": 2},
        {"type": "type", "text": "Hi there!"},
        {"type": "key", "keys": "ctrl+a"},
        {"type": "key", "keys": "shift+left"},
        {"type": "click", "x": 300, "y": 200, "button": "right"},
        {"type": "key_down", "keys": "ctrl"},
        {"type": "click", "x": 200, "y": 176},
        {"type": "key_up", "keys": "ctrl"},
        {"type": "drag", "path": [[100, 250], [200, 250], [200, 300]]},
        {"type": "ask_user", "question": "Who?"},
        {"type": "done", "success": False, "answer": "No list"},
    ]


def test_a_person_opens_a_step_and_leaves_it_to_an_agent(person):
    with from_config(EXAMPLES / "memory/notes.toml", out="agent") as env:
        play(env, load_agent(env, "random"))
    with recording("agent", "--step", 0, command="open") as session:
        person.open(session.address)
        expect(person.page.locator("h1")).to_contain_text("forkenv open")
        person.click(200, 96)
        person.sees_step(1)
        person.click_ours("#leave")
        expect(person.page.locator("#message")).to_contain_text("An agent goes on from step 1")
        assert session.process.wait() == 0
        words = shlex.split(session.process.stdout.read().partition("step 1: ")[2])
    assert Path(words[-1]).parent == Path("agent/branches")
    assert "passed" in command(*words).stdout
