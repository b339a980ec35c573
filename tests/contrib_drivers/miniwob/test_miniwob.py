import datetime
import json
import random
import re

import pytest

from forkenv import (
    ManifestError,
    RestoreDiverged,
    from_config,
    list_tasks,
    load_agent,
    load_run,
    play,
)
from forkenv_playwright.driver import Playwright
from support import ROOT, command
from support.browser import EVERYTHING, Visit, need_chromium

need_chromium()

EXAMPLE = ROOT / "contrib_drivers/miniwob/examples/login-user.toml"


def open_page(page, **keywords):
    overrides = {"environment": {"options": {"page": page}, "observe": EVERYTHING}}
    return from_config(EXAMPLE, None, overrides | {"task": {"max_steps": 30}}, **keywords)


class Player(Visit):
    """Knows only what an agent does: the instruction and the outline."""

    def said(self, pattern):
        return re.search(pattern, self.env.instruction)[1]

    def press(self, words):
        self.do("click_element", id=self.id_of(words))

    def enter(self, text, field="textbox"):
        self.do("fill", id=self.id_of(field), text=text)

    def submit(self):
        self.press('button "Submit"')


QUOTED = '"(.*?)"'


def click_button(p):
    p.press(f'button "{p.said(QUOTED)}"')


def click_link(p):
    p.press(f'clickable "{p.said(QUOTED)}"')


def click_checkboxes(p):
    for name in set(p.said("Select (.*) and click").split(", ")) - {"nothing"}:
        p.press(f'checkbox "{name}"')
    p.submit()


def click_dialog(p):
    p.press('button "Close"')


def click_tab(p):
    p.press(f'tab "{p.said("(Tab #.)")}"')


def choose_list(p):
    p.do("select", id=p.id_of("combobox"), value=p.said("Select (.*) from"))
    p.submit()


def enter_text(p):
    p.press("textbox")
    p.do("type", text=p.said(QUOTED))
    p.submit()


def enter_date(p):
    p.enter(f"{datetime.datetime.strptime(p.said('Enter (.*) as'), '%m/%d/%Y'):%Y-%m-%d}")
    p.submit()


def login_user(p):
    p.enter(p.said(f"username {QUOTED}"))
    p.enter(p.said(f"password {QUOTED}"), 'textbox "Password"')
    p.press('button "Login"')


def read_table(p):
    p.enter(re.search(rf'cell "{p.said("value of (.*) into")}"\n.*cell {QUOTED}', p.outline)[1])
    p.submit()


def use_autocomplete(p):
    p.enter(p.said(f"starts with {QUOTED}"))
    ending = re.search(f"ends with {QUOTED}", p.env.instruction)
    offers = re.findall(f"listitem {QUOTED}|clickable {QUOTED}", p.outline)
    offer = next(name for name in map("".join, offers) if not ending or name.endswith(ending[1]))
    p.do("click_element", id=re.search(rf'\[(\d+)\] \w+ "{re.escape(offer)}"', p.outline)[1])
    p.submit()


def simple_arithmetic(p):
    left, sign, right = re.search(r"(\d+) ([-+x]) (\d+)", p.outline).groups()
    left, right = int(left), int(right)
    p.enter(str({"+": left + right, "-": left - right, "x": left * right}[sign]))
    p.submit()


POLICIES = [
    click_button,
    click_link,
    click_checkboxes,
    click_dialog,
    click_tab,
    choose_list,
    enter_text,
    enter_date,
    login_user,
    read_table,
    use_autocomplete,
    simple_arithmetic,
]


@pytest.mark.slow
@pytest.mark.parametrize("policy", POLICIES)
def test_a_policy_that_reads_the_observation_solves_the_page(policy):
    with open_page(policy.__name__.replace("_", "-"), record=False) as env:
        for seed in (1, 2):
            policy(Player(env, seed))
            assert (env.result.reason, env.result.reward, env.result.passed) == (
                "terminated",
                1,
                True,
            )


@pytest.mark.slow
@pytest.mark.parametrize("lenient", [False, True])
def test_a_wrong_answer_that_earns_a_little_passes_only_on_request(lenient):
    options = {"page": "find-greatest", "partial_reward_passes": lenient}
    with from_config(EXAMPLE, overrides={"environment": {"options": options}}, record=False) as env:
        env.reset(1)
        cards = "[...document.querySelectorAll('.card')]"
        values = env.world.driver.read(f"{cards}.map(card => Number(card.textContent))")
        lowest = f".card:nth-child({values.index(min(values)) + 1})"
        env.step([{"type": "click_element", "selector": one} for one in (lowest, "#submit")])
        assert (env.result.score, env.result.passed) == (0.1, lenient)


@pytest.mark.slow
def test_a_wrong_answer_a_long_wait_and_an_easier_page():
    with open_page("enter-text", record=False) as env:
        player = Player(env, 1)
        first = env.instruction
        player.do("wait", seconds=60)  # The page's own limit of ten seconds is lifted.
        player.submit()
        assert (env.result.reward, env.result.passed, env.result.score) == (-1, False, 0)
        player = Player(env, 2)
        assert env.instruction != first
        player.do("goto", url="click-test.html")
        player.click("#sync-task-cover")
        player.click("#subbtn")
        assert not env.done and env.finish().passed is False


@pytest.mark.slow
@pytest.mark.parametrize("page", ["book-flight", "stock-market"])
def test_a_page_with_timers_resumes_after_random_actions(page, tmp_path):
    with open_page(page, out=tmp_path / "run") as env:
        play(env, load_agent(env, "random", {"steps": 5, "types": ["click", "type", "hover"]}))
    resumed, _ = load_run(env.run_dir).resume()
    with resumed:
        assert (resumed.proof.level, resumed.proof.ignored) == ("verified", ())
        assert resumed.instruction == env.instruction


MEDDLING = {
    "document.querySelector('#password').value = 'xx'": "state.forms.password",
    "localStorage.note = 1": "state.storage.local.note",
    "document.cookie = 'note=1'": "state.cookies.note",
    "caches.open('note')": "state.storage.caches",
    "WOB_RAW_REWARD_GLOBAL = 1": "state.custom.reward",
    "document.querySelector('#subbtn').style.color = 'red'": "screen",
}


@pytest.mark.slow
def test_one_change_behind_the_proofs_back_is_found(monkeypatch):
    honest = Playwright.run_script
    overrides = {"environment": {"settle_timeout_s": 0.1}}
    with from_config(EXAMPLE, None, overrides, record=False) as env:
        env.reset(0)
        env.step(env.task.actions[0])
        point = env.checkpoint()
        for script, field in random.Random(15).sample(list(MEDDLING.items()), 4):

            def meddle(driver, start, seed, script=script):
                honest(driver, f"async seed => {{ ({start})(seed); await ({script}) }}", seed)

            monkeypatch.setattr(Playwright, "run_script", meddle)
            with pytest.raises(RestoreDiverged) as raised:
                env.restore(point)
            assert field in raised.value.fields


@pytest.mark.slow
@pytest.mark.thorough
def test_the_example_runs_and_passes_the_conformance_check():
    assert json.loads(command("forkenv", "run", EXAMPLE, "--json").stdout)["reward"] == 1
    checked = command("integrate", "check", EXAMPLE, "--restore-points", 2)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_every_page_becomes_a_task(tmp_path):
    assert command("forkenv", "miniwob", tmp_path / "all").returncode == 0
    assert len(list_tasks(tmp_path / "all")) == 130
    from_config(tmp_path / "all", "tic-tac-toe").close()
    assert "is not empty" in command("forkenv", "miniwob", tmp_path / "all").stderr


def test_an_unknown_page_is_refused_with_the_nearest_name():
    with pytest.raises(ManifestError, match='Did you mean "click-button"'):
        open_page("clik-button")
