"""One environment's Chromium. It lasts across episodes, each of which has a new context."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import attrs
from playwright.async_api import Browser, CDPSession, Error, Playwright, async_playwright

from forkenv import DriverError, EditResponse
from forkenv_playwright.acting import Actor
from forkenv_playwright.documents import custom_state_script, first_line
from forkenv_playwright.observing import Observer
from forkenv_playwright.responses import ResponseEditing
from forkenv_playwright.session import Session, Settings

_ANSWER_TIMEOUT_S = 60
_GONE = "the browser crashed or was killed"


@attrs.frozen
class Episode:
    session: Session
    actor: Actor
    observer: Observer


class RunningBrowser:
    def __init__(self) -> None:
        self.episode: Episode | None = None
        self.is_alive = False
        self._watch: asyncio.Task[None] | None = None
        self._playwright: Playwright | None = None
        self._browser: Browser | None = None
        self._devtools: CDPSession
        self._responses: ResponseEditing
        self._custom_state: str | None = None

    async def start(self, launch: Callable[[Playwright], Awaitable[Browser]]) -> None:
        self._playwright = await async_playwright().start()
        try:
            self._browser = await launch(self._playwright)
        except Error as error:
            raise DriverError(f"Chromium did not start: {error.message[:1500]}") from None
        self._browser.on("disconnected", self._on_disconnected)
        self._devtools = devtools = await self._browser.new_browser_cdp_session()
        self._responses = ResponseEditing(devtools)
        devtools.on("Target.targetCreated", self._on_target_created)
        devtools.on("Target.targetDestroyed", self._on_target_destroyed)
        await devtools.send("Target.setDiscoverTargets", {"discover": True})
        self._watch = asyncio.create_task(self._keep_watch())
        self.is_alive = True

    async def begin_episode(
        self,
        settings: Settings,
        context_options: dict[str, Any],
        script: str,
        state_script: str | None,
        edit: EditResponse | None,
    ) -> Episode:
        assert self._browser
        await self._responses.use(edit)
        # A service worker would answer requests unseen, and lives by the real clock.
        context = await self._browser.new_context(service_workers="block", **context_options)
        # Which responses come from the cache varies, and edits are replayed by counting them.
        session = Session(context, settings, script, cache=edit is None)
        self.episode = Episode(session, Actor(session), Observer(session))
        await context.add_init_script(script)
        await session.tabs.open()
        if state_script:
            blank = session.tabs.current.page
            self._custom_state = self._custom_state or await custom_state_script(
                blank, state_script
            )
            await context.add_init_script(self._custom_state)
        return self.episode

    async def end_episode(self) -> None:
        episode, self.episode = self.episode, None
        if episode:
            await episode.session.abandon()
            if self.is_alive:
                await episode.session.context.close()

    async def explain(self, error: Error) -> DriverError:
        """A call fails a moment before Playwright says that the browser has gone."""
        if await self._answers():
            return DriverError(f"the browser failed: {first_line(error)}")
        return DriverError(f"{_GONE}. Call reset or restore to start another.")

    async def close(self) -> None:
        if self._watch:
            self._watch.cancel()
        if self.episode:
            await self.episode.session.abandon()
        if self._playwright:
            # Playwright's process closes the browser and removes its profile as it ends.
            with contextlib.suppress(Error, TimeoutError):
                await asyncio.wait_for(self._playwright.stop(), _ANSWER_TIMEOUT_S)

    async def _answers(self) -> bool:
        with contextlib.suppress(Error, TimeoutError):
            await asyncio.wait_for(self._devtools.send("Browser.getVersion"), _ANSWER_TIMEOUT_S)
            return True
        return False

    async def _keep_watch(self) -> None:
        """No event tells of the death of Playwright's own process. Only a call finds it out."""
        while await self._answers():
            await asyncio.sleep(1)
        self._on_disconnected()

    def _on_disconnected(self, _: Browser | None = None) -> None:
        self.is_alive = False
        if self.episode:
            self.episode.session.break_down(_GONE)

    def _on_target_created(self, event: dict[str, Any]) -> None:
        if self.episode:
            self.episode.session.tabs.on_target_created(event)

    def _on_target_destroyed(self, event: dict[str, Any]) -> None:
        if self.episode:
            self.episode.session.traffic.end(event["targetId"])
