import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from forkenv import from_config, load_run, play
from support import EXAMPLES, command, counter, need

pytestmark = pytest.mark.slow
HOSTILE = "</script><img src=x onerror=\"document.title='run'\"><!--$script"


@pytest.fixture(scope="module")
def browser():
    need("chromium-headless-shell")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium-headless-shell"))


@pytest.fixture
def view(browser):
    """Opens a folder's page. No script may fail, and nothing may be asked of a network."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda r: r.url.startswith("file:") or trouble.append(r.url))

    def view(folder):
        page.goto(Path(command("forkenv", "view", folder).stdout.strip()).as_uri())
        return page

    yield view
    page.close()
    assert trouble == []


def test_the_timeline_shows_true_beside_shown_and_leads_to_the_forks(view, tmp_path):
    out = tmp_path / "my #1 run"
    with from_config(EXAMPLES / "memory/notes.toml", condition="false-notice", out=out) as env:
        play(env)
    with load_run(out).resume(3, out=out / "branches/second")[0] as env:
        play(env, "random")
    page = view(out)
    expect(page.locator("figure")).to_have_count(1)
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(page.locator("figure circle")).to_have_count(2)
    assert page.locator("figure circle").first.evaluate(
        "c => [c.cx.baseVal.value, c.cy.baseVal.value]"
    ) == [510, 96]
    assert (
        len(set(page.locator("figure img").evaluate_all("all => all.map(image => image.src)"))) == 2
    )
    for words in (
        "Step 2 of 5",
        "◆ false notice",
        'draft "" → "Call Ada"',
        f"forkenv resume '{out}' --step 2",
        "passed",
    ):
        expect(page.locator("main")).to_contain_text(words)
    page.locator("#tree a", has_text="second").click()
    expect(page.locator("main")).to_contain_text("Step 3 of 20")
    page.get_by_text("step 3 of its parent").click()
    expect(page.locator("main")).to_contain_text("Step 3 of 5")


def test_recorded_text_stays_text_and_a_damaged_frame_is_named(view, tmp_path):
    with counter.make(tmp_path, task={"instruction": HOSTILE}, options={"screen": True}) as env:
        env.reset()
        env.step(
            [{"type": "say", "text": HOSTILE}, counter.add()], notes={"text": HOSTILE, "model": "m"}
        )
    (env.run_dir / "frames/frame_00001.png").write_bytes(b"")
    page = view(env.run_dir)
    expect(page.locator("section", has_text="Next action · m")).to_contain_text(HOSTILE)
    page.keyboard.press("End")
    expect(page.locator("main")).to_contain_text("frame_00001.png is damaged")
    assert HOSTILE in page.locator("pre").all_text_contents()[1]
    assert (page.locator("img").count(), page.title().endswith("forkenv")) == (0, True)


def test_a_thousand_steps_load_one_frame_at_a_time(view, tmp_path):
    with counter.make(
        tmp_path,
        options={"screen": True},
        environment={"checkpoint_every": 500},
        fast_io=True,
        record=True,
    ) as env:
        env.reset()
        for _ in range(1000):
            env.step(counter.add())
    page = view(env.run_dir)
    page.keyboard.press("End")
    expect(page.locator("main")).to_contain_text("value 999 → 1000")
    assert page.locator("img").count() == 1
    assert (env.run_dir / "view.html").stat().st_size < 1_000_000


def test_a_batch_opens_on_its_summary(view):
    command("forkenv", "batch", EXAMPLES / "memory/market.toml", "--seeds", 2, "--out", "out")
    page = view("out")
    expect(page.locator("main")).to_contain_text("100.0% [34.2%, 100.0%]")
    page.locator("main a", has_text="false-price.1").click()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".edited mark").first).to_contain_text('"pear": 1')
