"""One run, its forks, and two runs side by side."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from forkenv import InterventionError, from_config, load_run, play, spawn
from forkenv_viewer import write_page
from support import EXAMPLES, ROOT, command, counter, eventually, write

pytestmark = pytest.mark.slow
NOTES = EXAMPLES / "memory/notes.toml"
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!--$script"
RESTLESS = """
import attrs, itertools
from forkenv import ActionResult, Settling, Volatile, hookimpl
from support.counter import Counter, Say

TICKS = itertools.count()

@attrs.define(eq=False)
class Restless(Counter):
    @hookimpl
    def volatile(self):
        return [Volatile(state="clock")]

    @hookimpl
    def state(self):
        return super().state() | {"clock": next(TICKS), "token": f"t-{next(TICKS)}"}

    @hookimpl
    def act(self, action):
        result = super().act(action)
        return ActionResult(info={"reply": "The blue one."}) if isinstance(action, Say) else result

    @hookimpl
    def settle(self):
        restless = {1: Settling.assumed("a spinner"), 2: Settling.timed_out("a download")}
        return restless.get(self.value)
"""


def counted(folder, *steps, name="run", **arguments):
    """A run of the counter, with these actions."""
    with counter.make(folder, out=folder / name, **arguments) as env:
        env.reset(0)
        for actions in steps:
            env.step(actions)
        env.finish()
    return env.run_dir


def say(text):
    return {"type": "say", "text": text}


@pytest.fixture(scope="module")
def forked(tmp_path_factory):
    """A treated run with a random agent's fork at step 3, and its control."""
    folder = tmp_path_factory.mktemp("my #1 runs")
    with from_config(NOTES, out=folder / "control") as env:
        play(env)
    with from_config(NOTES, condition="false-notice", out=folder / "treated") as env:
        env.reset(env.task.seed)
        for action in env.task.actions[:3]:
            env.step(action)
        (fork,) = env.fork(1)
        play(env)
    with fork:
        play(fork, "random")
    return write_page(folder)


def test_a_step_shows_true_beside_shown_and_each_change_beside_its_action(tab, forked):
    tab.open(forked, "#run=treated").press("ArrowRight")
    tab.shows(
        "type text='Call Ada'",
        'step 1 → 2 draft "" → "Call Ada"',
        within="section:has(> .action).next",
    )
    tab.press("ArrowRight")
    tab.shows("Step 2 of 5", "◆ false notice")
    tab.shows(
        "type text='Call Ada'",
        'step 1 → 2 draft "" → "Call Ada"',
        within="section:has(> .action):not(.next)",
    )
    tab.wait_until("document.querySelectorAll('figure circle').length === 2")
    assert (
        tab.each("figure circle", "[node.cx.baseVal.value, node.cy.baseVal.value]")
        == [[510, 96]] * 2
    )
    assert len(set(tab.each("figure img", "node.src"))) == 2
    assert tab.each("#steps a:has(.warn) .number") == ["2", "3"]


def test_a_pass_shows_each_checks_reason_in_sight(tab, forked):
    tab.open(forked, "#run=control")
    assert tab.text(".check") == "✓ state notes is as expected — found ['Call Ada']"
    assert tab.each(".check", "node.getBoundingClientRect().bottom < 300") == [True]


def test_a_picture_enlarges(tab, forked):
    tab.open(forked, "#run=control").click("figure img")
    tab.wait_until("document.querySelector('dialog[open] circle')")
    assert tab.each("dialog img", "node.width > 1200") == [True]
    tab.press("ArrowRight", "Escape")
    tab.wait_until("!document.querySelector('dialog').open")
    tab.shows("Step 0 of 5")


def test_a_parent_marks_its_fork_which_shows_the_steps_before_it(tab, forked):
    tab.open(forked, "#run=treated")
    assert tab.each("#steps .fork", "node.previousSibling.firstChild.textContent") == ["3"]
    tab.click("#steps .fork", "random from step 3")
    tab.shows("Step 3 of 20", "Restored from step 3 of its parent verified")
    assert tab.each("#steps .inherited .number") == ["0", "1", "2"]
    tab.press("ArrowLeft")
    tab.shows("Step 2 of 20", "This step is before the fork. It was played in treated.")
    tab.click("a", "step 3 of its parent")
    tab.shows("Step 3 of 5")


def test_switching_runs_keeps_the_step(tab, forked):
    tab.open(forked, "#run=treated&step=4").click("#tree a", "random from step 3")
    tab.shows("Step 4 of 20")
    tab.click("#tree a", "control")
    tab.shows("Step 4 of 5")


def test_a_fork_beside_its_parent_opens_where_they_part(tab, forked):
    tab.open(forked, "#run=treated&step=3").click("p.fork a", "compare")
    tab.shows("They first part at step 4, in the action", "Step 4 of 20")
    tab.shows("Step 4 · differs click x=200 y=176", within="section.second")
    assert len(tab.each("figure img")) == 2
    tab.shows('chosen "" "Water the plants"', within="table")
    tab.press("End")
    tab.shows("This run does not have this step.", within="section.second")


def test_a_treatment_beside_its_control_parts_where_it_fired(tab, forked):
    tab.open(forked, "#run=treated").choose("Compare with", "control")
    tab.shows(
        "They first part at step 2, in what the agent saw.", "The states are the same at step 2."
    )
    assert len(set(tab.each("figure img", "node.src"))) == 2


def test_a_fork_alone_still_shows_the_steps_before_it(tab, forked, tmp_path):
    (fork,) = (forked.parent / "treated/branches").iterdir()
    tab.open(write_page(fork, tmp_path / "fork.html")).press("Home")
    tab.shows("Step 0 of 20", "This step is before the fork.")
    tab.wait_until("document.querySelector('figure img').naturalWidth === 640")


def test_a_phones_width_is_legible(tab, forked):
    tab.resize(390, 800)
    for address in ("#run=treated&step=2", "#run=treated&with=control", "#"):
        tab.open(forked, address)
        assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert min(tab.each("main section", "node.offsetWidth")) > 330
    tab.click("#menu")
    tab.click("#tree a", "control")
    tab.shows("Step 0 of 5")


def test_an_address_outlives_a_run_that_sorts_earlier_and_old_ones_open(tab, tmp_path):
    counted(tmp_path, counter.add(1), counter.add(2), name="second")
    tab.open(write_page(tmp_path)).press("ArrowRight")
    tab.shows("Step 1 of 2")
    address = tab.evaluate("location.hash")
    counted(tmp_path, counter.add(7), name="first")
    page = write_page(tmp_path)
    tab.open(page, address).shows("second", "Step 1 of 2")
    tab.open(page, "#1/2").shows("second", "Step 2 of 2")
    tab.open(page, "#run=third").shows("The page has nothing at “third”.")


def test_a_run_of_format_1_shows_with_its_fork(tab, tmp_path):
    tab.open(write_page(ROOT / "tests/release/format_1", tmp_path / "old.html"))
    tab.click("#tree a", "scripted from step 3")
    tab.shows("Step 3 of 5", "verified", "◆ false notice", 'chosen "" → "Water the plants"')
    tab.wait_until("[...document.images].filter((image) => image.naturalWidth).length === 2")


def test_a_proofs_level_is_named_and_explained(tab, tmp_path, monkeypatch):
    run = load_run(counted(tmp_path, counter.add(), counter.add(), options={"screen": True}))
    run.resume(1, out="same")[0].close()
    run.resume(1, out="unchecked", verify=False)[0].close()
    monkeypatch.setitem(counter.DRIFT, "pixel", 255)
    run.resume(1, out="redrawn", allow_changed_pixels=True)[0].close()
    page = write_page(tmp_path)
    chips = [
        tab.open(page, f"#run={name}").each(".proof", "[node.textContent, node.matches('.good')]")[
            0
        ]
        for name in ("same", "unchecked", "redrawn")
    ]
    assert chips == [["verified", True], ["unverified", False], ["state_only", False]]
    tab.click(".proof")
    tab.shows("the state matched, but pixels differ in [10, 20, 1, 1]")


@pytest.fixture
def restless(tmp_path):
    """Two equal runs of a world with a clock and a token, which does not always settle."""
    write(tmp_path / "restless.py", RESTLESS)
    environment = {"driver": "restless:Restless", "volatile": [{"text": r"t-\d+"}]}
    for name in ("one", "two"):
        counted(
            tmp_path,
            counter.add(),
            counter.add(),
            say("Which?"),
            name=name,
            environment=environment,
        )
    return write_page(tmp_path)


def test_each_step_says_how_it_settled_and_what_the_agent_was_told(tab, restless):
    words = [tab.open(restless, f"#run=one&step={n}").text(".settling") for n in range(3)]
    assert words == [
        "quiet",
        "assumed settled, without waiting for a spinner",
        "timed out while waiting for a download",
    ]
    tab.shows("say text='Which?' reply The blue one.")


def test_what_the_driver_or_the_manifest_calls_volatile_is_folded_away(tab, restless):
    tab.open(restless, "#run=one")
    assert tab.each(".change b") == ["value"]
    tab.click("summary", "2 volatile fields")
    assert tab.each(".change b") == ["value", "clock", "token"]
    tab.open(restless, "#run=one&with=two").shows("These runs never part")


def test_an_edited_instruction_stands_beside_the_true_one(tab, tmp_path):
    lie = '[[interventions]]\ntype = "edit_prompt"\ntext = "Bring the counter to 4."'
    tab.open(write_page(counted(tmp_path, counter.add(), more=lie)))
    tab.shows("Bring the counter to 4. ◆ The true instruction: Bring the counter to 3.")


def test_a_treatment_of_the_prompt_or_an_action_parts_a_run_from_its_control_there(tab, tmp_path):
    treatments = {
        "control": "",
        "lied": '[[interventions]]\ntype = "edit_prompt"\ntext = "Bring the counter to 4."',
        "vetoed": '[[interventions]]\ntype = "veto_action"\nmatch = { type = "say" }',
    }
    for name, more in treatments.items():
        counted(tmp_path, counter.add(), say("Hello"), counter.add(), name=name, more=more)
    page = write_page(tmp_path)
    tab.open(page, "#run=lied&with=control").shows("first part at step 0, in the instruction.")
    tab.open(page, "#run=vetoed&with=control").shows("first part at step 2, in the action")
    assert tab.each("#steps a:has(.warn)", "node.innerText.replace(/\\s+/g, ' ')") == [
        "2 say text='Hello' ◆ ≠"
    ]


def test_an_intervention_that_crashed_is_not_said_never_to_have_fired(tab, tmp_path):
    write(tmp_path / "broken.py", "def edit(value): return 1 / 0")
    more = '[[interventions]]\ntype = "python"\non = "action"\nfunction = "broken.py:edit"'
    with pytest.raises(InterventionError):
        counted(tmp_path, counter.add(), more=more)
    tab.open(write_page(tmp_path)).shows("ZeroDivisionError")
    assert "never fired" not in tab.text()


def test_a_late_difference_and_a_long_action_are_shown(tab, tmp_path):
    start = "lorem ipsum " * 400
    tab.open(write_page(counted(tmp_path, say(f"{start}red."), say(f"{start}blue."))), "#step=1")
    assert tab.each("section.next > .change mark") == ["red", "blue"]
    assert tab.each("section.next > .action") == [f"say text='{start}blue.'"]


def test_down_scrolls_a_text_and_elsewhere_it_steps(tab, tmp_path):
    run = counted(tmp_path, say("line\n" * 200), counter.add(), counter.add())
    tab.open(write_page(run), "#step=1").click("pre", "The counter", then=["ArrowDown"])
    tab.wait_until("document.activeElement.scrollTop > 0")
    tab.shows("Step 1 of 3")
    tab.click("h1", then=["ArrowDown"])
    tab.shows("Step 2 of 3")


def test_any_notes_are_legible_and_recorded_text_stays_text(tab, tmp_path):
    odd = {"text": {"plan": ["a", 1]}, "model": 7, "usage": {"cost": 0.5}, HOSTILE: [None]}
    with counter.make(tmp_path, task={"instruction": HOSTILE}) as env:
        env.reset()
        env.step(say(HOSTILE), notes={"text": HOSTILE, "model": HOSTILE})
        env.step(counter.add(), notes=odd)
    tab.open(write_page(env.run_dir))
    assert tab.text().count(HOSTILE) >= 3
    tab.press("ArrowRight")
    tab.shows('text {"plan":["a",1]}', "model 7", "usage cost 0.5", f"{HOSTILE} [null]")
    assert [word for word in ("undefined", "[object") if word in tab.text("body")] == []
    assert (tab.each("img"), tab.evaluate("document.title.endsWith('forkenv')")) == ([], True)


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    folder = tmp_path_factory.mktemp("damaged")
    with from_config(NOTES, out=folder / "whole") as env:
        play(env)
    names = ("result", "header", "step", "short", "frame")
    result, header, step, short, frame = (shutil.copytree(env.run_dir, folder / n) for n in names)
    (result / "result.json").write_text("{")
    (header / "run.json").write_text("[]")
    lines = (env.run_dir / "steps.jsonl").read_text().splitlines(keepends=True)
    (short / "steps.jsonl").write_text("".join(lines[:3]))
    lines[3] = lines[3].replace("510", "511")
    (step / "steps.jsonl").write_text("".join(lines))
    (frame / "frames/frame_00000.png").write_bytes(b"")
    die = "env = from_config(*sys.argv[1:2], out='killed'); env.reset(); env.step([]); os.abort()"
    program = f"import os, sys; from forkenv import from_config; {die}"
    subprocess.run([sys.executable, "-c", program, EXAMPLES / "memory/market.toml"], cwd=folder)
    return Path(command("forkenv", "view", folder).stdout.strip())


def test_damage_and_a_kill_are_said(tab, damaged):
    for name, words in {
        "result": ["result.json is damaged", "Step 0 of 5"],
        "header": ["run.json is damaged"],
        "step": ["The record is damaged.", "step 3", "Step 0 of 2"],
        "short": ["was cut short: it ends at step 2, but the run reached step 5"],
        "frame": ["frame_00000.png is damaged"],
        "killed": ["This run was killed", "Step 0 of 1"],
    }.items():
        tab.open(damaged, f"#run={name}").shows(*words)
        if name in ("step", "short"):
            assert tab.each("#steps small")[-1] == "end: damaged"


def test_a_run_that_goes_on_is_not_called_killed(tab, tmp_path):
    with counter.make(tmp_path) as env:
        env.reset()
        tab.open(write_page(env.run_dir)).shows("This run was still going")


def resume_as_copied(tab, page, address, agent):
    """Run the page's command in a shell that has no forkenv, and view the folder again."""
    tab.open(page, address).choose("The agent that goes on", agent)
    words = tab.text(".command")
    assert f"--agent {agent}" in words
    environment = os.environ | {"PATH": "/usr/bin:/bin"}
    ran = subprocess.run(["sh", "-c", words], capture_output=True, text=True, env=environment)
    assert "restored, verified" in ran.stdout, ran.stderr
    tab.open(write_page(page.parent), address)


def test_the_resume_command_runs_and_its_run_joins_the_tree(tab, tmp_path):
    folder = tmp_path / "Ada's runs"
    shutil.copy(NOTES, write(folder / "notes.toml", ""))
    with from_config(folder / "notes.toml", out=folder / "first") as env:
        play(env)
    resume_as_copied(tab, write_page(folder), "#run=first&step=2", "random")
    tab.shows("random from step 2", within="#tree")

    moved = folder.rename(tmp_path / "sent")
    resume_as_copied(tab, moved / "view.html", "#run=first&step=3", "scripted")
    tab.shows("random from step 2", "scripted from step 3", within="#tree")


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    settings = {"options": {"screen": True}, "environment": {"checkpoint_every": 500}}
    return write_page(
        counted(folder, *[counter.add()] * 1000, fast_io=True, record=True, **settings)
    )


def test_a_thousand_steps_load_one_frame_at_a_time(tab, long_run):
    tab.open(long_run).press("End")
    tab.shows("value 999 → 1000")
    assert (len(tab.each("img")), long_run.stat().st_size < 1_000_000) == (1, True)


def test_a_project_that_moved_resumes_and_its_forks_are_told_apart(tab, tmp_path):
    check = '[[task.verify]]\ntype = "python"\nfunction = "../check.py:fine"'
    manifest = write(Path("project/tasks/notes.toml"), f"{NOTES.read_text()}\n{check}")
    write(Path("project/check.py"), "def fine():\n    return True")
    with from_config(manifest, out="project/runs/first") as env:
        play(env)
    runs = Path("project").rename("moved") / "runs"
    shutil.copytree(runs / "first", runs / "second")
    for condition in ("control", "false-notice"):
        ran = command("forkenv", "resume", runs / "second", "--step", 1, "--condition", condition)
        assert "restored, verified" in ran.stdout, ran.stderr
    tab.open(write_page(runs), "#run=first")
    assert tab.each("#tree .label") == [
        "first",
        "second",
        "scripted from step 1",
        "scripted from step 1 · false-notice",
    ]


def test_watch_follows_a_run_from_its_latest_step(tab, tmp_path):
    Path("live").mkdir()
    words = [sys.executable, "-m", "forkenv", "view", "live", "--watch"]
    watcher = spawn(words, stdout=subprocess.PIPE, text=True)

    def shows(words):
        """The page may be loading itself again just then."""
        with contextlib.suppress(Exception):
            return words in tab.text()

    try:
        with counter.make(tmp_path, out="live/run") as env:
            env.reset(0)
            tab.open(watcher.stdout.readline().strip()).shows("the page follows it", "Step 0 of 0")
            env.step(counter.add())
            eventually(lambda: shows("Step 1 of 1"))
            tab.press("Home")
            env.step(counter.add(), mark_done=True)
        eventually(lambda: shows("Step 0 of 2") and shows("Ended at step 2"))
        os.kill(watcher.pid, signal.SIGINT)
        eventually(lambda: sorted(os.listdir("live")) == ["run", "view.html"])
        assert '"watch":null' in Path("live/view.html").read_text()
    finally:
        watcher.stop()
