"""Batches and blame."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from forkenv import from_config
from forkenv_viewer import write_page
from forkenv_viewer.view import MOST_RUNS_IN_THE_PAGE
from support import EXAMPLES, command, eventually, write

pytestmark = pytest.mark.slow
MARKET = EXAMPLES / "memory/market.toml"
AGENT = """
import os, pathlib, time

def shop(observation, briefing, step):
    trap = pathlib.Path(f"trap-{briefing.seed}")
    if step == 1 and trap.exists():
        exec(trap.replace(trap.with_suffix(".sprung")).read_text())
    seen = observation["structured"]
    if len(seen["basket"]) < 3:
        cheapest = min(seen["prices"], key=seen["prices"].get)
        return {"type": "buy", "item": cheapest if briefing.seed % 2 else "apple"}
    return None if seen["paid"] else {"type": "pay"}
"""
TUNED = """
import attrs, forkenv

@attrs.define
class Tuned(forkenv.Agent):
    heat: float
    key: str

    def act(self, observation, info):
        return None
"""
SHOP = ["--agent", "agent.py:shop", "--workers", "1"]
SHOWN = "#episodes tr:has(td) td:first-child"


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    """A page of several studies. The agent believes false prices on odd seeds."""
    folder = tmp_path_factory.mktemp("studies")
    write(folder / "agent.py", AGENT)

    def forkenv(*words):
        ran = command("forkenv", *words, cwd=folder)
        assert "Traceback" not in ran.stderr and ran.returncode != 2, ran.stderr

    forkenv("batch", MARKET, *SHOP, "--seeds", 6, "--out", "study")

    for seed, trap in enumerate(["os.abort()", "time.sleep(600)", "raise KeyError('<b>')"]):
        write(folder / f"trap-{seed}", trap)
    troubled = ["batch", MARKET, *SHOP, "--seeds", 4, "--condition", "control"]
    forkenv(*troubled, "--timeout", 4, "--out", "troubled")
    shutil.copytree(folder / "troubled", folder / "retried")
    forkenv(*troubled, "--out", "retried")

    idle = 'conditions.false-price=[{type="replace_text", name="typo", old="plums", new=""}]'
    forkenv(
        "batch",
        MARKET,
        *SHOP,
        "--seeds",
        2,
        "--out",
        "idle",
        "--set",
        idle,
        "--set",
        "task.verify=[]",
    )

    write(folder / "trap-0", "raise OSError('no disk')")
    write(folder / "trap-1", "raise OSError('no disk left')")
    forkenv("batch", MARKET, *SHOP, "--seeds", 2, "--set", "conditions.a=[]", "--out", "alike")
    forkenv("batch", MARKET, "--seeds", 2, "--workers", 1, "--out", "by-script")

    with from_config(MARKET, out=folder / "lost") as env:
        env.reset(0)
        for item in ("apple", "pear", "apple"):
            env.step({"type": "buy", "item": item})
        env.step({"type": "pay"}, mark_done=True)
    forkenv("blame", "lost", *SHOP, "--out", "why")
    forkenv("batch", "lost", "--step", 1, "-n", 3, *SHOP, "--out", "continued")

    shutil.copytree(folder / "study", folder / "damaged")
    write(folder / "damaged/summary.json", '{"conditions": [')
    extend_and_interrupt(shutil.copytree(folder / "study", folder / "interrupted"))
    return write_page(folder)


def extend_and_interrupt(batch):
    trap = write(batch.parent / "trap-7", "time.sleep(600)")
    words = [
        sys.executable,
        "-m",
        "forkenv",
        "batch",
        MARKET,
        *SHOP,
        "--seeds",
        "9",
        "--out",
        batch,
    ]
    with subprocess.Popen(words, cwd=batch.parent, stderr=subprocess.DEVNULL) as process:
        eventually(lambda: not trap.exists(), 60)
        process.send_signal(signal.SIGINT)


def test_a_study_plots_rates_differences_and_measures(tab, studies):
    tab.open(studies, "#study=study")
    tab.shows(
        "control 6 6 0 0 0 100.0% [61.0%, 100.0%]",
        "false-price 6 3 3 0 0 50.0% [18.8%, 81.2%]",
        "false-price − control 6 0 0.25 -50.0%",
        "coins_left",
    )
    rates = "main section:nth-of-type(1) "
    assert tab.each(f"{rates} .estimate", "node.getAttribute('cx')") == ["100%", "50%"]
    ends = tab.each(
        f"{rates} .interval", "['x1', 'x2'].map((x) => parseFloat(node.getAttribute(x)))"
    )
    assert ends[1] == pytest.approx([18.8, 81.2], abs=0.1)
    assert len(tab.each("section:not(:has(h2 a)) .estimate")) == 6


def test_counts_are_links_and_the_address_keeps_filters_and_order(tab, studies):
    tab.open(studies, "#study=study").click("a[href$='false-price&status=failed']")
    tab.shows("3 of 12")
    assert tab.each(SHOWN) == [f"false-price · seed {seed}" for seed in (1, 3, 5)]
    tab.choose("status", "any status")
    tab.click(".sort", "seed")
    tab.click(".sort", "seed ↑")
    tab.open(studies, tab.evaluate("location.hash"))
    assert tab.each(SHOWN) == [f"false-price · seed {seed}" for seed in range(5, -1, -1)]


def test_an_episode_leads_to_its_control(tab, studies):
    tab.open(studies, "#study=study&status=failed").click("#episodes a", "compare")
    tab.shows("false-price · seed 1 and control · seed 1", "They first part at step 1")
    tab.press("ArrowRight")
    tab.shows("buy item='pear'", within="section.first")
    tab.shows("buy item='apple'", within="section.second")


def test_a_key_straight_after_a_click_is_not_lost(tab, studies):
    tab.open(studies, "#study=study")
    tab.click("#episodes a", "false-price · seed 1", then=["ArrowRight"])
    tab.shows('"pear": 1', within=".edited mark")
    tab.shows("Step 1 of 4")


def test_errors_give_their_causes_and_lead_to_their_runs(tab, studies):
    for cause in ("crashed", "hung", "KeyError: '<b>'"):
        tab.open(studies, "#study=troubled").click(".cause", cause)
        tab.shows("Step 0 of 1")
        tab.shows(cause, within=".notice")


def test_a_retried_batch_marks_its_earlier_attempts(tab, studies):
    tab.open(studies, "#study=retried").shows("control 4 4 0 0 0")
    tab.click(".notice a", "3 earlier attempts")
    tab.shows("3 of 7")
    tab.click("#episodes a", "seed 0")
    tab.shows("This is an earlier attempt.")


def test_a_treatment_that_never_fired_is_warned_of_and_unjudged_episodes_counted(tab, studies):
    tab.open(studies, "#study=idle")
    tab.shows("“typo” never fired in 2 episodes", "unjudged errors", "control 2 0 0 2 0 –")
    tab.click(".notice a")
    tab.shows("2 of 4")


def test_a_stopped_batch_says_what_is_missing_and_what_that_leaves_open(tab, studies):
    tab.open(studies, "#study=interrupted")
    tab.shows("14 of 18 episodes", "It lacks 4 of its 18 episodes: it was stopped")
    tab.shows("control 7 7 0 0 0 2 100.0% [64.6%, 100.0%] left open: 77.8% to 100.0%")
    tab.open(studies, "#study=troubled").shows("left open: 25.0% to 100.0%")


def test_the_figures_of_a_damaged_summary_are_worked_out_again(tab, studies):
    tab.open(studies, "#study=damaged")
    tab.shows("summary.json is damaged", "false-price 6 3 3 0 0 50.0% [18.8%, 81.2%]")


def test_a_count_opens_just_the_episodes_that_it_counts(tab, studies):
    tab.open(studies, "#study=retried").click("main section a[href*='only=counted']")
    tab.shows("4 of 7", within="#episodes")
    tab.open(studies, "#study=alike").click("a[href*='like=']", "1 episode")
    tab.shows("1 of 6", within="#episodes")


def test_compare_opens_the_control_whichever_condition_sorts_first(tab, studies):
    tab.open(studies, "#study=alike&condition=false-price").click("#episodes a", "compare")
    tab.shows("false-price · seed 0 and control · seed 0")


def test_two_batches_that_differ_in_their_agent_are_compared(tab, studies):
    tab.open(studies, "#study=by-script").shows("AGENTS COMPARED: damaged − by-script")
    tab.shows("false-price 2 4 1 -50.0%", "all conditions 2 4")
    tab.open(studies, "#study=study").shows("false-price 2 80.0% 20.0%")


def test_a_running_batchs_finished_episodes_are_never_killed_or_gone(tmp_path):
    words = [sys.executable, "-m", "forkenv", "batch", MARKET, "--seeds", "60", "--out", "out"]
    statuses, notices = set(), set()
    with subprocess.Popen([*words, "--workers", "1"], stderr=subprocess.DEVNULL) as process:
        eventually(lambda: any(tmp_path.glob("out/outcomes/*.json")), 60)
        while process.poll() is None:
            text = write_page("out").read_text().partition('id="index">')[2]
            index = json.loads(text.partition("</script>")[0])
            statuses |= {(run["status"], run.get("cause")) for run in index["runs"]}
            notices |= set(index["studies"][0].get("notices", ()))
    assert statuses - {("running", None)} == {("passed", None)}
    assert not [notice for notice in notices if "damaged" in notice]


def test_the_folder_above_shows_each_summary(tab, studies):
    tab.open(studies).shows("50.0% [18.8%, 81.2%]", "Step 2 lost the run", "“typo” never fired")


def test_continuations_give_the_agents_seed(tab, studies):
    tab.open(studies, "#study=continued").shows("continuations from step 1", "agent's seed")
    assert tab.each(SHOWN) == [f"shop from step 1 · seed {seed}" for seed in range(3)]
    tab.click("#episodes a", "seed 2")
    tab.shows("seed 0 agent's seed 2")


def test_blame_plots_the_rates_and_leads_to_the_losing_step_and_each_continuation(tab, studies):
    tab.open(studies, "#study=why").shows("Step 2 lost the run", "Its action was buy item='pear'.")
    heights = tab.each(".chart .estimate", "node.getAttribute('cy')")
    assert (heights, len(tab.each(".chart .interval"))) == (["0%"] * 2 + ["100%"] * 3, 5)
    episodes = {f"#run=why/runs/{run.name}" for run in (studies.parent / "why/runs").iterdir()}
    assert set(tab.each(".squares a", "node.hash")) == episodes
    tab.click(".notice a")
    tab.shows("Step 2 of 4", "See the blame")
    tab.shows("2 buy item='pear' ▼", within="#steps")


def test_an_episodes_resume_command_runs_and_joins_the_tree(tab, studies, tmp_path):
    batch = shutil.copytree(studies.parent / "study", tmp_path / "study")
    address = "#run=runs/market.control.1&step=2"
    words = tab.open(write_page(batch), address).text(".command")
    subprocess.run(["sh", "-c", words], env=os.environ | {"PATH": "/usr/bin:/bin"}, check=True)
    tab.open(write_page(batch), address).shows("scripted from step 2", within="#tree")
    tab.open(batch / "view.html").shows("12 episodes")


def test_many_runs_are_loaded_on_demand(tab, studies, tmp_path):
    scripts = studies.with_name("view_runs")
    assert len(list(scripts.glob("*.js"))) > MOST_RUNS_IN_THE_PAGE
    assert "Buy three of the cheapest" not in studies.read_text()
    alone = shutil.copy(studies, tmp_path)
    tab.open(alone, "#study=study").shows("50.0% [18.8%, 81.2%]")
    tab.open(alone, "#run=lost").shows('is missing. Reload, or run "forkenv view" again.')


def test_viewing_again_writes_only_the_runs_that_changed(studies, tmp_path):
    for name in ("study", "damaged"):
        shutil.copytree(studies.parent / name, tmp_path / name)

    def written():
        write_page(tmp_path)
        return {(file.name, file.stat().st_mtime_ns) for file in tmp_path.glob("view_runs/*.js")}

    before = written()
    write(tmp_path / "study/runs/market.control.0/result.json", "{")
    after = written()
    assert (len(before - after), len(after - before), len(after)) == (1, 1, 24)


@pytest.fixture(scope="module")
def factorial(tmp_path_factory):
    """Two tasks, three factors with long names, and one level that changes the prompt."""
    folder = tmp_path_factory.mktemp("factorial")
    factors = """
        held_fixed = ["prompt"]
        environment.driver = "memory-structured"
        environment.options.state = { sold = true }
        task.verify = [{ type = "state", path = "sold", equals = true }]
        factors.the_price_of_pears = { true = [], far_too_cheap = [] }
        factors.the_price_of_apples = { true = [], far_too_cheap = [] }
        factors.time_that_is_left = { true = [], short = [{ type = "edit_prompt", after = "Go." }] }
    """
    write(folder / "study/env.toml", factors)
    write(folder / "agent.py", TUNED)
    for task in "ab":
        write(folder / f"study/tasks/{task}.toml", "task.max_steps = 1")
    options = ["--agent-option", "heat=0.5", "--agent-option", 'key="sesame"']
    agent = ["--agent", "agent.py:Tuned", *options, "--workers", 1]
    ran = command("forkenv", "batch", "study", *agent, "--seeds", 7, "--out", "out", cwd=folder)
    assert ran.returncode == 0, ran.stderr
    return write_page(folder / "out")


def test_a_wide_study_fits_and_says_what_its_figures_lack(tab, factorial):
    tab.resize(1280, 900)
    tab.open(factorial).shows("heat = 0.5", "key #", "these tasks: [", "Not held fixed: prompt.")
    assert "sesame" not in factorial.read_text() + factorial.with_name("batch.json").read_text()
    assert not any(tab.each(".table:has(.plot)", "node.scrollWidth > node.clientWidth"))
    tab.click("summary", "Not held fixed")
    tab.click(".notice a", "a, seed 0")
    tab.shows("They first part at step 0, in the instruction")


def test_a_long_list_keeps_its_place_and_the_focus(tab, factorial):
    tab.open(factorial).click("button.sort", "seed")
    tab.press("Enter")
    tab.shows("seed ↓")
    tab.click("button", "Show more")
    tab.click("#episodes tr:last-child a")
    tab.shows("Step 0 of")
    tab.evaluate("history.back()")
    tab.wait_until(f"document.querySelectorAll({SHOWN!r}).length === 112")
    assert 0 < tab.each(SHOWN, "node.getBoundingClientRect().top")[-1] < 900
