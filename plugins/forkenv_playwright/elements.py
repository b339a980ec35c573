"""Actions on one element. Each is done at once or refused with the reason; none retries."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator
from typing import Any

from playwright.async_api import ElementHandle, Error, Frame
from playwright.async_api import TimeoutError as PlaywrightTimeout

from forkenv.actions import ClickElement, Fill, Targeted
from forkenv.kit import suggest
from forkenv_playwright.actions import Hover, Refused, Select, Upload, listed
from forkenv_playwright.documents import (
    MARK,
    Gone,
    first_line,
    loaded_frames,
    noticing_departure,
)
from forkenv_playwright.session import Session


async def act_on_element(session: Session, action: Targeted) -> None:
    name = f"element {action.id}" if action.selector is None else f"selector {action.selector!r}"
    try:
        with noticing_departure():
            async with _found(session, action) as (frame, element):
                await _act(session, frame, element, action)
    except Gone:
        raise Refused(f"{name} has left the page") from None
    except Refused as refusal:
        raise Refused(f"{name} {refusal}") from None


async def _act(session: Session, frame: Frame, element: ElementHandle, action: Targeted) -> None:
    mouse = frame.page.mouse
    match action:
        case ClickElement():
            point = await _aim(session, frame, element)
            with contextlib.suppress(Gone), noticing_departure():  # The click closed its tab.
                await mouse.click(*point)
        case Hover():
            await mouse.move(*await _aim(session, frame, element, must_be_enabled=False))
        case Fill(text=text):
            await _aim(session, frame, element)
            await _unless_refused(session, frame, "whyNotFill", element)
            try:
                await element.fill(text, force=True, timeout=0)
            except Error as error:
                raise Refused(f"does not take {text!r}: {first_line(error)}") from None
        case Select(value=value):
            await _aim(session, frame, element)
            await _unless_refused(session, frame, "select", element, listed(value))
        case Upload(files=names):
            await _upload(session, frame, element, listed(names))


async def _upload(session: Session, frame: Frame, element: ElementHandle, names: list[str]) -> None:
    offered = session.settings.uploads
    for name in names:
        if name not in offered:
            raise Refused(
                f"cannot have {name!r}: no such file is offered. {suggest(name, offered)}"
            )
    if not await session.documents.call(frame, "isFileInput", element):
        point = await _aim(session, frame, element)
        try:
            async with frame.page.expect_file_chooser(
                timeout=session.settings.patience_s * 1000
            ) as chooser:
                await frame.page.mouse.click(*point)
            element = (await chooser.value).element
        except PlaywrightTimeout:
            raise Refused("was clicked, but asked for no file") from None
    try:
        await element.set_input_files([offered[name] for name in names], timeout=0)
    except Error as error:
        raise Refused(f"does not take these files: {first_line(error)}") from None


async def _unless_refused(session: Session, frame: Frame, function: str, *arguments: Any) -> None:
    if why := await session.documents.call(frame, function, *arguments):
        raise Refused(why)


async def _aim(
    session: Session, frame: Frame, element: ElementHandle, must_be_enabled: bool = True
) -> tuple[float, float]:
    """A point of the tab at which the pointer reaches the element, scrolling only if it must."""
    for scroll in (False, True):
        point = await session.documents.call(frame, "aim", element, must_be_enabled, scroll)
        inner = frame
        while inner.parent_frame and "error" not in point:
            holder = await inner.frame_element()
            point = await session.documents.call(inner.parent_frame, "aimThrough", holder, point)
            inner = inner.parent_frame
        if "error" not in point:
            if scroll:  # The pointer is routed by what was last drawn.
                await session.pacing.until_quiet()
            return point["x"], point["y"]
    raise Refused(point["error"])


@contextlib.asynccontextmanager
async def _found(session: Session, action: Targeted) -> AsyncIterator[tuple[Frame, ElementHandle]]:
    top = session.tabs.current.page.main_frame
    if action.selector is None:
        frame, element = await _by_id(top, str(action.id))
    else:
        frame, element = await _by_selector(top, action.selector)
    try:
        yield frame, element
    finally:
        # Not waited for: while a navigation is pending, the page answers nothing.
        session.start(element.dispose())
        await asyncio.sleep(0)


async def _by_id(frame: Frame, path: str) -> tuple[Frame, ElementHandle]:
    """The id "7_3" is element 3 of the frame that is element 7."""
    missing = Refused("is not on this page; take an id from the latest observation")
    if not re.fullmatch(r"[0-9]{1,9}(_[0-9]{1,9})*", path):
        raise missing
    first, _, rest = path.partition("_")
    element = (
        await frame.evaluate_handle(f"id => window.{MARK}?.byId(id)", int(first))
    ).as_element()
    if element and not rest:
        return frame, element
    if element and (inner := await element.content_frame()) and inner.url:
        return await _by_id(inner, rest)
    raise missing


async def _by_selector(top: Frame, selector: str) -> tuple[Frame, ElementHandle]:
    for frame in loaded_frames(top):
        with contextlib.suppress(Gone), noticing_departure():
            found = await frame.evaluate_handle(f"css => window.{MARK}?.bySelector(css)", selector)
            if element := found.as_element():
                return frame, element
            if why := await found.json_value():
                raise Refused(why)
    raise Refused("matches no element")
