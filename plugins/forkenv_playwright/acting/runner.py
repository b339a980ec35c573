"""Carrying out an action, and saying what came of it."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
from collections.abc import Awaitable, Callable
from typing import Any

from playwright.async_api import Error

from forkenv import ActionResult, DriverError, Input, Settling
from forkenv.actions import Back, ClickElement, Goto, Targeted, Wait
from forkenv_playwright.acting.element_actions import perform
from forkenv_playwright.acting.elements import Element, find_element
from forkenv_playwright.acting.identity import NOT_FOUND, ElementIdentity, diverged, find_again
from forkenv_playwright.acting.inputs import InputDevices
from forkenv_playwright.actions import (
    AnswerDialog,
    CloseTab,
    Forward,
    NewTab,
    Refused,
    SwitchTab,
)
from forkenv_playwright.context.documents import DocumentGone, first_line, noticing_departure
from forkenv_playwright.context.episode_context import DialogOpened, EpisodeContext

Work = Callable[[], Awaitable[Any]]
_LOOK_EVERY_S = 0.25


class ActionRunner:
    def __init__(self, context: EpisodeContext, devices: InputDevices) -> None:
        self._context = context
        self._devices = devices
        self._held_up: asyncio.Task[None] | None = None
        """The rest of the action during which a dialog opened. It goes on with the answer."""
        self._has_waited = False
        """Whether the latest action ended with a wait for the pages."""
        self._target: dict[str, Any] | None = None

    async def open_first(self, url: str) -> ActionResult:
        async def load() -> None:
            await self._navigate(url)
            await self._context.pacing.until_quiet()
            # Otherwise `back` would lead to the blank page that the tab was born with.
            await self._context.tabs.at(0).devtools.send("Page.resetNavigationHistory")

        return await self.take_turn(load)

    async def wait_until_shown(self, selector: str) -> None:
        """The pages' clock moves in equal steps meanwhile, so that a replay takes as many."""
        context = self._context
        timeout_s = context.settings.timeout_s
        for _ in range(math.ceil(timeout_s / _LOOK_EVERY_S) + 1):
            try:
                if await context.attempt(self._is_shown(selector)):
                    return
            except DialogOpened:
                return  # The agent must answer it before the page can go on.
            pause_s = 0 if context.settings.controlled else _LOOK_EVERY_S
            await self.take_turn(
                functools.partial(asyncio.sleep, pause_s), wait_ms=round(_LOOK_EVERY_S * 1000)
            )
        raise DriverError(
            f"options.wait_for: {context.tabs.current.page.url} did not show {selector!r} within"
            f" {timeout_s:g} s (action_timeout_s raises the limit)"
        )

    async def act(self, action: Any, target: Any, hurried: bool) -> ActionResult:
        """`target` is what a run recorded of the action's element, if this is a replay."""
        self._context.pacing.is_hurried = hurried
        if self._context.dialogs:
            return await self._act_on_dialog(action)
        wait_ms = round(action.seconds * 1000) if isinstance(action, Wait) else None
        return await self.take_turn(lambda: self._deliver(action, target), wait_ms=wait_ms)

    async def settle(self, timeout: float, patient: bool) -> Settling:
        context, pacing = self._context, self._context.pacing
        context.check()
        if context.dialogs:
            return Settling.quiet()  # Nothing can run until it is answered.
        if self._has_waited and context.traffic.is_idle and (pacing.settling or not patient):
            return pacing.settling

        async def wait() -> Settling:
            if not await pacing.until_quiet() and patient:
                await pacing.until_answered()
            await pacing.give_ids()
            return pacing.settling

        try:
            return await context.attempt(wait(), timeout)
        except DialogOpened:
            return Settling.quiet()
        except TimeoutError:
            return Settling.timed_out(pacing.still_busy())

    async def take_turn(
        self, work: Work, share_ms: int | None = None, wait_ms: int | None = None
    ) -> ActionResult:
        """Do `work`, and then give the pages their share of time, or wait for `wait_ms`."""
        context = self._context
        context.downloads.begin_action()
        context.traffic.begin_action()
        tabs_before, self._target = set(context.tabs), None
        turn, error = context.start(self._turn(work, share_ms, wait_ms)), None
        try:
            await context.watch(turn)
        except DialogOpened:
            self._held_up = turn
        except Refused as refusal:
            error = str(refusal)
        except TimeoutError:
            turn.cancel()
            await context.attempt(self._stop_loading())
            error = (
                f"the page was still busy after {context.settings.timeout_s:g} s, and was stopped"
            )
        news = {
            "dialog": context.dialogs[0].facts() if context.dialogs else None,
            "downloads": context.downloads.recent,
            "new_tabs": [i for i, tab in enumerate(context.tabs) if tab not in tabs_before],
        }
        error = self._navigation_failure() or error
        info = {key: value for key, value in news.items() if value}
        return ActionResult(error is None, error, info, target=self._target)

    async def _is_shown(self, selector: str) -> bool:
        context = self._context
        with contextlib.suppress(Refused, DocumentGone), noticing_departure():
            top = context.tabs.current.page.main_frame
            if not await context.documents.call(top, "isSelector", selector):
                raise DriverError(f"options.wait_for: {selector!r} is not a CSS selector")
            element = await find_element(context, ClickElement(selector=selector))
            return (await ElementIdentity.of(element)).visible
        return False

    def _navigation_failure(self) -> str | None:
        if not self._context.traffic.failed_navigations:
            return None
        url, failure = self._context.traffic.failed_navigations[-1]
        hosts = self._context.settings.hosts
        if not hosts.allows(url):
            failure = hosts.why_blocked(url)
        elif "ERR_CERT" in failure:
            failure += " (the option ignore_https_errors accepts any certificate)"
        return f"could not open {url}: {failure}"

    async def _turn(self, work: Work, share_ms: int | None, wait_ms: int | None) -> None:
        settings, pacing = self._context.settings, self._context.pacing
        self._has_waited, refusal = False, None
        await self._context.tabs.ensure_one()
        try:
            await work()
        except Refused as error:
            refusal = error  # Time passes all the same: the agent may be early.
        if settings.controlled:
            if wait_ms is None:
                await pacing.advance(settings.action_ms if share_ms is None else share_ms)
            else:
                await pacing.wait(wait_ms)
            await pacing.give_ids()
            self._has_waited = True
        else:
            await pacing.next_turn()
        if refusal:
            raise refusal

    async def _deliver(self, action: Any, target: Any) -> None:
        tabs, hosts = self._context.tabs, self._context.settings.hosts
        match action:
            case Input():
                with contextlib.suppress(DocumentGone), noticing_departure():
                    await self._check_what_is_pressed(action, target)
                # The input closed its tab.
                with contextlib.suppress(DocumentGone), noticing_departure():
                    await self._devices.deliver(tabs.current, action)
            case Targeted():
                await self._act_on_element(action, target)
            case Goto(link):
                await self._navigate(hosts.resolve(tabs.current.page.url, link))
            case Back():
                await self._travel(-1, "there is no earlier page")
            case Forward():
                await self._travel(1, "there is no later page")
            case NewTab(link):
                url = hosts.resolve(tabs.current.page.url, link) if link else None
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

    async def _act_on_element(self, action: Targeted, target: Any) -> None:
        name = (
            f"element {action.id}" if action.selector is None else f"selector {action.selector!r}"
        )
        try:
            with noticing_departure():
                await perform(action, await self._element_meant(action, target), self._devices)
        except DocumentGone:
            raise Refused(f"{name} has left the page") from None
        except Refused as refusal:
            raise Refused(f"{name} {refusal}") from None

    async def _element_meant(self, action: Targeted, target: Any) -> Element:
        context, self._target = self._context, NOT_FOUND
        if target == NOT_FOUND:
            raise Refused("named no element when the run was recorded")
        if target is None:
            element = await find_element(context, action)
            self._target = (await ElementIdentity.of(element)).recorded()
            return element
        found = None
        with contextlib.suppress(Refused):
            found = await find_element(context, action)
        self._target = target
        return await find_again(context, ElementIdentity(**target), found)

    async def _check_what_is_pressed(self, action: Input, target: Any) -> None:
        """Note the control under a press. A replay stops if another one is there now."""
        point = self._devices.first_press(action)
        if point is None:
            return
        context, top = self._context, self._context.tabs.current.page.main_frame
        handle = await context.documents.call(top, "controlAt", *point)
        found = Element(context, top, handle) if handle else None
        now = await ElementIdentity.of(found) if found else None
        self._target = now.recorded() if now else None
        if target:
            meant = ElementIdentity(**target)
            if await find_again(context, meant, found) != found:
                raise diverged(meant, now)

    async def _act_on_dialog(self, action: Any) -> ActionResult:
        dialog = self._context.dialogs[0]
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
        self._context.dialogs.pop(0)
        held_up = self._held_up

        async def answer() -> None:
            with contextlib.suppress(DocumentGone), noticing_departure():
                if action.accept:
                    await dialog.native.accept(dialog.text if action.text is None else action.text)
                else:
                    await dialog.native.dismiss()
            if held_up:
                await held_up

        self._held_up = None
        # The held-up action has its own share of time still to come.
        return await self.take_turn(answer, share_ms=0 if held_up else None)

    async def _navigate(self, url: str) -> None:
        try:
            # Playwright's `goto` would wait for the page to load, and some never do.
            await self._context.tabs.current.devtools.send("Page.navigate", {"url": url})
        except Error as error:
            raise Refused(f"could not open {url}: {first_line(error)}") from None

    async def _travel(self, offset: int, refusal: str) -> None:
        devtools = self._context.tabs.current.devtools
        history = await devtools.send("Page.getNavigationHistory")
        index = history["currentIndex"] + offset
        if not 0 <= index < len(history["entries"]):
            raise Refused(refusal)
        entry = history["entries"][index]["id"]
        await devtools.send("Page.navigateToHistoryEntry", {"entryId": entry})

    async def _stop_loading(self) -> None:
        for tab in self._context.tabs:
            await tab.devtools.send("Page.stopLoading")
            self._context.traffic.forget(tab.page.main_frame)
