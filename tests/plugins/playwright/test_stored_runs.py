"""Runs that earlier releases recorded. They hold no pixels, so any Chromium can prove them."""

import shutil
from pathlib import Path

import pytest

from forkenv import from_config, load_run
from support import write
from support.browser import need_chromium

need_chromium()
pytestmark = pytest.mark.slow
SUBCLASSES = """
    import attrs
    from forkenv import hookimpl
    from forkenv_playwright.driver import Playwright

    @attrs.define(eq=False, kw_only=True)
    class Plain(Playwright):
        @hookimpl
        def reset(self, seed, workdir, edit_response):
            return super().reset(seed, workdir, edit_response)

    @attrs.define(eq=False, kw_only=True)
    class PassingOn(Playwright):
        @hookimpl
        def reset(self, seed, workdir, edit_response, observe, run_format, volatile):
            return super().reset(seed, workdir, edit_response, observe, run_format, volatile)
"""


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("stored_runs"), tmp_path / "stored")


@pytest.mark.parametrize("run_format", [1, 2])
def test_a_stored_run_opens_whole_and_resumes(stored, run_format):
    run = load_run(stored / f"format_{run_format}")
    assert (run.header.format, run.problems(), len(run.steps)) == (run_format, [], 7)
    # Step 6 opens a tab, to which a busy Chromium sometimes sends a mouse move of its own.
    stray_move = {"environment": {"volatile": [{"state": "custom.mousemove"}]}}
    for step, overrides in ((5, None), (6, stray_move)):  # A replay plays the steps before, too.
        env, _ = run.resume(step, manifest_dir=stored, record=False, overrides=overrides)
        with env:
            assert env.proof.level == "verified"


@pytest.mark.parametrize("name", ["Plain", "PassingOn"])
def test_a_subclass_is_old_only_for_an_old_run(stored, name):
    write(stored / "drivers.py", SUBCLASSES)
    for file in (stored / "task.toml", stored / "format_1/run.json"):
        file.write_text(file.read_text().replace('"playwright"', f'"drivers.py:{name}"'))
    env, _ = load_run(stored / "format_1").resume(1, manifest_dir=stored, record=False)
    with env:
        assert (env.proof.level, "[6]" in env.world.state()["forms"]) == ("verified", True)
        env.reset(0)
        assert "input[0]" in env.world.state()["forms"]


def test_a_new_run_lists_every_row_unless_its_table_is_summarized(stored):
    def orders(**server):
        overrides = {"environment": {"options": {"server": server}}}
        with from_config(stored / "task.toml", overrides=overrides, record=False) as env:
            env.reset(0)
            return env.world.state()["server"]["shop_db"]["orders"]

    assert orders() == [{"cents": cents} for cents in range(1001)]
    assert orders(summarized_tables=["orders"])["rows"] == 1001
