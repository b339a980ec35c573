"""A step and a warm reset of the `miniwob` driver, beside BrowserGym 0.14.3 and bare DevTools.

Both sides get the same Chromium binary, the same pages from a loopback server, and a 332x214
viewport drawn at BrowserGym's scale of 1.5. Our browser draws without a frame-rate limit, so
BrowserGym's is started without one too.

At every step BrowserGym extracts a screenshot as an array, the DOM, an accessibility tree, the box
and visibility of each element, and the tabs. Our side extracts the nearest that it has: the
screenshot as an array, the HTML, the pruned HTML, the outline, the marked screenshot (for which it
finds the box and visibility of each usable element), and the tabs. What still differs: BrowserGym
takes Chromium's own accessibility tree and a layout snapshot of every node, which are larger.

A step clicks, by its id, an element that does not end the episode. Ours is settled and not
recorded, since BrowserGym keeps no record. BrowserGym runs with its default waits, and again with
`pre_observation_delay` and `slow_mo` at zero. It pins an old Playwright, so it runs in a process
and a virtual environment of its own and times itself.

A warm reset follows an episode, during which our driver has loaded the next page in the background
(it does from an environment's second reset on). That moves work and does not remove it, so a reset
that comes straight after another, and has to wait for that load, is reported too.

The bare figure is a press, a release and a fast PNG over DevTools, in a browser started as ours is:
no element lookup, waiting, decoding, DOM or tree. All sides take turns, and each ratio is the
median of the ratios of those turns.
"""

import base64
import contextlib
import json
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

# The role to click on each page, from a small form to jQuery UI widgets.
PAGES = {
    "click-checkboxes": "checkbox",
    "enter-text": "textbox",
    "click-tab-2": "tab",
    "book-flight": "textbox",
}
VIEWPORT, SCALE = (332, 214), 1.5
STEPS, RESETS = 6, 2
OBSERVE = ["screen", "marked_screen", "html", "pruned_html", "accessibility", "structured"]


def serve_as_peer(chromium, base_url, waits):
    """Runs in BrowserGym's environment: a command in on each line, and its seconds out."""
    import logging

    import browsergym.miniwob  # noqa: F401
    import gymnasium
    from playwright.sync_api import BrowserType

    logging.disable(logging.WARNING)
    # Its chat window is a second browser, which takes no options, and its page asks for web fonts.
    launch, offline = BrowserType.launch, "--host-resolver-rules=MAP * ~NOTFOUND,EXCLUDE 127.0.0.1"
    switches = [offline, "--disable-frame-rate-limit", "--disable-gpu"]
    BrowserType.launch = lambda self, **options: launch(
        self, **options | {"executable_path": chromium, "args": options.get("args", []) + switches}
    )
    options = {} if waits == "default" else {"pre_observation_delay": 0, "slow_mo": 0}
    env = target = None
    for line in sys.stdin:
        verb, page = line.split()
        if verb == "open":
            if env:
                env.close()
            task = {"base_url": base_url}
            env = gymnasium.make(f"browsergym/miniwob.{page}", task_kwargs=task, **options)
        started = time.perf_counter()
        seen, *rest = env.step(f"click('{target}')") if verb == "step" else env.reset(seed=0)
        seconds = time.perf_counter() - started
        assert not seen["last_action_error"] and not (verb == "step" and rest[1]), seen
        assert seen["screenshot"].shape[:2] == (321, 498)
        nodes = seen["axtree_object"]["nodes"]
        target = next(n["browsergym_id"] for n in nodes if n["role"]["value"] == PAGES[page])
        print(json.dumps(seconds), flush=True)
    env.close()


def peer_python():
    from forkenv.kit import cache_dir

    home = cache_dir("benchmarks") / "browsergym-0.14.3"
    if not (home / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        install = [home / "bin/pip", "install", "--quiet", "browsergym-miniwob==0.14.3"]
        subprocess.run(install, check=True)
        (home / "ready").touch()
    return home / "bin/python"


@contextlib.contextmanager
def peer(chromium, base_url, waits):
    from forkenv import spawn

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    child = spawn([peer_python(), __file__, chromium, base_url, waits], **pipes)

    def ask(verb, page):
        print(verb, page, file=child.stdin, flush=True)
        return json.loads(child.stdout.readline())

    try:
        yield ask
        child.stdin.close()
        child.wait(60)
    finally:
        child.stop()


@contextlib.contextmanager
def bare(chromium):
    from playwright.async_api import async_playwright

    from forkenv.kit import LoopThread
    from forkenv_playwright.chromium.launching import launch

    async def start():
        playwright = await async_playwright().start()
        browser = await launch(playwright, chromium, [], headless=True, scale=SCALE, still=True)
        viewport = dict(zip(("width", "height"), VIEWPORT, strict=True))
        page = await browser.new_page(viewport=viewport, device_scale_factor=SCALE)
        return playwright, page, await page.context.new_cdp_session(page)

    async def open_page(url, role):
        await page.goto(url)
        await page.evaluate("core.EPISODE_MAX_TIME = 1e6; core.startEpisodeReal()")
        box = await page.get_by_role(role).first.bounding_box()
        spot.update(x=box["x"] + box["width"] / 2, y=box["y"] + box["height"] / 2)

    async def step():
        for kind in ("mousePressed", "mouseReleased"):
            await devtools.send("Input.dispatchMouseEvent", spot | {"type": kind})
        shot = await devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})
        base64.b64decode(shot["data"])

    thread, spot = LoopThread("bare"), {"button": "left", "clickCount": 1}
    playwright, page, devtools = thread.run(start())
    try:
        yield lambda *where: thread.run(open_page(*where)), lambda: thread.run(step())
    finally:
        thread.run(playwright.stop())
        thread.close()


def main():
    import numpy
    from forkenv_miniwob.pages import html_folder

    from forkenv import from_config
    from forkenv_playwright.chromium.launching import find_chromium
    from forkenv_playwright.network.folder_server import FolderServer
    from support.bench import Report, ms, timed

    manifest = Path(__file__).parents[2] / "contrib_drivers/miniwob/examples/login-user.toml"
    chromium, steps, resets = find_chromium(None, headless=True), [], []
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(contextlib.closing(FolderServer(html_folder())))
        base_url = f"http://127.0.0.1:{server.port}/miniwob/"
        default = stack.enter_context(peer(chromium, base_url, "default"))
        no_waits = stack.enter_context(peer(chromium, base_url, "zero"))
        open_bare, bare_step = stack.enter_context(bare(chromium))
        for page, role in PAGES.items():
            options = {"page": page, "viewport": list(VIEWPORT), "device_scale_factor": SCALE}
            overrides = {"environment": {"options": options, "observe": OBSERVE}}
            with from_config(manifest, None, overrides, fast_io=True, record=False) as env:
                env.reset(1)
                seen = env.reset(0)
                assert seen["screen"]["resolution"] == [498, 321]
                target = re.search(rf"\[(\w+)\] {role}\b", seen["accessibility"])[1]

                def our_step(env=env, target=target):
                    click = {"type": "click_element", "id": target}
                    seen, _, done, info = env.step(click, settle=True)
                    assert numpy.asarray(seen["screen"]["image"]).shape[:2] == (321, 498)
                    assert info["action_result"]["ok"] and not done

                default("open", page), no_waits("open", page)
                open_bare(f"{base_url}{page}.html", role)
                for index in range(STEPS + 1):
                    ours, floor = timed(our_step), timed(bare_step)
                    turn = ours, default("step", page), no_waits("step", page), floor
                    if index:  # The first warms every side up.
                        steps.append(turn)
                for _ in range(RESETS):
                    ours = timed(lambda env=env: env.reset(0))
                    at_once = timed(lambda env=env: env.reset(0))
                    time.sleep(1.5)  # Our work in the background must not slow the peer.
                    resets.append((ours, default("reset", page), at_once))

    report = Report(f"The browser beside BrowserGym 0.14.3, on {', '.join(PAGES)}")

    def add(work, turns, over, under, **target):
        ratio = statistics.median(turn[over] / turn[under] for turn in turns)
        medians = (statistics.median(turn[side] for turn in turns) for side in (over, under))
        report.add(work, ratio, ms(*medians), **target)

    add("step: BrowserGym's default / ours", steps, 1, 0, at_least=6)
    add("step: BrowserGym without waits / ours", steps, 2, 0, at_least=4)
    add("warm reset: BrowserGym's default / ours", resets, 1, 0, at_least=10)
    add("reset straight after a reset: BrowserGym's / ours", resets, 1, 2)
    add("step: ours / a bare click and screenshot", steps, 0, 3)
    report.print()


if __name__ == "__main__":
    if sys.argv[1:]:
        serve_as_peer(*sys.argv[1:])
    else:
        main()
