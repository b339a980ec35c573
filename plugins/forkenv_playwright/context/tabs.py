"""The open tabs, in the order in which they appeared, and which one is in front.

A tab that was opened only for a download is closed again.
"""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Iterator
from typing import Any

import attrs
from playwright.async_api import BrowserContext, CDPSession, Error, Frame, Page

from forkenv_playwright.actions import Refused
from forkenv_playwright.context.session_storage import SessionStorage
from forkenv_playwright.settling.traffic import NEW_TAB, Traffic


@attrs.define(eq=False)
class Tab:
    page: Page
    devtools: CDPSession
    session_storage: SessionStorage = attrs.field(factory=SessionStorage)


class Tabs:
    def __init__(self, context: BrowserContext, traffic: Traffic, cache: bool) -> None:
        self.visited: set[str] = set()
        """The origins that any frame has gone to, since whoever reads this last emptied it."""
        self._context, self._traffic, self._cache = context, traffic, cache
        self._open: list[Tab] = []
        self._by_recency: list[Tab] = []
        self._adopting: dict[Page, asyncio.Task[None]] = {}
        self._adopted: set[str] = set()
        self._context_id = ""
        self._undecided: list[Page] | None = None
        """The pages that appear while an unlisted one opens, any of which may be that one."""
        context.on("page", self._on_page)

    def __iter__(self) -> Iterator[Tab]:
        return iter(list(self._open))

    def __len__(self) -> int:
        return len(self._open)

    @property
    def current(self) -> Tab:
        return self._by_recency[-1]

    @property
    def current_index(self) -> int:
        return self._open.index(self.current)

    def at(self, index: int) -> Tab:
        if index >= len(self._open):
            raise Refused(f"there is no tab {index}; the last is {len(self._open) - 1}")
        return self._open[index]

    async def open(self) -> None:
        await self._adopting[await self._context.new_page()]

    async def ensure_one(self) -> None:
        """A page may close its own tab, even the last."""
        if not self._open:
            await self.open()

    async def switch(self, tab: Tab) -> None:
        self._by_recency.remove(tab)
        self._by_recency.append(tab)
        await tab.page.bring_to_front()

    @contextlib.asynccontextmanager
    async def unlisted(self) -> AsyncIterator[Page]:
        """A page for the driver's own use, which is not one of the tabs."""
        undecided: list[Page] = []
        self._undecided = undecided
        page = None
        try:
            page = await self._context.new_page()
        finally:
            self._undecided = None
            for other in undecided:
                if other is not page:
                    self._on_page(other)
        try:
            yield page
        finally:
            await page.close()
            await self.current.page.bring_to_front()

    def on_target_created(self, target: dict[str, Any]) -> None:
        """Playwright reports a new tab only once it has a page. The browser does so at once."""
        is_ours = target["type"] == "page" and target.get("browserContextId") == self._context_id
        if is_ours and target["targetId"] not in self._adopted:
            self._traffic.begin(target["targetId"], NEW_TAB)

    def _on_page(self, page: Page) -> None:
        if self._undecided is not None:
            self._undecided.append(page)
            return
        self._traffic.begin(page, NEW_TAB)
        page.on("close", self._on_close)
        page.on("framedetached", self._traffic.forget)
        page.on("framenavigated", self._on_navigation)
        self._on_navigation(page.main_frame)
        # With a listener, no native file chooser opens, and so no file can be picked in one.
        page.on("filechooser", lambda _: None)
        self._adopting[page] = asyncio.create_task(self._adopt(page))

    def _on_navigation(self, frame: Frame) -> None:
        if origin := re.match(r"https?://[^/]+", frame.url):
            self.visited.add(origin[0])

    async def _adopt(self, page: Page) -> None:
        with contextlib.suppress(Error):  # It has closed again.
            if not page.url:
                # Its link was a download, or had no content. No script would ever answer here.
                await page.close()
            tab = Tab(page, await self._context.new_cdp_session(page))
            target = (await tab.devtools.send("Target.getTargetInfo"))["targetInfo"]
            self._context_id = target["browserContextId"]
            if not page.is_closed():
                self._open.append(tab)
                self._by_recency.append(tab)
            self._adopted.add(target["targetId"])
            self._traffic.end(target["targetId"])
            await tab.session_storage.watch(tab.devtools)
            if not self._cache:
                await tab.devtools.send("Network.enable")
                await tab.devtools.send("Network.setCacheDisabled", {"cacheDisabled": True})
        self._traffic.end(page)

    def _on_close(self, page: Page) -> None:
        self._traffic.forget(page.main_frame)
        self._adopting.pop(page, None)
        self._open = [tab for tab in self._open if tab.page is not page]
        self._by_recency = [tab for tab in self._by_recency if tab.page is not page]
