"""Letting the pages react to an action, in an order that does not depend on real time.

Under the controlled clock an action is followed by: wait for the network, run the timers that are
due, wait for what they began, and so on until the action's share of time is used. The result is the
same whether the agent then thinks for an hour or replay goes straight on.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
from collections.abc import Hashable
from contextlib import AbstractAsyncContextManager
from typing import Any

from playwright.async_api import BrowserContext, Frame

from forkenv_playwright.documents import MARK, Documents, Gone, loaded_frames
from forkenv_playwright.tabs import Tabs
from forkenv_playwright.traffic import Traffic

# Bounds are counts and not times, since a dialog can hold any of this up for as long as it likes.
_ROUNDS_TO_BE_A_POLL = 6
_MOST_ROUNDS = 25
_MOST_STOPS = 60


class Pacing:
    def __init__(
        self, context: BrowserContext, tabs: Tabs, traffic: Traffic, documents: Documents
    ) -> None:
        self.now_ms = 0
        self._context, self._tabs, self._traffic = context, tabs, traffic
        self._documents = documents
        self._turn = 0
        self._beginning: AbstractAsyncContextManager[Any] | None = None

    async def until_quiet(self) -> bool:
        """Wait until a frame has been drawn with nothing pending. The clock does not move."""
        seen: collections.Counter[Hashable] = collections.Counter()
        for _ in range(_MOST_ROUNDS):
            seen.update(self._traffic.take_begun())
            for endpoint, rounds in seen.items():
                if rounds >= _ROUNDS_TO_BE_A_POLL:
                    self._traffic.ignore(endpoint)
            await self._traffic.wait()
            await self._tabs.ensure_one()
            frames, front = self._frames(), self._tabs.current.page.main_frame
            rested = await asyncio.gather(*(self._rest(frame, frame is front) for frame in frames))
            if all(rested) and self._traffic.is_idle and frames == self._frames():
                return True
        return False

    async def advance(self, milliseconds: int) -> bool:
        """Move the controlled clock on. Returns whether the pages are quiet afterwards."""
        quiet = await self.until_quiet()
        self.now_ms += milliseconds
        await self.next_turn()
        for stops_left in range(_MOST_STOPS, -1, -1):
            # One frame at a time, since frames can talk to each other.
            ran = [await self._advance(frame, stops_left > 0) for frame in self._frames()]
            if not any(ran):
                break
            quiet = await self.until_quiet()
        return quiet

    async def next_turn(self) -> None:
        """Give documents that load from now on the time, and a random stream of their own."""
        self._turn += 1
        script = f"window.{MARK}.begin({self.now_ms}, {self._turn})"
        previous, self._beginning = self._beginning, await self._context.add_init_script(script)
        if previous:
            await previous.__aexit__(None, None, None)

    def _frames(self) -> list[Frame]:
        return [frame for tab in self._tabs for frame in loaded_frames(tab.page.main_frame)]

    async def _rest(self, frame: Frame, drawn: bool) -> bool:
        with contextlib.suppress(Gone):
            self._traffic.expect_downloads(await self._documents.call(frame, "rest", drawn))
            return True
        return False

    async def _advance(self, frame: Frame, patient: bool) -> bool:
        with contextlib.suppress(Gone):
            return bool(await self._documents.call(frame, "advance", self.now_ms, patient))
        return True
