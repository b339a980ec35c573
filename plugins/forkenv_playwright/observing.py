"""Observations and state. Each part is read only when it is asked for."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import json
import re
import textwrap
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from playwright.async_api import Frame as PageFrame

from forkenv import DriverError, Frame, Observation
from forkenv_playwright.documents import Gone, loaded_children, noticing_departure
from forkenv_playwright.session import Interrupted, Session
from forkenv_playwright.tabs import Tab

T = TypeVar("T")
_FRAME_MARK = re.compile(r"^( *)\0(\d+)$\n?", re.MULTILINE)
_TRIES = 20


class Observer:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._screen: tuple[str, Frame] | None = None
        self._frame_ids: dict[PageFrame, int] = {}

    async def observe(self, modalities: tuple[str, ...]) -> Observation:
        async def read_all() -> Observation:
            tab = self._session.tabs.current
            values = await asyncio.gather(*(self._read(tab, name) for name in modalities))
            return dict(zip(modalities, values, strict=True))

        with contextlib.suppress(Interrupted):
            return await self.look(read_all)
        return {name: self._read_dialog(name) for name in modalities}

    async def state(self) -> dict[str, Any]:
        session = self._session

        async def read() -> dict[str, Any]:
            tab = session.tabs.current
            page, overview = await asyncio.gather(
                self._state_of(tab.page.main_frame), self._read(tab, "structured")
            )
            return dict(overview | page)

        try:
            state = await self.look(read)
        except Interrupted:
            state = self._read_dialog("structured") | session.dialogs[0].page_before.get(
                "state", {}
            )
        del state["download"]
        cookies: dict[str, str] = {}
        jar = await session.context.cookies()
        for cookie in sorted(jar, key=lambda c: (c["name"], c["domain"], c["path"])):
            name = cookie["name"]
            key = f"{name}@{cookie['domain']}{cookie['path']}" if name in cookies else name
            cookies[key] = cookie["value"]
        state |= {"cookies": cookies, "downloads": list(session.downloads)}
        return state | ({"clock_ms": session.pacing.now_ms} if session.settings.controlled else {})

    async def look(self, read: Callable[[], Awaitable[T]]) -> T:
        """Read from the current tab, and again if it moves on to another page meanwhile."""

        async def keep_trying() -> T:
            for _ in range(_TRIES):
                await self._session.tabs.ensure_one()
                with contextlib.suppress(Gone), noticing_departure():
                    return await read()
            raise DriverError(f"the page navigated during each of {_TRIES} tries to observe it")

        self._session.check()
        if self._session.dialogs:
            raise Interrupted
        try:
            return await self._session.attempt(keep_trying())
        except TimeoutError:
            url, seconds = self._session.tabs.current.page.url, self._session.settings.timeout_s
            raise DriverError(
                f"the page at {url} has not answered for {seconds:g} s; a script may be in a loop"
            ) from None

    async def _read(self, tab: Tab, modality: str) -> Any:
        match modality:
            case "screen":
                return await self._screenshot(tab)
            case "html":
                return await self._session.documents.call(tab.page.main_frame, "html")
            case "structured":
                return self._overview(await asyncio.gather(*map(self._title, self._session.tabs)))
        return await self._through_frames(tab.page.main_frame, modality, "")

    def _read_dialog(self, modality: str) -> Any:
        dialog = self._session.dialogs[0]
        before = dialog.page_before
        match modality:
            case "screen":
                return dialog.picture()
            case "accessibility":
                return dialog.outline()
            case "html":
                return before.get("html", "")
            case "text":
                page = _FRAME_MARK.sub("", before.get("text", ""))
                return f"{dialog.native.type}: {dialog.native.message}\n{page}".strip()
        tabs = self._session.tabs
        return self._overview(
            [before.get("title") if t.page is dialog.native.page else None for t in tabs]
        )

    def _overview(self, titles: list[str | None]) -> dict[str, Any]:
        session = self._session
        tabs = [
            {"url": t.page.url, "title": title}
            for t, title in zip(session.tabs, titles, strict=False)
        ]
        if len(titles) != len(session.tabs):
            raise Gone
        recent = session.downloads[session.downloads_before :]
        return {
            **tabs[session.tabs.current_index],
            "tabs": tabs,
            "active_tab": session.tabs.current_index,
            "dialog": session.dialogs[0].facts() if session.dialogs else None,
            "download": recent[-1] if recent else None,
        }

    async def _title(self, tab: Tab) -> str | None:
        return str(await self._session.documents.call(tab.page.main_frame, "title"))

    async def _screenshot(self, tab: Tab) -> Frame:
        shot = await tab.devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})
        if not self._screen or self._screen[0] != shot["data"]:
            self._screen = shot["data"], Frame.from_png(base64.b64decode(shot["data"]))
        return self._screen[1]

    async def _through_frames(self, frame: PageFrame, modality: str, prefix: str) -> str:
        """A frame's outline or text, with that of each frame inside it put in its place."""
        own: str = await self._session.documents.call(frame, modality, prefix)
        if "\0" not in own:
            return own
        inner = await self._of_children(
            frame, lambda child, number: self._through_frames(child, modality, f"{prefix}{number}_")
        )

        def content(mark: re.Match[str]) -> str:
            lines = inner.get(mark[2])
            return f"{textwrap.indent(lines, mark[1])}\n" if lines else ""

        return _FRAME_MARK.sub(content, own).rstrip("\n")

    async def _state_of(self, frame: PageFrame) -> dict[str, Any]:
        state: dict[str, Any] = json.loads(await self._session.documents.call(frame, "state"))
        frames = await self._of_children(frame, lambda child, _: self._state_of(child))
        return state | ({"frames": frames} if frames else {})

    async def _of_children(
        self, frame: PageFrame, read: Callable[[PageFrame, int], Awaitable[T]]
    ) -> dict[str, T]:
        """By the id of each frame's element. A frame that goes away meanwhile is left out."""
        found: dict[str, T] = {}

        async def visit(child: PageFrame) -> None:
            with contextlib.suppress(Gone), noticing_departure():
                if child not in self._frame_ids:
                    holder = await child.frame_element()
                    self._frame_ids[child] = await self._session.documents.call(
                        frame, "idOf", holder
                    )
                number = self._frame_ids[child]
                found[str(number)] = await read(child, number)

        await asyncio.gather(*map(visit, loaded_children(frame)))
        return dict(sorted(found.items()))
