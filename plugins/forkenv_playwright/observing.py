"""Observations and state. Each part is read only when it is asked for."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import functools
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
        with contextlib.suppress(Interrupted):
            return await self.look(lambda: self._read(modalities))
        return {name: self._read_dialog(name) for name in modalities}

    async def state(self) -> dict[str, Any]:
        session = self._session

        async def read() -> dict[str, Any]:
            tab = session.tabs.current
            page, overview = await asyncio.gather(
                self._state_of(tab.page.main_frame), self._read(("structured",))
            )
            return dict(overview["structured"] | page)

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

    async def _read(self, modalities: tuple[str, ...]) -> Observation:
        tab = self._session.tabs.current
        parts = [self._read_page(tab, modalities)]
        parts += [self._screenshot(tab)] if "screen" in modalities else []
        return {name: v for part in await asyncio.gather(*parts) for name, v in part.items()}

    async def _read_page(self, tab: Tab, modalities: tuple[str, ...]) -> Observation:
        names = ["title" if m == "structured" else m for m in modalities if m != "screen"]
        read = await self._texts(tab.page.main_frame, names, "") if names else {}
        if "structured" not in modalities:
            return read
        call, title = self._session.documents.call, read.pop("title")
        titles = {
            other: title if other is tab else await call(other.page.main_frame, "title")
            for other in self._session.tabs
        }
        return read | {"structured": self._overview(titles)}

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
        asking = (tab for tab in self._session.tabs if tab.page is dialog.native.page)
        return self._overview(dict.fromkeys(asking, before.get("title")))

    def _overview(self, titles: dict[Tab, Any]) -> dict[str, Any]:
        session = self._session
        if not session.tabs:
            raise Gone
        tabs = [{"url": tab.page.url, "title": titles.get(tab)} for tab in session.tabs]
        recent = session.downloads[session.downloads_before :]
        return {
            **tabs[session.tabs.current_index],
            "tabs": tabs,
            "active_tab": session.tabs.current_index,
            "dialog": session.dialogs[0].facts() if session.dialogs else None,
            "download": recent[-1] if recent else None,
        }

    async def _screenshot(self, tab: Tab) -> Observation:
        shot = await tab.devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})
        if not self._screen or self._screen[0] != shot["data"]:
            self._screen = shot["data"], Frame.from_png(base64.b64decode(shot["data"]))
        return {"screen": self._screen[1]}

    async def _texts(self, frame: PageFrame, names: list[str], prefix: str) -> dict[str, Any]:
        """A frame's texts. The outline and the visible text take in those of inner frames."""
        own: dict[str, str] = await self._session.documents.call(frame, "read", names, prefix)
        nested = [name for name in ("accessibility", "text") if "\0" in own.get(name, "")]
        if not nested:
            return own
        inner = await self._of_children(
            frame, lambda child, number: self._texts(child, nested, f"{prefix}{number}_")
        )

        def content(name: str, mark: re.Match[str]) -> str:
            lines = inner.get(mark[2], {}).get(name)
            return f"{textwrap.indent(lines, mark[1])}\n" if lines else ""

        return own | {
            name: _FRAME_MARK.sub(functools.partial(content, name), own[name]).rstrip("\n")
            for name in nested
        }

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
