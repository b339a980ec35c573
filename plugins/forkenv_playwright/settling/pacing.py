"""Letting the pages react to an action, in an order that does not depend on real time.

Under the controlled clock an action is followed by: wait for the network, run the timers that are
due, wait for what they began, and so on until the action's share of time is used. The result is the
same whether the agent then thinks for an hour or replay goes straight on.

The wait covers work that the browser does for the page, such as reading a file. A kind of message
that got no answer is not waited for again until one is answered. Under the real clock it also
covers animations that end, and timers of up to a second that input sets.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import time
from contextlib import AbstractAsyncContextManager
from typing import Any

import attrs
from playwright.async_api import BrowserContext, Error, Frame

from forkenv import Settling
from forkenv_playwright.context.documents import MARK, DocumentGone, Documents, loaded_frames
from forkenv_playwright.context.shadow_roots import reveal_closed_roots
from forkenv_playwright.context.tabs import Tab, Tabs
from forkenv_playwright.settings import Settings
from forkenv_playwright.settling.polls import ChainWatch
from forkenv_playwright.settling.traffic import Traffic

_log = logging.getLogger(__name__)
# A wait ends only once it has had this many rounds as well as its time, since a dialog or a slow
# machine can use up any amount of time.
_LEAST_ROUNDS = 25
# How often the clock stops for requests within one action.
_MOST_STOPS = 60


@attrs.frozen
class PageReport:
    """What a document says when it has come to rest."""

    busy: bool = False
    downloads: int = 0
    may_hide_shadow_roots: bool = False
    overdue: list[str] = attrs.field(factory=list)
    """The answers of sockets, workers and requests that it has stopped waiting for."""
    learned: dict[str, bool | None] = attrs.field(factory=dict)
    """News of the kinds of message that get no answer: see page/questions.js."""
    streamed_urls: list[str] = attrs.field(factory=list)
    has_open_channel: bool = False


class Pacing:
    def __init__(
        self,
        context: BrowserContext,
        settings: Settings,
        tabs: Tabs,
        traffic: Traffic,
        documents: Documents,
    ) -> None:
        self.now_ms = 0
        self.progress = 0
        """Grows as a long gesture or wait goes on, which tells it from a page that hangs."""
        self.is_hurried = False
        """Whether the caller wants speed. Gestures then take no real time."""
        self.settling = Settling.quiet()
        """How the latest wait ended."""
        self._context, self._settings = context, settings
        self._tabs, self._traffic, self._documents = tabs, traffic, documents
        self._turn = 0
        self._beginning: AbstractAsyncContextManager[Any] | None = None
        self._unanswered: dict[str, bool | None] = {}
        self._has_open_channel = False

    @property
    def page_time_ms(self) -> float:
        """A time that moves as the pages' clock does."""
        return self.now_ms if self._settings.controlled else time.monotonic() * 1000

    async def until_quiet(self) -> Settling:
        """Wait until a frame has been drawn with nothing pending. The clock does not move."""
        self.settling = await self._rounds_until_quiet()
        return self.settling

    async def until_answered(self) -> Settling:
        """As `until_quiet`, with a long wait for what is overdue. Late answers reach the pages."""
        self._traffic.resume_overdue()
        await asyncio.gather(self._traffic.wait(), self._rest(collect=True))
        self.progress += 1
        return await self.until_quiet()

    def still_busy(self) -> str:
        return ", ".join(sorted(set(self._traffic.awaited()))) or "a page that keeps working"

    async def advance(self, milliseconds: int) -> Settling:
        """Move the controlled clock on after an action."""
        await self.until_quiet()
        return await self._run_timers(milliseconds, await_answers=False)

    async def wait(self, milliseconds: int) -> Settling:
        """The `wait` action. It takes real time too, for as long as an answer could still come."""
        deadline = time.monotonic() + min(milliseconds / 1000, self._settings.timeout_s)
        await self.until_answered()
        if self._has_open_channel or self._traffic.overdue():
            while self._has_open_channel and (left := deadline - time.monotonic()) > 0:
                await asyncio.sleep(min(left, 1))
                self.progress += 1
            await self._traffic.wait_for_overdue(deadline)
            await self.until_answered()
        return await self._run_timers(milliseconds, await_answers=True)

    async def pause(self, milliseconds: int, holding: bool = False) -> None:
        """Let time pass in the current tab, between two events of a gesture.

        `holding` says that a key or a button is down. It is let go at once if the page is leaving,
        so that the next page does not get half of the gesture.
        """
        self.progress += 1
        if milliseconds <= 0:
            return
        frames = loaded_frames(self._tabs.current.page.main_frame)
        if self._settings.controlled:
            self.now_ms += milliseconds
        elif self.is_hurried:
            return
        else:
            frames = frames[:1]  # Real time passes for all of them at once.
        for frame in frames:
            for _ in range(_MOST_STOPS):
                outcome = await self._call(frame, "pause", self.now_ms, milliseconds)
                if outcome in ("leaving", None) and holding:
                    return
                if outcome != "done" and self._settings.controlled:
                    await self.until_quiet()
                if outcome in ("done", None):
                    break

    async def would_notice(self, milliseconds: int) -> bool:
        """Whether any script of the current tab would run during a pause of this length."""
        if not self._settings.controlled:
            return True
        frames = loaded_frames(self._tabs.current.page.main_frame)
        until = self.now_ms + milliseconds
        return any(await asyncio.gather(*(self._call(f, "hasTimerDue", until) for f in frames)))

    async def give_ids(self) -> None:
        """Ids are given as an action ends, so that they do not depend on when anyone looks."""
        if self._settings.shows_ids and self._tabs:
            frames = loaded_frames(self._tabs.current.page.main_frame)
            await asyncio.gather(*(self._call(frame, "giveIds") for frame in frames))

    async def next_turn(self) -> None:
        """Give documents that load from now on the time, and a random stream of their own."""
        self._turn += 1
        script = f"window.{MARK}.begin({self.now_ms}, {self._turn})"
        previous, self._beginning = self._beginning, await self._context.add_init_script(script)
        if previous:
            await previous.__aexit__(None, None, None)

    def _frames(self) -> list[Frame]:
        return [frame for tab in self._tabs for frame in loaded_frames(tab.page.main_frame)]

    async def _call(self, frame: Frame, function: str, *arguments: Any) -> Any:
        """None if the document has gone."""
        with contextlib.suppress(DocumentGone):
            return await self._documents.call(frame, function, *arguments)
        return None

    async def _rounds_until_quiet(self) -> Settling:
        chains = ChainWatch(self._traffic.polls, self._settings.long_patience_s)
        for rounds in itertools.count(1):
            chains.add_round(self._traffic.take_begun())
            await self._traffic.wait()
            await self._tabs.ensure_one()
            frames = self._frames()
            reports = await self._rest()
            is_busy = any(report.busy for report in reports) or frames != self._frames()
            if self._traffic.is_idle and not is_busy:
                break
            if rounds >= _LEAST_ROUNDS and chains.has_run_too_long:
                return Settling.assumed(self.still_busy())
        overdue = {*self._traffic.overdue(), *(name for one in reports for name in one.overdue)}
        return Settling.assumed(", ".join(sorted(overdue))) if overdue else Settling.quiet()

    async def _run_timers(self, milliseconds: int, await_answers: bool) -> Settling:
        self.now_ms += milliseconds
        await self.next_turn()
        for stops_left in range(_MOST_STOPS, -1, -1):
            # One frame at a time, since frames can talk to each other.
            ran = [
                await self._call(frame, "advance", self.now_ms, stops_left > 0) is not False
                for frame in self._frames()
            ]
            if not any(ran):
                break
            if not await self.until_quiet() and await_answers:
                await self.until_answered()
        return self.settling

    async def _rest(self, collect: bool = False) -> list[PageReport]:
        order = {
            "turn": self._turn,
            "unanswered": self._unanswered,
            "overdue_urls": [] if collect else self._traffic.overdue_urls(),
            "collect": collect,
        }
        by_tab = await asyncio.gather(*(self._rest_tab(tab, order) for tab in self._tabs))
        reports = [report for tab_reports in by_tab for report in tab_reports]
        for report in reports:
            self._traffic.expect_downloads(report.downloads)
            self._traffic.expect_bodies(report.streamed_urls)
            self._unanswered |= report.learned
        self._has_open_channel = any(report.has_open_channel for report in reports)
        return reports

    async def _rest_tab(self, tab: Tab, order: dict[str, Any]) -> list[PageReport]:
        top = tab.page.main_frame
        front = top if self._tabs and tab is self._tabs.current else None
        frames = loaded_frames(top)
        said = await asyncio.gather(
            *(self._call(frame, "rest", order | {"drawn": frame is front}) for frame in frames)
        )
        reports = [PageReport(**fields) if fields else PageReport(busy=True) for fields in said]
        if any(report.may_hide_shadow_roots for report in reports):
            try:
                await reveal_closed_roots(tab.devtools, has_frames=len(frames) > 1)
            except Error as error:  # Mostly the page has moved on, and its successor will ask.
                _log.info("closed shadow roots were not looked for: %s", error.message)
        return reports
