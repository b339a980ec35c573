"""The `playwright` driver. Other browser drivers may subclass it: see `run_script` and `read`."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import attrs
from playwright.async_api import Error

from forkenv import (
    ActionResult,
    DriverError,
    EditResponse,
    Observation,
    RequirementError,
    Traits,
    hookimpl,
)
from forkenv.actions import Wait
from forkenv.kit import LoopThread, suggest
from forkenv_playwright.actions import OWN_ACTIONS
from forkenv_playwright.app_server import AppServer
from forkenv_playwright.browser import RunningBrowser
from forkenv_playwright.chromium import find_chromium
from forkenv_playwright.folder_server import FolderServer
from forkenv_playwright.hosts import SITE
from forkenv_playwright.options import Options
from forkenv_playwright.session import Interrupted

T = TypeVar("T")


@attrs.define(eq=False, kw_only=True)
class Playwright(Options):
    """A real Chromium. Sessions resume by replay, with seeded randomness and a controlled clock."""

    _thread: LoopThread | None = attrs.field(init=False, default=None)
    _chromium: RunningBrowser = attrs.field(init=False, factory=RunningBrowser)
    _app: AppServer | None = attrs.field(init=False, default=None)
    _started: contextlib.ExitStack = attrs.field(init=False, factory=contextlib.ExitStack)

    @hookimpl
    def capabilities(self) -> set[str]:
        seen = ("visual", "text", "html", "accessibility", "structured")
        return {
            *(f"{kind}_observation" for kind in seen),
            *(f"{kind}_action" for kind in ("pointer", "keyboard", "browser")),
            "state_inspection",
            *(() if self.start_url.startswith("data:") else ["navigation_response"]),
        }

    @hookimpl
    def actions(self) -> dict[str, type]:
        return OWN_ACTIONS | ({"wait": Wait} if self.is_controlled else {})

    @hookimpl
    def traits(self) -> Traits:
        return Traits(
            modalities=("screen", "accessibility", "structured", "text", "html"),
            observe=("screen", "accessibility", "structured"),
            restore="replay" if self.is_closed else None,
            side_effects=None
            if self.is_closed
            else "its pages reach servers that it did not start",
        )

    @hookimpl
    def preflight(self) -> None:
        find_chromium(self.browser, self.headless)
        if self.serve and self.start_url.startswith(SITE):
            page = re.sub("/$", "/index.html", unquote(urlsplit(self.start_url).path))[1:]
            if not (self.serve / page).exists():
                hint = suggest(page, [path.name for path in self.serve.glob("*.html")])
                raise RequirementError(f'options.url: {self.serve} has no "{page}". {hint}')

    @hookimpl
    def reset(self, seed: int, workdir: Path, edit_response: EditResponse | None) -> str | None:
        if not self._chromium.is_alive:
            self._start(workdir)
        if self._app:
            self._run(self._chromium.end_episode())  # Its pages must not reach the new server.
            self._app.restart(seed)
        self._run(self._chromium.begin_episode(seed, edit_response))
        return None

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        return self._run(self._chromium.observe(modalities))

    @hookimpl
    def act(self, action: Any) -> ActionResult:
        result = self._run(self._chromium.episode.actor.act(action))
        if self._app:
            self._app.check()
        return result

    @hookimpl
    def settle(self, timeout: float) -> bool:
        return self._run(self._chromium.episode.actor.settle(timeout))

    @hookimpl
    def state(self) -> dict[str, Any]:
        state = self._run(self._chromium.episode.observer.state())
        return state | ({"server": self._app.state()} if self._app else {})

    @hookimpl
    def close(self) -> None:
        self._started.close()
        self._thread, self._app, self._chromium = None, None, RunningBrowser()

    def run_script(self, script: str, argument: Any = None) -> None:
        """Run the driver's own JavaScript in the current page, as an action: time then passes."""
        episode = self._chromium.episode
        page = episode.session.tabs.current.page
        result = self._run(episode.actor.take_turn(lambda: page.evaluate(script, argument)))
        if result.error:
            raise DriverError(f"a script of the driver did not finish: {result.error}")

    def read(self, script: str) -> Any:
        """The value of JavaScript that changes nothing; None while a dialog holds the page up."""
        tabs = self._chromium.episode.session.tabs
        with contextlib.suppress(Interrupted):
            return self._run(
                self._chromium.episode.observer.look(lambda: tabs.current.page.evaluate(script))
            )
        return None

    def _start(self, workdir: Path) -> None:
        self.close()
        site: AppServer | FolderServer | None = None
        if self.server:
            site = self._app = AppServer(self.server, workdir)
        elif self.serve:
            site = FolderServer(self.serve)
        if site:
            self._started.callback(site.close)
        # On a thread of its own, Playwright works whether or not the caller runs an event loop.
        self._thread = thread = LoopThread("forkenv-playwright")
        self._started.callback(thread.close)
        self._started.callback(lambda: thread.run(self._chromium.close()))
        self._run(self._chromium.start(self, site.port if site else None))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        assert self._thread, "reset comes first"
        try:
            return self._thread.run(work)
        except Error as error:
            raise self._thread.run(self._chromium.explain(error)) from error
