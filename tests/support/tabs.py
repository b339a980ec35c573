"""A tab of Chromium or of Firefox, for tests of a page that must work in both.

Playwright cannot drive Debian's Firefox, so that one is driven over WebDriver BiDi.
"""

import base64
import contextlib
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from forkenv import spawn
from support import need

BROWSERS = ("chromium", "firefox")
_WEBDRIVER_KEYS = {
    "Enter": "\ue007",
    "Escape": "\ue00c",
    "End": "\ue010",
    "Home": "\ue011",
    "ArrowLeft": "\ue012",
    "ArrowRight": "\ue014",
    "ArrowDown": "\ue015",
}
_FIND = """(selector, text) =>
    [...document.querySelectorAll(selector)].find((node) => node.textContent.includes(text))"""


class Tab:
    """`trouble` collects failed scripts, and whatever was asked of a network."""

    def open(self, page, address=""):
        self.go_to("about:blank")
        self.go_to(Path(page).absolute().as_uri() + address)
        self.wait_until("document.querySelector('main').children.length")
        return self

    def each(self, selector, expression="node.textContent"):
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map((node) => {expression})")

    def text(self, selector="main"):
        """What a reader sees in these elements, with each run of white space as one space."""
        return " ".join(" ".join(self.each(selector, "node.innerText")).split())

    def wait_until(self, expression):
        self._wait(lambda: self.evaluate(f"Boolean({expression})"), lambda: expression)

    def shows(self, *words, within="main"):
        def missing():
            text = self.text(within)
            return [one for one in words if one not in text]

        self._wait(lambda: not missing(), lambda: f"{missing()} not in {self.text(within)!r}")

    def click(self, selector, text="", then=()):
        """`then` are keys to press with no pause after the click."""
        found = f"({_FIND})({json.dumps(selector)}, {json.dumps(text)})"
        self.wait_until(found)
        # A picture that is still loading would move what is below it.
        self.wait_until("[...document.images].every((image) => image.complete)")
        self.evaluate(f"{found}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{found}.getClientRects()[0]")
        self.act((round(box["x"] + box["width"] / 2), round(box["y"] + box["height"] / 2)), then)

    def press(self, *keys):
        self.act(None, keys)

    def choose(self, label, text):
        """Pick an option of a menu, whose list is no part of the page."""
        option = f"({_FIND})({json.dumps(f'select[aria-label={label!r}] option')}, {text!r})"
        choice = "(one.selected = true) && one.parentNode.dispatchEvent(new Event('change'))"
        self.evaluate(f"((one) => {choice})({option})")

    def _wait(self, condition, complaint):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, f"{complaint()}; trouble: {self.trouble}"
            time.sleep(0.02)


class ChromiumTab(Tab):
    def __init__(self, page):
        self._page, self.trouble = page, []
        page.on("pageerror", lambda error: self.trouble.append(str(error)))
        page.on("request", self._note_request)

    def _note_request(self, request):
        if not request.url.startswith("file:"):
            self.trouble.append(request.url)

    def go_to(self, url):
        self._page.goto(url)

    def evaluate(self, expression):
        return json.loads(self._page.evaluate(f"JSON.stringify(({expression}) ?? null)"))

    def act(self, point, keys):
        if point:
            self._page.mouse.click(*point)
        for key in keys:
            self._page.keyboard.press(key)

    def resize(self, width, height):
        self._page.set_viewport_size({"width": width, "height": height})

    def screenshot(self):
        return self._page.screenshot()


class FirefoxTab(Tab):
    def __init__(self, relay):
        self._relay, self._ids, self.trouble = relay, itertools.count(1), []
        self._call("session.new", capabilities={})
        self._call("session.subscribe", events=["log.entryAdded"])
        self._context = self._call("browsingContext.create", type="tab")["context"]

    def _call(self, method, **parameters):
        command = {"id": next(self._ids), "method": method, "params": parameters}
        print(json.dumps(command), file=self._relay.stdin, flush=True)
        for message in map(json.loads, self._relay.stdout):
            if message["type"] == "event":
                self.trouble.append(message["params"]["text"])
            else:
                assert message["type"] == "success", message
                return message["result"]
        raise AssertionError("Firefox has gone")

    def go_to(self, url):
        self._call("browsingContext.navigate", context=self._context, url=url, wait="complete")

    def evaluate(self, expression):
        answer = self._call(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
        )
        assert answer["type"] == "success", answer["exceptionDetails"]["text"]
        return json.loads(answer["result"]["value"])

    def act(self, point, keys):
        pointer = []
        if point:
            pointer.append({"type": "pointerMove", "x": point[0], "y": point[1]})
            pointer += [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]
        keyboard = [{"type": "pause"} for _ in pointer]
        for key in keys:
            value = _WEBDRIVER_KEYS.get(key, key)
            keyboard += [{"type": kind, "value": value} for kind in ("keyDown", "keyUp")]
        sources = [
            {"type": "pointer", "id": "mouse", "actions": pointer},
            {"type": "key", "id": "keyboard", "actions": keyboard},
        ]
        self._call("input.performActions", context=self._context, actions=sources)

    def resize(self, width, height):
        viewport = {"width": width, "height": height}
        self._call("browsingContext.setViewport", context=self._context, viewport=viewport)

    def screenshot(self):
        answer = self._call("browsingContext.captureScreenshot", context=self._context)
        return base64.b64decode(answer["data"])


@contextlib.contextmanager
def open_tab(browser, scratch):
    if browser == "chromium":
        need("chromium-headless-shell")
        with sync_playwright() as playwright:
            program = shutil.which("chromium-headless-shell")
            yield ChromiumTab(playwright.chromium.launch(executable_path=program).new_page())
        return
    need("firefox-esr", "unshare", "ip")
    script = Path(__file__).with_name("firefox_relay.py")
    words = ["unshare", "--map-root-user", "--net", sys.executable, "-P", str(script), str(scratch)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    relay = spawn(words, env=os.environ | {"HOME": str(scratch)}, **pipes)
    try:
        yield FirefoxTab(relay)
    finally:
        relay.stop()
