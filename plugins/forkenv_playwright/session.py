"""One episode's browser context, and the rule that nothing in it can hang the caller."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import attrs
from playwright.async_api import BrowserContext, ConsoleMessage, Dialog, Download, Error, Page

from forkenv import DriverError
from forkenv.kit import file_digest
from forkenv_playwright.dialogs import OpenDialog
from forkenv_playwright.documents import MARK, Documents, first_line
from forkenv_playwright.hosts import Hosts
from forkenv_playwright.pacing import Pacing
from forkenv_playwright.tabs import Tabs
from forkenv_playwright.traffic import Traffic

T = TypeVar("T")


class Interrupted(Exception):
    """A dialog opened, and the page will not go on until it is answered."""


@attrs.frozen
class Settings:
    screen: tuple[int, int]
    scale: float
    hosts: Hosts
    uploads: dict[str, Path]
    controlled: bool
    action_ms: int
    patience_s: float
    timeout_s: float


class Session:
    def __init__(
        self, context: BrowserContext, settings: Settings, script: str, cache: bool
    ) -> None:
        self.context, self.settings = context, settings
        self.documents = Documents(script)
        self.traffic = Traffic(context, settings.patience_s)
        self.tabs = Tabs(context, self.traffic, cache)
        self.pacing = Pacing(context, self.tabs, self.traffic, self.documents)
        self.dialogs: list[OpenDialog] = []
        self.downloads: list[dict[str, Any]] = []
        self.downloads_before = 0
        """How many of `downloads` came before the latest action."""
        self.used_clipboard = False
        self._page_before: dict[str, Any] = {}
        self._broken: str | None = None
        self._alarm = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        context.on("console", self._on_console)
        context.on("dialog", self._on_dialog)
        context.on("page", self._on_page)

    @property
    def is_untouched(self) -> bool:
        """Nothing has happened since the pages were last quiet."""
        return self.traffic.is_idle and not self._broken

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    async def watch(self, task: asyncio.Task[T], timeout: float | None = None) -> T:
        """The task's result. It runs on if a dialog (`Interrupted`) or the time-out comes first."""
        self._alarm.clear()
        if not (self.dialogs or self._broken):
            alarm = self.start(self._alarm.wait())
            limit = timeout or self.settings.timeout_s
            await asyncio.wait([task, alarm], timeout=limit, return_when=asyncio.FIRST_COMPLETED)
            alarm.cancel()
        self.check()
        if self.dialogs:
            raise Interrupted
        if not task.done():
            raise TimeoutError
        return task.result()

    async def attempt(self, work: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        """As `watch`, for work that is dropped if it cannot finish."""
        task = self.start(work)
        try:
            return await self.watch(task, timeout)
        finally:
            await asyncio.sleep(0)  # A task that is cancelled before it starts leaves a warning.
            task.cancel()

    def break_down(self, why: str) -> None:
        self._broken = self._broken or why
        self._alarm.set()

    def check(self) -> None:
        if self._broken:
            raise DriverError(f"{self._broken}. Call reset or restore to start another.")

    async def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _on_task_done(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Whoever still waits for it gets it; asyncio need not log it.

    def _on_page(self, page: Page) -> None:
        page.on("crash", lambda _: self.break_down(f"the browser's tab crashed at {page.url}"))
        page.on("download", self._on_download)

    def _on_console(self, message: ConsoleMessage) -> None:
        if message.text == f"{MARK} copied":
            self.used_clipboard = True
        elif message.text.startswith(f"{MARK}{{"):
            self._page_before = json.loads(message.text.removeprefix(MARK))

    def _on_dialog(self, dialog: Dialog) -> None:
        before, self._page_before = self._page_before, {}
        self.dialogs.append(OpenDialog(dialog, self.settings.screen, before))
        self._alarm.set()

    def _on_download(self, download: Download) -> None:
        self.traffic.begin(download)
        self.traffic.expect_downloads(-1)
        self.start(self._keep(download))

    async def _keep(self, download: Download) -> None:
        facts: dict[str, Any] = {"name": download.suggested_filename}
        try:
            path = await download.path()
            facts |= {"bytes": path.stat().st_size, "sha256": file_digest(path)}
        except Error as error:
            facts["error"] = first_line(error)
        self.downloads.append(facts)
        self.traffic.end(download)
