"""Actions on one element. Each is done at once or refused with the reason; none retries."""

from __future__ import annotations

import contextlib
import re
from typing import Any

import attrs
from playwright.async_api import ElementHandle, Error, Frame
from playwright.async_api import TimeoutError as PlaywrightTimeout

from forkenv.actions import ClickElement, Fill, Targeted
from forkenv.kit import suggest
from forkenv_playwright.actions import Hover, Refused, Select, Upload, listed
from forkenv_playwright.documents import MARK, Gone, first_line, loaded_frames, noticing_departure
from forkenv_playwright.session import Session

_MISSING = "is not on this page; take an id from the latest observation"


async def act_on_element(session: Session, action: Targeted) -> None:
    name = f"element {action.id}" if action.selector is None else f"selector {action.selector!r}"
    top = session.tabs.current.page.main_frame
    try:
        with noticing_departure():
            if action.selector is None:
                element = await _by_id(session, top, str(action.id))
            else:
                element = await _by_selector(session, top, action.selector)
            await element.perform(action)
    except Gone:
        raise Refused(f"{name} has left the page") from None
    except Refused as refusal:
        raise Refused(f"{name} {refusal}") from None


@attrs.frozen
class _Element:
    session: Session
    frame: Frame
    number: int

    async def perform(self, action: Targeted) -> None:
        mouse = self.frame.page.mouse
        match action:
            case ClickElement():
                point = await self._aim()
                with contextlib.suppress(Gone), noticing_departure():  # The click closed its tab.
                    await mouse.click(*point)
            case Hover():
                await mouse.move(*await self._aim(must_be_enabled=False))
            case Fill(text=text):
                await self._aim()
                await self._fill(text)
            case Select(value=value):
                await self._aim()
                if why := await self._call("select", listed(value)):
                    raise Refused(why)
            case Upload(files=names):
                await self._upload(listed(names))

    async def handle(self) -> ElementHandle:
        found = await self.frame.evaluate_handle(f"id => {MARK}.byId(id)", self.number)
        if element := found.as_element():
            return element
        raise Refused(_MISSING)

    async def _call(self, function: str, *arguments: Any) -> Any:
        documents = self.session.documents
        if found := await documents.call(self.frame, "withId", self.number, function, *arguments):
            return found[0]
        raise Refused(_MISSING)

    async def _aim(self, must_be_enabled: bool = True) -> tuple[float, float]:
        """A point of the tab at which the pointer reaches it, scrolling only if need be."""
        for scroll in (False, True):
            point, inner = await self._call("aim", must_be_enabled, scroll), self.frame
            while (outer := inner.parent_frame) and "error" not in point:
                holder = await inner.frame_element()
                point = await self.session.documents.call(outer, "aimThrough", holder, point)
                inner = outer
            if "error" not in point:
                if scroll:  # The pointer is routed by what was last drawn.
                    await self.session.pacing.until_quiet()
                return point["x"], point["y"]
        raise Refused(point["error"])

    async def _fill(self, text: str) -> None:
        if why := await self._call("whyNotFill"):
            raise Refused(why)
        element = await self.handle()
        try:
            await element.fill(text, force=True, timeout=0)
        except Error as error:
            raise Refused(f"does not take {text!r}: {first_line(error)}") from None

    async def _upload(self, names: list[str]) -> None:
        offered = self.session.settings.uploads
        for name in names:
            if name not in offered:
                hint = suggest(name, offered)
                raise Refused(f"cannot have {name!r}: no such file is offered. {hint}")
        field = await (self.handle() if await self._call("isFileInput") else self._ask_for_field())
        try:
            await field.set_input_files([offered[name] for name in names], timeout=0)
        except Error as error:
            raise Refused(f"does not take these files: {first_line(error)}") from None

    async def _ask_for_field(self) -> ElementHandle:
        point, page = await self._aim(), self.frame.page
        patience_ms = self.session.settings.patience_s * 1000
        try:
            async with page.expect_file_chooser(timeout=patience_ms) as chooser:
                await page.mouse.click(*point)
            return (await chooser.value).element
        except PlaywrightTimeout:
            raise Refused("was clicked, but asked for no file") from None


async def _by_id(session: Session, frame: Frame, path: str) -> _Element:
    """The id "7_3" is element 3 of the frame that is element 7."""
    if not re.fullmatch(r"[0-9]{1,9}(_[0-9]{1,9})*", path):
        raise Refused(_MISSING)
    *holders, last = map(int, path.split("_"))
    for number in holders:
        inner = await (await _Element(session, frame, number).handle()).content_frame()
        if not (inner and inner.url):
            raise Refused(_MISSING)
        frame = inner
    return _Element(session, frame, last)


async def _by_selector(session: Session, top: Frame, selector: str) -> _Element:
    for frame in loaded_frames(top):
        with contextlib.suppress(Gone):
            found = await session.documents.call(frame, "bySelector", selector)
            if isinstance(found, str):
                raise Refused(found)
            if found:
                return _Element(session, frame, found)
    raise Refused("matches no element")
