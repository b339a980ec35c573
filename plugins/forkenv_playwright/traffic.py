"""What a session is still waiting for: requests, tabs that are opening, and downloads."""

from __future__ import annotations

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Hashable

from playwright.async_api import BrowserContext, Error, Frame, Request, Response

_SHOWN_TYPES = re.compile("text/(?!csv)|image/|video/|audio/|json|xml|javascript|^$")
# No page polls with these, and none works without them.
_VITAL_TYPES, _VITAL_FACTOR = ("document", "script", "stylesheet"), 4
Endpoint = tuple[str, bytes | None]


class Traffic:
    """Each thing is waited for until it ends or has taken `patience` seconds."""

    def __init__(self, context: BrowserContext, patience: float) -> None:
        self.failed_navigations: list[tuple[str, str]] = []
        self.downloads_due = 0
        """How many downloads pages have set off that the browser has not announced yet."""
        self._patience = patience
        self._deadlines: dict[Hashable, float] = {}
        self._begun: set[Hashable] = set()
        self._polls: set[Hashable] = set()
        self._shared_workers: set[str] = set()
        self._changed = asyncio.Event()
        context.on("request", self._on_request)
        context.on("response", self._on_response)
        context.on("requestfinished", self.end)
        context.on("requestfailed", self._on_failure)

    @property
    def is_idle(self) -> bool:
        return not (self._deadlines or self._begun)

    def begin(self, thing: Hashable, *, bounded: bool = True) -> None:
        is_vital = isinstance(thing, Request) and thing.resource_type in _VITAL_TYPES
        patience = self._patience * (_VITAL_FACTOR if is_vital else 1)
        self._deadlines[thing] = time.monotonic() + patience if bounded else math.inf
        self._begun.add(_endpoint(thing) if isinstance(thing, Request) else thing)

    def end(self, thing: Hashable) -> None:
        self._deadlines.pop(thing, None)
        self._changed.set()

    def expect_downloads(self, count: int) -> None:
        """The browser's announcement, a count of -1, may come before or after the page's word."""
        self.downloads_due += count
        if self.downloads_due <= 0:
            self.end("download")
        elif count > 0:
            self.begin("download")

    def take_begun(self) -> set[Hashable]:
        """What has begun since this was last called; for a request, its endpoint."""
        begun, self._begun = self._begun, set()
        return begun

    def ignore(self, endpoint: Hashable) -> None:
        """Never wait for this endpoint again: the page polls it."""
        self._polls.add(endpoint)

    def on_shared_worker(self, url: str) -> None:
        """A page hears that a shared worker's script is asked for, but never that it has come."""
        self._shared_workers.add(url)
        for thing in list(self._deadlines):
            if isinstance(thing, Request) and thing.url == url:
                self.end(thing)

    def forget(self, frame: Frame, but: Request | None = None) -> None:
        """The browser says nothing more of the requests of a document that has gone."""
        for thing in list(self._deadlines):
            if isinstance(thing, Request) and thing is not but and _is_within(thing, frame):
                self.end(thing)

    async def wait(self) -> None:
        """Wait for all that is pending now."""
        for thing, deadline in list(self._deadlines.items()):
            while thing in self._deadlines and (left := deadline - time.monotonic()) > 0:
                self._changed.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), None if left == math.inf else left)
            if self._deadlines.pop(thing, None) and isinstance(thing, Request):
                self.ignore(_endpoint(thing))

    def _on_request(self, request: Request) -> None:
        if request.is_navigation_request() and _is_top(request):
            self.begin(request, bounded=False)
        elif request.url in self._shared_workers:
            return
        elif request.resource_type not in ("eventsource", "media", "ping") and (
            _endpoint(request) not in self._polls
        ):
            self.begin(request)

    def _on_response(self, response: Response) -> None:
        request = response.request
        if request.resource_type == "fetch":
            # A body that nobody reads never finishes. The page itself waits for those it reads.
            self.end(request)
        elif request.is_navigation_request() and not 300 <= response.status < 400:
            attached = response.headers.get("content-disposition", "").startswith("attachment")
            if attached or not _SHOWN_TYPES.search(response.headers.get("content-type", "")):
                self.expect_downloads(1)
            elif frame := _frame_of(request):
                self.forget(frame, but=request)
            self.begin(request)  # A page that streams for ever is shown as far as it has come.

    def _on_failure(self, request: Request) -> None:
        is_top = request.is_navigation_request() and _is_top(request)
        if is_top and request.failure != "net::ERR_ABORTED":
            self.failed_navigations.append((request.url, request.failure or "failed"))
        self.end(request)


def _endpoint(request: Request) -> Endpoint:
    return request.url.partition("?")[0], request.post_data_buffer


def _frame_of(request: Request) -> Frame | None:
    try:
        return request.frame
    except Error:  # The first request of a new tab comes before its frame.
        return None


def _is_top(request: Request) -> bool:
    frame = _frame_of(request)
    return frame is None or frame.parent_frame is None


def _is_within(request: Request, outer: Frame) -> bool:
    frame = _frame_of(request)
    while frame and frame is not outer:
        frame = frame.parent_frame
    return frame is outer
