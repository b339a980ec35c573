"""What an episode is still waiting for: requests, tabs that are opening, and downloads.

Each is waited for until it ends or the patience runs out. It is then overdue: steps go on without
it and say so, and only a long wait takes it up again. Requests that never stop are polls, which
are overdue from the start.

Under the controlled clock, a late answer is kept from the page until the agent uses `wait`, makes
the page ask for something else, or has played ten more actions. A `wait`, and the end of the
episode, give a missing answer four times `patience_s` more. While a socket, a stream or a worker is
open, or an answer is missing, `wait` also takes its seconds in real time, up to `action_timeout_s`.
"""

from __future__ import annotations

import asyncio
import collections
import contextlib
import logging
import math
import re
import time
from collections.abc import Hashable, Iterable

import attrs
from playwright.async_api import BrowserContext, Error, Frame, Request, Response

from forkenv_playwright.context.documents import MARK
from forkenv_playwright.settings import Settings
from forkenv_playwright.settling.polls import Polls, RequestKind, kind_of

_log = logging.getLogger(__name__)
_SHOWN_TYPES = re.compile("text/(?!csv)|image/|video/|audio/|json|xml|javascript|^$")
# No page polls with these, and none works without them.
_VITAL_TYPES = ("document", "script", "stylesheet")
# These stay open by design, or the browser does not say when they end.
_UNWATCHED_TYPES = ("eventsource", "media", "ping")
_DOWNLOAD = "the start of a download"
NEW_TAB = "a new tab"


@attrs.define
class _Pending:
    name: str
    patience_s: float
    kind: RequestKind | None = None
    deadline: float | None = None
    """Set when the wait begins, since the machine may have stood still until then."""
    is_overdue: bool = False
    had_long_wait: bool = False


class Traffic:
    def __init__(self, context: BrowserContext, settings: Settings) -> None:
        self.failed_navigations: list[tuple[str, str]] = []
        self.polls = Polls()
        self.shows_pdf = False
        """Whether this browser has a viewer for PDFs. Otherwise it downloads them."""
        self._settings = settings
        self._open: dict[Hashable, _Pending] = {}
        self._begun: collections.Counter[RequestKind | None] = collections.Counter()
        self._unread: dict[str, Request] = {}
        """By URL, each `fetch` that has its headers but not yet all of its body."""
        self._downloads_due = 0
        """How many downloads pages have set off that the browser has not announced yet."""
        self._worker_scripts: set[str] = set()
        self._changed = asyncio.Event()
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self._on_finished)
        context.on("requestfailed", self._on_failure)

    @property
    def is_idle(self) -> bool:
        return not (self._begun or self.awaited())

    def awaited(self) -> list[str]:
        return [one.name for one in self._open.values() if not one.is_overdue]

    def overdue(self) -> list[str]:
        names = [one.name for one in self._open.values() if one.is_overdue]
        return names + [f"an answer from {kind.url}" for kind in self.polls.chains()]

    def overdue_urls(self) -> list[str]:
        """The requests whose answers a page should hold back. A poll's answer is no late one."""
        return [
            thing.url
            for thing, one in self._open.items()
            if isinstance(thing, Request) and one.is_overdue and one.kind not in self.polls
        ]

    def begin_action(self) -> None:
        self.failed_navigations.clear()
        self._downloads_due = 0
        for thing, one in list(self._open.items()):
            if isinstance(thing, str) and one.is_overdue:  # It was announced, but never came.
                self.end(thing)
        self.polls.begin_action(one.kind for one in self._open.values() if one.kind)

    def begin(self, thing: Hashable, name: str, patience_s: float | None = None) -> None:
        self._open[thing] = _Pending(name, patience_s or self._settings.patience_s)
        self._begun[None] += 1

    def end(self, thing: Hashable) -> None:
        self._open.pop(thing, None)
        self._changed.set()

    def expect_downloads(self, count: int) -> None:
        """The browser's announcement, a count of -1, may come before or after the page's word."""
        self._downloads_due += count
        if self._downloads_due <= 0:
            self.end(_DOWNLOAD)
        elif count > 0:
            self.begin(_DOWNLOAD, _DOWNLOAD)

    def expect_bodies(self, urls: Iterable[str]) -> None:
        """A page reads these responses as streams."""
        for url in urls:
            if request := self._unread.pop(url, None):
                self._begin_request(request)

    def on_worker_started(self, url: str) -> None:
        """A page hears that a shared worker's script is asked for, but never that it has come."""
        self._worker_scripts.add(url)
        for thing in list(self._open):
            if isinstance(thing, Request) and thing.url == url:
                self.end(thing)

    def take_begun(self) -> collections.Counter[RequestKind | None]:
        """How many requests of each kind have begun since this was last called."""
        begun, self._begun = self._begun, collections.Counter()
        return begun

    def forget(self, frame: Frame, but: Request | None = None) -> None:
        """The browser says nothing more of the requests of a document that has gone."""
        for thing, one in list(self._open.items()):
            if isinstance(thing, Request) and thing is not but and _is_within(thing, frame):
                if one.is_overdue and one.kind:
                    self.polls.on_never_answered(one.kind, one.had_long_wait)
                self.end(thing)

    def resume_overdue(self) -> None:
        """Give a long wait to each overdue thing that has not had one."""
        self.polls.begin_long_wait()
        for one in self._open.values():
            if one.is_overdue and not (one.had_long_wait or one.kind in self.polls):
                one.is_overdue, one.had_long_wait = False, True
                one.patience_s, one.deadline = self._settings.long_patience_s, None

    async def wait(self) -> None:
        """Wait for all that is awaited now."""
        awaited = {thing: one for thing, one in self._open.items() if not one.is_overdue}
        for one in awaited.values():
            one.deadline = one.deadline or time.monotonic() + one.patience_s
        for thing, one in awaited.items():
            assert one.deadline
            while self._open.get(thing) is one and time.monotonic() < one.deadline:
                await self._next_change(one.deadline)
            if self._open.get(thing) is one:
                _log.info("stopped waiting for %s", one.name)
                one.is_overdue = True

    async def wait_for_overdue(self, deadline: float) -> None:
        while self.overdue() and time.monotonic() < deadline:
            await self._next_change(deadline)

    async def _next_change(self, deadline: float) -> None:
        left = None if deadline == math.inf else deadline - time.monotonic()
        self._changed.clear()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._changed.wait(), left)

    def _begin_request(self, request: Request) -> None:
        name = f"an answer from {request.url.partition('?')[0]}"
        if request.resource_type in _VITAL_TYPES:
            self.begin(request, name, self._settings.long_patience_s)
            return
        kind = kind_of(request)
        is_poll = self.polls.on_request(kind)
        self._open[request] = _Pending(name, self._settings.patience_s, kind, is_overdue=is_poll)
        if not is_poll:
            self._begun[kind] += 1

    def _on_request(self, request: Request) -> None:
        if request.url.endswith(MARK) or request.url in self._worker_scripts:
            return
        if request.is_navigation_request() and _is_top(request):
            self.begin(request, f"the page {request.url}", math.inf)
        elif request.resource_type not in _UNWATCHED_TYPES:
            self._begin_request(request)

    def _on_response(self, response: Response) -> None:
        request = response.request
        if request not in self._open:
            return
        if request.resource_type == "fetch":
            # A body that nobody reads never finishes. The page says which ones it reads.
            self._on_finished(request)
            self._unread[request.url] = request
        elif request.is_navigation_request() and not 300 <= response.status < 400:
            if self._is_download(response):
                self.expect_downloads(1)
            elif frame := _frame_of(request):
                self.forget(frame, but=request)
            self._begin_request(request)  # A page that streams for ever is shown as it stands.

    def _is_download(self, response: Response) -> bool:
        if response.headers.get("content-disposition", "").startswith("attachment"):
            return True
        content_type = response.headers.get("content-type", "")
        is_shown_pdf = self.shows_pdf and "application/pdf" in content_type
        return not (is_shown_pdf or _SHOWN_TYPES.search(content_type))

    def _on_finished(self, request: Request) -> None:
        one = self._open.get(request)
        if one and one.kind and (one.is_overdue or one.had_long_wait):
            self.polls.on_late_answer(one.kind)
        if self._unread.get(request.url) is request:
            del self._unread[request.url]
        self.end(request)

    def _on_failure(self, request: Request) -> None:
        is_top = request.is_navigation_request() and _is_top(request)
        if is_top and request.failure != "net::ERR_ABORTED":
            self.failed_navigations.append((request.url, request.failure or "failed"))
        elif is_top and _frame_of(request) is None:
            # A new tab's link gave it no document, and Playwright may never report that tab.
            tabs = (thing for thing, one in self._open.items() if one.name == NEW_TAB)
            self.end(next((thing for thing in tabs if isinstance(thing, str)), None))
        self._on_finished(request)


def _frame_of(request: Request) -> Frame | None:
    try:
        return request.frame
    except Error:  # The first request of a new tab comes before its frame; a worker's has none.
        return None


def _is_top(request: Request) -> bool:
    frame = _frame_of(request)
    return not request.service_worker and (frame is None or frame.parent_frame is None)


def _is_within(request: Request, outer: Frame) -> bool:
    frame = _frame_of(request)
    while frame and frame is not outer:
        frame = frame.parent_frame
    return frame is outer
