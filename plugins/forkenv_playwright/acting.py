"""Carrying out an action, and saying what came of it."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

from playwright.async_api import Error

from forkenv import ActionResult, Input
from forkenv.actions import Back, ClickElement, Goto, Targeted, Wait
from forkenv_playwright.actions import (
    AnswerDialog,
    CloseTab,
    Forward,
    NewTab,
    Refused,
    SwitchTab,
)
from forkenv_playwright.documents import Gone, first_line, noticing_departure
from forkenv_playwright.elements import act_on_element
from forkenv_playwright.inputs import Hands
from forkenv_playwright.session import Interrupted, Session

Work = Callable[[], Awaitable[Any]]


class Actor:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._hands = Hands(session.settings.scale)
        self._held_up: asyncio.Task[None] | None = None
        """The rest of the action during which a dialog opened. It goes on with the answer."""
        self._quiet = False

    async def open_first(self, url: str) -> ActionResult:
        async def load() -> None:
            await self._navigate(url)
            await self._session.pacing.until_quiet()
            # Otherwise `back` would lead to the blank page that the tab was born with.
            await self._session.tabs.at(0).devtools.send("Page.resetNavigationHistory")

        return await self.take_turn(load)

    async def act(self, action: Any) -> ActionResult:
        if self._session.dialogs:
            return await self._act_on_dialog(action)
        milliseconds = round(action.seconds * 1000) if isinstance(action, Wait) else None
        return await self.take_turn(lambda: self._deliver(action), milliseconds)

    async def settle(self, timeout: float) -> bool:
        session = self._session
        session.check()
        if session.dialogs or (self._quiet and session.traffic.is_idle):
            return True
        try:
            return await session.attempt(session.pacing.until_quiet(), timeout)
        except Interrupted:
            return True
        except TimeoutError:
            return False

    async def take_turn(self, work: Work, milliseconds: int | None = None) -> ActionResult:
        """Do `work`, and then give the pages their share of time."""
        session = self._session
        session.downloads_before, tabs_before = len(session.downloads), set(session.tabs)
        session.traffic.failed_navigations.clear()
        session.traffic.downloads_due = 0
        turn, error = session.start(self._turn(work, milliseconds)), None
        try:
            await session.watch(turn)
        except Interrupted:
            self._held_up = turn
        except Refused as refusal:
            error = str(refusal)
        except TimeoutError:
            turn.cancel()
            await session.attempt(self._stop_loading())
            error = (
                f"the page was still busy after {session.settings.timeout_s:g} s, and was stopped"
            )
        for url, failure in session.traffic.failed_navigations[-1:]:
            hosts = session.settings.hosts
            error = (
                f"could not open {url}: {failure if hosts.allows(url) else hosts.why_blocked(url)}"
            )
        news = {
            "dialog": session.dialogs and session.dialogs[0].facts(),
            "downloads": session.downloads[session.downloads_before :],
            "new_tabs": [i for i, tab in enumerate(session.tabs) if tab not in tabs_before],
        }
        return ActionResult(error is None, error, {key: v for key, v in news.items() if v})

    async def _turn(self, work: Work, milliseconds: int | None) -> None:
        session, self._quiet = self._session, False
        refusal = None
        await session.tabs.ensure_one()
        try:
            await work()
        except Refused as error:
            refusal = error  # Time passes all the same: the agent may be early.
        if session.settings.controlled:
            share = session.settings.action_ms if milliseconds is None else milliseconds
            self._quiet = await session.pacing.advance(share)
        else:
            await session.pacing.next_turn()
        if refusal:
            raise refusal

    async def _deliver(self, action: Any) -> None:
        tabs, hosts = self._session.tabs, self._session.settings.hosts
        match action:
            case Input():
                with contextlib.suppress(Gone), noticing_departure():  # The input closed its tab.
                    await self._hands.deliver(tabs.current.page, action)
            case Targeted():
                await act_on_element(self._session, action)
            case Goto(link):
                await self._navigate(hosts.resolve(tabs.current.page.url, link))
            case Back():
                await self._travel(-1, "there is no earlier page")
            case Forward():
                await self._travel(1, "there is no later page")
            case NewTab(link):
                url = link and hosts.resolve(tabs.current.page.url, link)
                await tabs.open()
                if url:
                    await self._navigate(url)
            case SwitchTab(index):
                await tabs.switch(tabs.at(index))
            case CloseTab(index):
                tab = tabs.current if index is None else tabs.at(index)
                if len(tabs) == 1:
                    raise Refused("the last tab cannot be closed")
                await tab.page.close()
                await tabs.switch(tabs.current)
            case AnswerDialog():
                raise Refused("no dialog is open")

    async def _act_on_dialog(self, action: Any) -> ActionResult:
        dialog = self._session.dialogs[0]
        try:
            match action:
                case Input():
                    action = dialog.take(action)
                case ClickElement():
                    action = dialog.press(action.id)
            if action is None:
                return ActionResult()
            if not isinstance(action, AnswerDialog):
                raise dialog.refusal()
        except Refused as refusal:
            return ActionResult(ok=False, error=str(refusal))
        self._session.dialogs.pop(0)
        held_up = self._held_up

        async def answer() -> None:
            with contextlib.suppress(Gone), noticing_departure():
                if action.accept:
                    await dialog.native.accept(dialog.text if action.text is None else action.text)
                else:
                    await dialog.native.dismiss()
            if held_up:
                await held_up

        self._held_up = None
        # The held-up action has its own share of time still to come.
        return await self.take_turn(answer, 0 if held_up else None)

    async def _navigate(self, url: str) -> None:
        try:
            # Playwright's `goto` would wait for the page to load, and some never do.
            await self._session.tabs.current.devtools.send("Page.navigate", {"url": url})
        except Error as error:
            raise Refused(f"could not open {url}: {first_line(error)}") from None

    async def _travel(self, offset: int, refusal: str) -> None:
        devtools = self._session.tabs.current.devtools
        history = await devtools.send("Page.getNavigationHistory")
        index = history["currentIndex"] + offset
        if not 0 <= index < len(history["entries"]):
            raise Refused(refusal)
        entry = history["entries"][index]["id"]
        await devtools.send("Page.navigateToHistoryEntry", {"entryId": entry})

    async def _stop_loading(self) -> None:
        for tab in self._session.tabs:
            await tab.devtools.send("Page.stopLoading")
            self._session.traffic.forget(tab.page.main_frame)
