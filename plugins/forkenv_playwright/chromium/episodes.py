"""Opening episodes, each in a new browser context, and having the next ready where that is safe.

Most of a reset is the start of a new renderer. Reusing the old one would let one episode leak into
the next, so instead the work is done earlier: a static page whose clock stands still can be loaded
while the agent is still busy with the last episode.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging

import attrs
from playwright.async_api import Browser, Error

from forkenv import DriverError, Volatile
from forkenv_playwright.acting.runner import ActionRunner
from forkenv_playwright.context.documents import custom_state_script, page_script
from forkenv_playwright.context.episode_context import EpisodeContext
from forkenv_playwright.network.hosts import Hosts
from forkenv_playwright.observing.observer import Observer
from forkenv_playwright.observing.state import StateReader
from forkenv_playwright.options import Options
from forkenv_playwright.parts import Parts

_log = logging.getLogger(__name__)
_EMPTY_CLIPBOARD = """() => {
    document.oncopy = event => (event.clipboardData.setData("text/plain", ""), false);
    document.execCommand("copy");
}"""


@attrs.frozen
class ResetRequest:
    """What a reset asks for. Equal requests give equal episodes."""

    seed: int
    edited: bool
    observe: tuple[str, ...]
    volatile: tuple[Volatile, ...]


@attrs.frozen
class Episode:
    context: EpisodeContext
    runner: ActionRunner
    observer: Observer
    state: StateReader


class Episodes:
    def __init__(self, browser: Browser, options: Options, parts: Parts, hosts: Hosts) -> None:
        self.current: Episode | None = None
        self.contexts: set[EpisodeContext] = set()
        """All that are open: the current episode's, the next one's, and one that is closing."""
        self._browser, self._options = browser, options
        self._parts, self._hosts = parts, hosts
        self._custom_state: str | None = None
        self._start: ResetRequest | None = None
        self._shows_pdf: bool | None = None
        self._clipboard_is_used = False
        self._next_is_due = False
        self._next: asyncio.Task[Episode] | None = None

    async def begin(self, start: ResetRequest) -> None:
        # When one start is asked for twice, a search is restoring, and will ask for it again.
        repeats = start == self._start and self._options.loads_without_trace and not start.edited
        self._leave()
        self._start = start
        if self._next and repeats and not self._clipboard_is_used:
            with contextlib.suppress(DriverError, Error):  # If it matters, it happens again below.
                self.current = await self._next
        await self._drop_next()
        if not (self.current and self.current.context.is_untouched):
            await self.end()
            self.current = await self._open(start)
        self._next_is_due = repeats

    def prepare_next(self) -> None:
        """Called once the reset has been observed, so that the two do not compete."""
        if self._next_is_due:
            self._next_is_due = False
            self._next = asyncio.create_task(self._open_next())
            self._next.add_done_callback(_log_failure)

    async def end(self) -> None:
        self._leave()
        await self._drop_next()
        await self._close_others()

    async def abandon(self) -> None:
        """Stop all work. The contexts go with the browser."""
        if self._next:
            self._next.cancel()
        await asyncio.gather(*(context.abandon() for context in self.contexts))

    def _leave(self) -> None:
        if self.current and self.current.context.used_clipboard:
            self._clipboard_is_used = True
        self.current = None

    async def _drop_next(self) -> None:
        ready, self._next, self._next_is_due = self._next, None, False
        if ready:  # Cancelled half way, it could leave a context that nobody knows of.
            await asyncio.wait([ready])

    async def _open_next(self) -> Episode:
        assert self._start
        await self._close_others()
        return await self._open(self._start)

    async def _close_others(self) -> None:
        for context in self.contexts - {self.current.context if self.current else None}:
            await context.abandon()
            await context.native.close()
            self.contexts.discard(context)

    async def _open(self, start: ResetRequest) -> Episode:
        options, parts = self._options, self._parts
        script = page_script(options.page_config(start.seed), parts.scripts)
        native = await self._browser.new_context(
            **(options.context_options(start.edited) | dict(parts.context_options))
        )
        settings = options.settings(self._hosts, start.observe)
        # Which responses come from the cache varies, and edits are replayed by counting them.
        context = EpisodeContext(native, settings, script, not start.edited, parts.pacing)
        context.volatile = start.volatile
        self.contexts.add(context)
        await native.add_init_script(script)
        await context.tabs.open()
        blank = context.tabs.current.page
        if self._shows_pdf is None:
            self._shows_pdf = bool(await blank.evaluate("navigator.pdfViewerEnabled"))
        context.traffic.shows_pdf = self._shows_pdf
        if self._clipboard_is_used:
            await blank.evaluate(_EMPTY_CLIPBOARD)
            self._clipboard_is_used = context.used_clipboard = False
        if options.state_script:
            if self._custom_state is None:
                self._custom_state = await custom_state_script(blank, options.state_script)
            await native.add_init_script(self._custom_state)
        runner = ActionRunner(context, parts.devices(settings, context.pacing))
        if error := (await runner.open_first(options.start_url)).error:
            raise DriverError(f"the first page did not load: {error}")
        if options.wait_for:
            await runner.wait_until_shown(options.wait_for)
        observer = parts.observer(context)
        return Episode(context, runner, observer, parts.state(context, observer))


def _log_failure(task: asyncio.Task[Episode]) -> None:
    if not task.cancelled() and task.exception():
        _log.info("the next episode was not loaded ahead of time: %s", task.exception())
