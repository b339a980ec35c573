"""One episode's browser context, and the rule that nothing in it can hang the caller."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, TypeVar

from playwright.async_api import (
    BrowserContext,
    ConsoleMessage,
    Dialog,
    Download,
    Error,
    Frame,
    Page,
    Response,
    Worker,
)

from forkenv import DriverError, Volatile
from forkenv_playwright.context.dialogs import OpenDialog
from forkenv_playwright.context.documents import MARK, Documents, decode_state
from forkenv_playwright.context.downloads import Downloads
from forkenv_playwright.context.tabs import Tabs
from forkenv_playwright.settings import Settings
from forkenv_playwright.settling.pacing import Pacing
from forkenv_playwright.settling.traffic import Traffic

T = TypeVar("T")


class DialogOpened(Exception):
    """A dialog opened, and the page will not go on until it is answered."""


class EpisodeContext:
    def __init__(
        self,
        native: BrowserContext,
        settings: Settings,
        script: str,
        cache: bool,
        pacing: type[Pacing],
    ) -> None:
        self.native, self.settings = native, settings
        self.documents = Documents(script)
        self.traffic = Traffic(native, settings)
        self.tabs = Tabs(native, self.traffic, cache)
        self.pacing = pacing(native, settings, self.tabs, self.traffic, self.documents)
        self.dialogs: list[OpenDialog] = []
        self.downloads = Downloads()
        self.pdf_urls: set[str] = set()
        """The addresses that the browser has opened in its PDF viewer."""
        self.used_clipboard = False
        self.volatile: tuple[Volatile, ...] = ()
        """What may differ between equal worlds, and so does not identify an element."""
        self._page_before: dict[str, Any] = {}
        self._broken: str | None = None
        self._alarm = asyncio.Event()
        self._tasks: set[asyncio.Task[Any]] = set()
        native.on("console", self._on_console)
        native.on("dialog", self._on_dialog)
        native.on("page", self._on_page)
        native.on("response", self._on_response)

    @property
    def is_untouched(self) -> bool:
        """Nothing has happened since the pages were last quiet."""
        return self.traffic.is_idle and bool(self.pacing.settling) and not self._broken

    @property
    def volatile_selectors(self) -> list[str]:
        return [rule.selector for rule in self.volatile if rule.selector]

    @property
    def volatile_patterns(self) -> list[str]:
        return [rule.text for rule in self.volatile if rule.text]

    def start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._on_task_done)
        return task

    async def watch(self, task: asyncio.Task[T], timeout: float | None = None) -> T:
        """The task's result. It runs on if a dialog (`DialogOpened`) or the time-out comes first.

        Without a `timeout`, the action's own applies, and begins anew as long as it makes progress.
        """
        self._alarm.clear()
        if not (self.dialogs or self._broken):
            alarm = self.start(self._alarm.wait())
            limit = timeout or self.settings.timeout_s
            while True:
                progress = self.pacing.progress
                ended, _ = await asyncio.wait(
                    [task, alarm], timeout=limit, return_when=asyncio.FIRST_COMPLETED
                )
                if ended or timeout or progress == self.pacing.progress:
                    break
            alarm.cancel()
        self.check()
        if self.dialogs:
            raise DialogOpened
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
        page.on("worker", self._on_worker)
        page.on("framenavigated", self._on_navigation)

    def _on_console(self, message: ConsoleMessage) -> None:
        if message.text == f"{MARK} copied":
            self.used_clipboard = True
        elif message.text.startswith(f"{MARK}{{"):
            self._page_before = decode_state(message.text.removeprefix(MARK))

    def _on_dialog(self, dialog: Dialog) -> None:
        before, self._page_before = self._page_before, {}
        self.dialogs.append(OpenDialog(dialog, self.settings.screen, before))
        self._alarm.set()

    def _on_navigation(self, frame: Frame) -> None:
        # A tab that was opened for a download has no URL, and may say so after the download.
        if frame.url and not (frame.parent_frame or frame.url.endswith(MARK)):
            self.downloads.pdf = None

    def _on_response(self, response: Response) -> None:
        is_pdf = "application/pdf" in response.headers.get("content-type", "")
        if is_pdf and self.traffic.shows_pdf and response.request.is_navigation_request():
            self.pdf_urls.add(response.url)

    def _on_worker(self, worker: Worker) -> None:
        async def until_started() -> None:
            with contextlib.suppress(Error):  # It has ended again.
                await worker.evaluate("0")  # This runs only after its script has.

        self._wait_for(until_started(), f"the start of the worker {worker.url}")

    def _on_download(self, download: Download) -> None:
        name = f"the download of {download.suggested_filename}"
        self._wait_for(self.downloads.keep(download), name)
        self.traffic.expect_downloads(-1)

    def _wait_for(self, work: Coroutine[Any, Any, None], name: str) -> None:
        task = self.start(work)
        self.traffic.begin(task, name, self.settings.long_patience_s)
        task.add_done_callback(self.traffic.end)
