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
    Covered,
    DriverError,
    EditResponse,
    Observation,
    RequirementError,
    Settling,
    Traits,
    Volatile,
    hookimpl,
)
from forkenv.actions import Wait
from forkenv.kit import LoopThread, font_warning, suggest
from forkenv_playwright import old_runs
from forkenv_playwright.actions import OWN_ACTIONS
from forkenv_playwright.chromium.episodes import ResetRequest
from forkenv_playwright.chromium.launching import find_chromium
from forkenv_playwright.chromium.running import RunningBrowser
from forkenv_playwright.context.episode_context import DialogOpened
from forkenv_playwright.network.app_server import AppServer
from forkenv_playwright.network.folder_server import FolderServer
from forkenv_playwright.network.hosts import SITE
from forkenv_playwright.observing.observer import WITH_IDS
from forkenv_playwright.observing.state import NOT_COVERED
from forkenv_playwright.observing.volatile import locate
from forkenv_playwright.options import Options
from forkenv_playwright.parts import Parts
from forkenv_playwright.settings import LONG_WAIT_FACTOR

T = TypeVar("T")


@attrs.frozen
class _Told:
    """The arguments of a reset that a subclass need not pass on."""

    observe: tuple[str, ...] = WITH_IDS
    run_format: int | None = None
    volatile: tuple[Volatile, ...] = ()


@attrs.define(eq=False, kw_only=True)
class Playwright(Options):
    """A real Chromium. Episodes resume by replay, with seeded randomness and a controlled clock."""

    _thread: LoopThread | None = attrs.field(init=False, default=None)
    _chromium: RunningBrowser = attrs.field(init=False, factory=RunningBrowser)
    _app: AppServer | None = attrs.field(init=False, default=None)
    _parts: Parts = attrs.field(init=False, factory=Parts)
    _on_machine: bool = attrs.field(init=False, default=False)
    _told: _Told = attrs.field(init=False, factory=_Told)
    _started: contextlib.ExitStack = attrs.field(init=False, factory=contextlib.ExitStack)

    @hookimpl
    def capabilities(self) -> set[str]:
        seen = ("visual", "text", "html", "accessibility", "structured")
        capabilities = {
            *(f"{kind}_observation" for kind in seen),
            *(f"{kind}_action" for kind in ("pointer", "keyboard", "browser")),
            "state_inspection",
        }
        if not self.start_url.startswith("data:"):
            capabilities.add("navigation_response")
        return capabilities

    @hookimpl
    def actions(self) -> dict[str, type]:
        return OWN_ACTIONS | ({"wait": Wait} if self.is_controlled else {})

    @hookimpl
    def traits(self, machine: str = "local") -> Traits:
        usual = ("screen", "accessibility", "structured")
        outside = self._side_effects(machine)
        # Under the controlled clock an action has waited already. Otherwise the bound must leave
        # room for a long wait, so that a poll is named and not just timed out.
        bound = self.patience_s * (1 if self.is_controlled else LONG_WAIT_FACTOR + 1)
        return Traits(
            modalities=(*usual, "text", "html", "pruned_html", "marked_screen", "controls"),
            observe=usual,
            restore=None if outside else "replay",
            side_effects=outside,
            settle_timeout_s=bound,
            not_covered=NOT_COVERED + old_runs.NOT_COVERED,
            any_thread=True,
            start_time=self.clock_start if self.is_controlled else None,
        )

    # A subclass that overrides `preflight` or `reset` leaves these two, which fire just before.

    @hookimpl(specname="preflight", tryfirst=True)
    def _before_preflight(self, machine: str) -> None:
        self._on_machine = machine != "local"

    @hookimpl(specname="reset", tryfirst=True)
    def _before_reset(
        self, observe: tuple[str, ...], run_format: int, volatile: tuple[Volatile, ...]
    ) -> None:
        self._told = _Told(observe, run_format, volatile)

    @hookimpl
    def preflight(self) -> str | None:
        find_chromium(self.browser, self.headless)
        if self.serve and self.start_url.startswith(SITE):
            page = re.sub("/$", "/index.html", unquote(urlsplit(self.start_url).path))[1:]
            if not (self.serve / page).exists():
                hint = suggest(page, [path.name for path in self.serve.glob("*.html")])
                raise RequirementError(f'options.url: {self.serve} has no "{page}". {hint}')
        return font_warning()

    @hookimpl
    def reset(
        self,
        seed: int,
        workdir: Path,
        edit_response: EditResponse | None,
        observe: tuple[str, ...] | None = None,
        run_format: int | None = None,
        volatile: tuple[Volatile, ...] | None = None,
    ) -> str | None:
        parts = old_runs.parts_for(run_format or self._told.run_format)
        if not self._chromium.is_alive or parts is not self._parts:
            self._parts = parts
            self._start(workdir)
        if self._app:
            self._run(self._chromium.end_episode())  # Its pages must not reach the new server.
            self._app.restart(seed)
        observe = self._told.observe if observe is None else observe
        volatile = self._told.volatile if volatile is None else volatile
        start = ResetRequest(seed, edit_response is not None, observe, volatile)
        self._run(self._chromium.begin_episode(start, edit_response))
        return None

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        return self._run(self._chromium.observe(modalities))

    @hookimpl
    def act(self, action: Any, target: Any = None, hurried: bool = False) -> ActionResult:
        result = self._run(self._chromium.episode.runner.act(action, target, hurried))
        if self._app:
            self._app.check()
        return result

    @hookimpl
    def settle(self, timeout: float, patient: bool = False) -> Settling:
        return self._run(self._chromium.episode.runner.settle(timeout, patient))

    @hookimpl
    def state(self) -> dict[str, Any]:
        return self._run(self._chromium.episode.state.read(omit=[])) | self._server_state()

    @hookimpl
    def locate(self, rules: tuple[Volatile, ...], observe: tuple[str, ...]) -> Covered:
        covered = self._run(locate(self._chromium.episode, rules, observe))
        if "state" not in covered.blanked:
            return covered
        state = covered.blanked["state"] | self._server_state()
        return attrs.evolve(covered, blanked={**covered.blanked, "state": state})

    @hookimpl
    def shell_variables(self) -> dict[str, str]:
        return self._app.variables if self._app else {}

    @hookimpl
    def close(self) -> None:
        self._started.close()
        self._thread, self._app, self._chromium = None, None, RunningBrowser()

    def run_script(self, script: str, argument: Any = None) -> None:
        """Run the driver's own JavaScript in the current page, as an action: time then passes."""
        episode = self._chromium.episode
        page = episode.context.tabs.current.page
        result = self._run(episode.runner.take_turn(lambda: page.evaluate(script, argument)))
        if result.error:
            raise DriverError(f"a script of the driver did not finish: {result.error}")

    def read(self, script: str) -> Any:
        """The value of JavaScript that changes nothing; None while a dialog holds the page up."""
        tabs = self._chromium.episode.context.tabs
        with contextlib.suppress(DialogOpened):
            return self._run(
                self._chromium.episode.observer.look(lambda: tabs.current.page.evaluate(script))
            )
        return None

    def _side_effects(self, machine: str) -> str | None:
        if machine == "local":
            return None if self.is_closed else "its pages reach servers that it did not start"
        # In a sandbox, whatever listens on loopback is part of the world.
        if self.outside_hosts:
            return f"its url or allow_hosts names {', '.join(self.outside_hosts)}"
        return None

    def _server_state(self) -> dict[str, Any]:
        if not (self._app and self.server):
            return {}
        data = self._parts.server_data(self._app.data, self.server.summarized_tables)
        return {"server": data.read()}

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
        port = site.port if site else None
        self._run(self._chromium.start(self, self._parts, self._on_machine, port, workdir))

    def _run(self, work: Coroutine[Any, Any, T]) -> T:
        assert self._thread, "reset comes first"
        try:
            return self._thread.run(work)
        except Error as error:
            raise self._thread.run(self._chromium.explain(error)) from error
