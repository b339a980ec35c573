"""Observations. Each part is read only when it is asked for."""

from __future__ import annotations

import asyncio
import base64
import contextlib
import functools
import html
import re
import textwrap
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

from playwright.async_api import Frame as PageFrame

from forkenv import DriverError, Frame, Observation
from forkenv_playwright.context.documents import DocumentGone, loaded_children, noticing_departure
from forkenv_playwright.context.episode_context import DialogOpened, EpisodeContext
from forkenv_playwright.context.tabs import Tab
from forkenv_playwright.observing.controls import controls
from forkenv_playwright.observing.marks import Mark, draw_marks
from forkenv_playwright.observing.pdfs import Pdf
from forkenv_playwright.observing.places import Viewport

T = TypeVar("T")
TEXTS = ("accessibility", "text", "html", "pruned_html")
WITH_IDS = ("accessibility", "pruned_html", "marked_screen")
_FRAME_MARK = re.compile(r"^( *)\0(\d+)$\n?", re.MULTILINE)
_TRIES = 20


class Observer:
    def __init__(self, context: EpisodeContext) -> None:
        self._context = context
        self._screen: tuple[str, Frame] | None = None
        self._handles: dict[PageFrame, int] = {}
        self._viewed_pdfs: dict[str, Pdf | None] = {}

    async def observe(self, modalities: tuple[str, ...]) -> Observation:
        with contextlib.suppress(DialogOpened):
            return await self.look(lambda: self._read(modalities))
        return {name: self._read_dialog(name) for name in modalities}

    async def look(self, read: Callable[[], Awaitable[T]]) -> T:
        """Read from the current tab, and again if it moves on to another page meanwhile."""

        async def keep_trying() -> T:
            for _ in range(_TRIES):
                await self._context.tabs.ensure_one()
                with contextlib.suppress(DocumentGone), noticing_departure():
                    return await read()
            raise DriverError(f"the page navigated during each of {_TRIES} tries to observe it")

        self._context.check()
        if self._context.dialogs:
            raise DialogOpened
        try:
            return await self._context.attempt(keep_trying())
        except TimeoutError:
            url, seconds = self._context.tabs.current.page.url, self._context.settings.timeout_s
            raise DriverError(
                f"the page at {url} has not answered for {seconds:g} s; a script may be in a loop"
            ) from None

    async def texts(self, names: Sequence[str], omit: Sequence[str] = ()) -> dict[str, str]:
        """Text modalities. With selectors to `omit`, they lack those elements and all ids."""
        if not names:
            return {}
        tab = self._context.tabs.current
        texts = await self._texts_of(tab.page.main_frame, list(names), None if omit else "", omit)
        if pdf := await self._pdf_in(tab):
            forms = {
                "text": pdf.text(),
                "accessibility": pdf.outline(),
                "pruned_html": f"<pre>{html.escape(pdf.text())}</pre>",
            }
            for name in forms.keys() & texts.keys():
                texts[name] = f"{texts[name]}\n{forms[name]}".lstrip("\n")
        return texts

    async def overview(self) -> dict[str, Any]:
        """The `structured` observation."""
        call, tabs = self._context.documents.call, list(self._context.tabs)
        titles = await asyncio.gather(*(call(tab.page.main_frame, "title") for tab in tabs))
        return self._overview(dict(zip(tabs, titles, strict=True)))

    def overview_behind_dialog(self) -> dict[str, Any]:
        dialog = self._context.dialogs[0]
        asking = (tab for tab in self._context.tabs if tab.page is dialog.native.page)
        return self._overview(dict.fromkeys(asking, dialog.page_before.get("title")))

    async def children(self, frame: PageFrame) -> dict[int, PageFrame]:
        """By the handle of each frame's element. A frame that goes away meanwhile is left out."""
        found = {}
        for child in loaded_children(frame):
            with contextlib.suppress(DocumentGone), noticing_departure():
                if child not in self._handles:
                    holder = await child.frame_element()
                    self._handles[child] = await self._context.documents.call(
                        frame, "handleOf", holder
                    )
                found[self._handles[child]] = child
        return found

    async def viewports(self) -> list[Viewport]:
        """Where the current tab and each frame that it draws lie on the screen."""
        settings = self._context.settings
        top = self._context.tabs.current.page.main_frame
        found = [Viewport.whole(top, settings.screen, settings.scale)]
        for outer in found:  # It grows as frames are found.
            for handle, child in (await self.children(outer.frame)).items():
                place = await self._on_frame_element(outer.frame, handle, "framePlace")
                if place:
                    found.append(outer.inner(child, handle, place))
        return found

    async def _on_frame_element(self, frame: PageFrame, handle: int, function: str) -> Any:
        result = await self._context.documents.call(frame, "withHandle", handle, function)
        return result[0] if result else None

    async def _read(self, modalities: tuple[str, ...]) -> Observation:
        async def overview() -> Observation:
            return {"structured": await self.overview()} if "structured" in modalities else {}

        texts = self.texts([name for name in modalities if name in TEXTS])
        parts = await asyncio.gather(texts, overview(), self._pictures(modalities))
        read = {name: value for part in parts for name, value in part.items()}
        if "controls" in modalities:
            read["controls"] = await controls(self._context, await self.viewports())
        return {name: read[name] for name in modalities}

    async def _pictures(self, modalities: tuple[str, ...]) -> Observation:
        if not {"screen", "marked_screen"} & set(modalities):
            return {}
        if "marked_screen" not in modalities:
            return {"screen": await self._screenshot()}
        screen, marks = await asyncio.gather(self._screenshot(), self._marks())
        marked = draw_marks(screen.image(), marks, self._context.settings.scale)
        return {"screen": screen, "marked_screen": marked}

    async def _screenshot(self) -> Frame:
        devtools = self._context.tabs.current.devtools
        shot = await devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})
        if not self._screen or self._screen[0] != shot["data"]:
            self._screen = shot["data"], Frame.from_png(base64.b64decode(shot["data"]))
        return self._screen[1]

    async def _marks(self) -> list[Mark]:
        marks = []
        prefixes: dict[PageFrame, str] = {}
        for viewport in await self.viewports():
            prefix, outer = "", viewport.frame.parent_frame
            if outer:
                number = await self._on_frame_element(outer, viewport.handle, "idOf")
                prefix = f"{prefixes[outer]}{number}_"
            prefixes[viewport.frame] = prefix
            for label, edges in await self._context.documents.call(viewport.frame, "marks", prefix):
                if region := viewport.region(edges):
                    marks.append(Mark(label, region))
        return marks

    def _read_dialog(self, modality: str) -> Any:
        dialog = self._context.dialogs[0]
        match modality:
            case "screen":
                return dialog.picture()
            case "marked_screen":
                return draw_marks(dialog.picture(), dialog.marks(), scale=1)
            case "accessibility":
                return dialog.outline()
            case "pruned_html":
                return dialog.markup()
            case "controls":
                return []
            case "html":
                return dialog.page_before.get("html", "")
            case "text":
                page = _FRAME_MARK.sub("", dialog.page_before.get("text", ""))
                return f"{dialog.native.type}: {dialog.native.message}\n{page}".strip()
        return self.overview_behind_dialog()

    def _overview(self, titles: dict[Tab, Any]) -> dict[str, Any]:
        context = self._context
        if not context.tabs:
            raise DocumentGone
        tabs = [{"url": tab.page.url, "title": titles.get(tab)} for tab in context.tabs]
        recent = context.downloads.recent
        return {
            **tabs[context.tabs.current_index],
            "tabs": tabs,
            "active_tab": context.tabs.current_index,
            "dialog": context.dialogs[0].facts() if context.dialogs else None,
            "download": recent[-1] if recent else None,
        }

    async def _pdf_in(self, tab: Tab) -> Pdf | None:
        """The PDF that the tab's viewer shows or, in a browser without one, the last downloaded."""
        url = tab.page.url.partition("#")[0]
        if url not in self._context.pdf_urls:
            return self._context.downloads.pdf
        if url not in self._viewed_pdfs:
            data = await self._context.documents.call(tab.page.main_frame, "ownBytes")
            name = unquote(urlsplit(url).path.rpartition("/")[2])
            self._viewed_pdfs[url] = await asyncio.to_thread(Pdf.read, name, base64.b64decode(data))
        return self._viewed_pdfs[url]

    async def _texts_of(
        self, frame: PageFrame, names: list[str], prefix: str | None, omit: Sequence[str]
    ) -> dict[str, str]:
        """A frame's texts. All but the HTML take in those of inner frames."""
        call = self._context.documents.call
        own: dict[str, str] = await call(frame, "read", names, prefix, list(omit))
        nested = [name for name in names if name != "html" and "\0" in own[name]]
        if not nested:
            return own
        inner: dict[str, dict[str, str]] = {}

        async def read_child(handle: int, child: PageFrame) -> None:
            shown = [name for name in nested if re.search(f"\0{handle}$", own[name], re.MULTILINE)]
            child_prefix = None
            with contextlib.suppress(DocumentGone):  # It went away meanwhile.
                if prefix is not None and set(shown) & set(WITH_IDS):
                    child_prefix = f"{prefix}{await self._on_frame_element(frame, handle, 'idOf')}_"
                if shown:
                    inner[str(handle)] = await self._texts_of(child, shown, child_prefix, omit)

        await asyncio.gather(*(read_child(*pair) for pair in (await self.children(frame)).items()))

        def content(name: str, mark: re.Match[str]) -> str:
            lines = inner.get(mark[2], {}).get(name)
            return f"{textwrap.indent(lines, mark[1])}\n" if lines else ""

        return own | {
            name: _FRAME_MARK.sub(functools.partial(content, name), own[name]).rstrip("\n")
            for name in nested
        }
