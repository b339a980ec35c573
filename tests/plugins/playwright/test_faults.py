import asyncio
import contextlib
import gc
import os
import signal
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from forkenv import DriverError, from_config, load_run
from support import CYCLES, EXAMPLES, alive, descendants, eventually, need, write
from support.browser import Visit, browser_env, need_chromium

need_chromium()
pytestmark = pytest.mark.slow


def is_the(part, process):
    words = ""
    with contextlib.suppress(psutil.NoSuchProcess):
        words = " ".join(process.cmdline())
    return {
        "browser": "--remote-debugging-pipe" in words and "--type=" not in words,
        "tab": "--type=renderer" in words,
        "playwright": "run-driver" in words,
        "server": words.endswith("shop.py"),
    }[part]


def kill(part, among):
    for process in [process for process in alive(among) if is_the(part, process)]:
        process.kill()


@pytest.mark.parametrize("part", ["browser", "tab", "playwright"])
def test_a_crash_in_mid_step_is_a_clear_error_and_the_record_opens(web, tmp_path, part):
    others = set(descendants())

    def crash():
        kill(part, set(descendants()) - others)
        return web.never()

    web.pages |= {"/": "<input><a href=/crash>Go</a>", "/crash": crash}
    with browser_env(tmp_path, url=web.url) as env:
        page = Visit(env)
        page.do("fill", selector="input", text="kept")
        ours = set(descendants()) - others
        with pytest.raises(DriverError, match="crashed"):
            page.click("a")
        run = load_run(env.run_dir)
        assert (run.steps.last, run.result.reason, run.problems()) == (1, "error", [])
        eventually(lambda: not alive(ours))
        assert Visit(env).text == "Go"


@pytest.mark.parametrize("browser", ["chromium-headless-shell", "chromium"])
def test_a_killed_browser_leaves_no_profile(monkeypatch, browser):
    need(browser)
    others = set(descendants())
    with tempfile.TemporaryDirectory() as temporary:
        monkeypatch.setenv("TMPDIR", temporary)
        monkeypatch.setattr(tempfile, "tempdir", temporary)
        overrides = {"environment": {"options": {"browser": browser}}}
        with from_config(EXAMPLES / "shop", None, overrides, record=False) as env:
            env.reset(0)
            kill("browser", set(descendants()) - others)
        eventually(lambda: not list(Path(temporary).iterdir()))


def test_a_dead_application_server_is_an_error():
    others = set(descendants())
    with from_config(EXAMPLES / "shop", record=False) as env:
        env.reset(0)
        kill("server", set(descendants()) - others)
        with pytest.raises(DriverError, match=r"application server .* ended with status"):
            env.step(env.task.actions[0])


def test_a_page_in_an_endless_loop_is_an_error(web, tmp_path):
    web.pages["/"] = "<button onclick='for (;;);'>Hang</button>"
    tables = {"environment": {"settle_timeout_s": 0.1}}
    with browser_env(tmp_path, tables, url=web.url, action_timeout_s=3) as env:
        page = Visit(env)
        with pytest.raises(DriverError, match="has not answered"):
            page.click("button")


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_us(how):
    script = f"""
import forkenv, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with forkenv.from_config({str(EXAMPLES / "shop")!r}, record=False) as env:
    env.reset(0)
    print(flush=True)
    while True:
        env.reset(0)
"""
    with tempfile.TemporaryDirectory() as temporary:
        owner = subprocess.Popen(
            [sys.executable, "-c", script],
            env=os.environ | {"TMPDIR": temporary},
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        with owner, contextlib.ExitStack() as last:
            last.callback(owner.kill)
            assert owner.stdout.readline()
            started = descendants(owner.pid)
            assert any(is_the("browser", process) for process in alive(started))
            # Ctrl-C goes to the terminal's whole process group.
            os.killpg(owner.pid, how) if how == signal.SIGINT else owner.kill()
            owner.wait(60)
        eventually(lambda: not alive(started), 30)
        eventually(lambda: not list(Path(temporary).iterdir()), 30)


def test_starting_and_closing_leaks_nothing(tmp_path, monkeypatch):
    site = write(tmp_path / "site/index.html", "page").parent

    def cycle():
        with browser_env(tmp_path, record=False, serve=str(site)) as env:
            assert Visit(env).text == "page"

    def held():
        gc.collect()
        return len(alive(descendants())), threading.active_count(), psutil.Process().num_fds()

    with tempfile.TemporaryDirectory() as temporary:
        monkeypatch.setenv("TMPDIR", temporary)
        monkeypatch.setattr(tempfile, "tempdir", temporary)
        before = held()
        for _ in range(CYCLES):
            cycle()
        eventually(lambda: all(now <= was for now, was in zip(held(), before, strict=True)))
        assert not list(Path(temporary).iterdir())


def test_inside_a_running_loop_and_beside_asyncio_run(web, tmp_path):
    web.pages["/"] = "<button onclick='this.innerText++'>0</button>"

    async def as_in_a_notebook(env):
        page = Visit(env)
        page.click("button")
        return page

    with browser_env(tmp_path, url=web.url) as env:
        page = asyncio.run(as_in_a_notebook(env))
        page.click("button")
        assert asyncio.run(asyncio.sleep(0, page.text)) == "2"


def test_eight_at_a_time_each_with_its_own_shop():
    all_open = threading.Barrier(8, timeout=120)

    def shop(count):
        with from_config(EXAMPLES / "shop", fast_io=True, record=False) as env:
            env.reset(count)
            all_open.wait()
            seen, *_ = env.step([env.task.actions[0]] * count)
            return f'link "Cart ({count})"' in seen["accessibility"]

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(shop, range(1, 9)))
