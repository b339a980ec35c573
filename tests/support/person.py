"""`forkenv record` as a process, and someone at a real window who uses its page."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
import urllib.request

from playwright.sync_api import expect, sync_playwright

from forkenv import spawn
from support import need, xvfb

WINDOW = (1300, 800)


class Recording:
    def __init__(self, process):
        self.process, self.said = process, ""
        while " at http:" not in self.said:
            line = process.stderr.readline()
            assert line, self.said
            self.said += line
        self.address = self.said.split()[-1]

    def ask(self, name, **request):
        """What the page would send."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.address + name, json.dumps(request).encode()) as response:
            return json.load(response)

    def act(self, type, **fields):
        return self.ask("act", actions=[{"type": type, **fields}])

    def wait(self):
        """The exit status. After this there are `toml`, `actions` and `run_dir`."""
        self.toml = self.process.stdout.read()
        self.said += self.process.stderr.read()
        assert "Traceback" not in self.said, self.said
        self.actions = tomllib.loads(self.toml)["actions"]
        self.run_dir = self.said.partition("\nrun: ")[2].splitlines()[0]
        return self.process.wait()


@contextlib.contextmanager
def recording(*arguments, opens=False, command="record"):
    words = [sys.executable, "-m", "forkenv", command, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    process = spawn(words if opens else [*words, "--no-open"], **pipes)
    try:
        yield Recording(process)
    finally:
        process.stop()


class Person:
    """All input goes through the X server's XTest. Playwright only reads the page."""

    def __init__(self, page, display):
        self.page, self._display = page, display

    def xdotool(self, *words):
        environment = os.environ | {"DISPLAY": self._display, "LC_ALL": "C.UTF-8"}
        subprocess.run(["xdotool", *map(str, words)], env=environment, check=True)

    def open(self, address):
        self.page.goto(address)
        expect(self.page.locator("#count")).to_contain_text("Step")

    def sees_step(self, number):
        expect(self.page.locator("#steps li")).to_have_count(number)
        expect(self.page.locator("body")).not_to_have_attribute("aria-busy", "true")

    def at(self, x, y):
        """The words that move the pointer to a pixel of the world's screen."""
        screen = self.page.locator("#screen")
        box = screen.bounding_box()
        scale = box["width"] / screen.evaluate("image => image.naturalWidth")
        return self._at_page(box["x"] + (x + 0.5) * scale, box["y"] + (y + 0.5) * scale)

    def click(self, x, y):
        self.xdotool(*self.at(x, y), "click", 1)

    def click_control(self, name):
        """Something in the world's browser, which a person would find by its words."""
        controls = self.page.evaluate(
            "async () => (await import('./world.js')).world.screen.controls"
        )
        ((x, y, width, height),) = [one["boxes"][0] for one in controls if one["name"] == name]
        self.click(x + width // 2, y + height // 2)

    def click_ours(self, selector):
        box = self.page.locator(selector).bounding_box()
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        self.xdotool(*self._at_page(*middle), "click", 1)

    def type(self, text):
        self.xdotool("type", "--delay", 30, text)

    def press(self, keys):
        self.xdotool("key", keys)

    def _at_page(self, x, y):
        left, top = self.page.evaluate(
            "[screenX + (outerWidth - innerWidth) / 2, screenY + outerHeight - innerHeight]"
        )
        return "mousemove", round(left + x), round(top + y)


@contextlib.contextmanager
def person_at_a_window():
    need("chromium", "xdotool")
    expect.set_options(timeout=120_000)
    with xvfb(*WINDOW) as display, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            headless=False,
            env=os.environ | {"DISPLAY": display},
            args=["--window-position=0,0", f"--window-size={WINDOW[0]},{WINDOW[1]}"],
        )
        yield Person(browser.new_page(no_viewport=True), display)
