"""Finding the element that an action names, and a point at which the pointer reaches it."""

from __future__ import annotations

import contextlib
import itertools
import re
from typing import Any

import attrs
from playwright.async_api import ElementHandle, Frame

from forkenv.actions import Targeted
from forkenv_playwright.actions import Refused
from forkenv_playwright.context.documents import MARK, DocumentGone, loaded_frames
from forkenv_playwright.context.episode_context import EpisodeContext
from forkenv_playwright.observing.places import Viewport

_MISSING = "is not on this page; take an id from the latest observation"
# The heights in the viewport to which an element is scrolled, one after another, until no sticky
# header or footer covers it. None is where it stands, and the middle is where it is left at last.
_HEIGHTS = (None, 0.5, 0.75, 1, 0.25, 0, 0.5)


@attrs.frozen
class Element:
    context: EpisodeContext
    frame: Frame
    handle: int

    async def call(self, function: str, *arguments: Any) -> Any:
        """Call a function of the page's script with this element."""
        documents = self.context.documents
        found = await documents.call(self.frame, "withHandle", self.handle, function, *arguments)
        if not found:
            raise Refused(_MISSING)
        return found[0]

    async def native(self) -> ElementHandle:
        found = await self.frame.evaluate_handle(f"handle => {MARK}.byHandle(handle)", self.handle)
        if element := found.as_element():
            return element
        raise Refused(_MISSING)

    async def viewport(self) -> tuple[Viewport, str | None]:
        """Where its frame lies on the screen, and the start of the ids there, if they have any."""
        frames = [self.frame]
        while outer := frames[0].parent_frame:
            frames.insert(0, outer)
        settings = self.context.settings
        viewport = Viewport.whole(frames[0], settings.screen, settings.scale)
        numbers = []
        for outer, inner in itertools.pairwise(frames):
            holder = await inner.frame_element()
            place = await self.context.documents.call(outer, "framePlace", holder)
            if not place:
                return attrs.evolve(viewport, scale=(0, 0)), None  # The frame is not drawn.
            viewport = viewport.inner(inner, 0, place)
            numbers.append(place["id"])
        return viewport, "".join(f"{number}_" for number in numbers) if all(numbers) else None

    async def aim(self, must_be_enabled: bool = True) -> tuple[float, float]:
        """A point of the tab at which the pointer reaches it, scrolling only if need be."""
        for height in _HEIGHTS:
            point, inner = await self.call("aim", must_be_enabled, height), self.frame
            while (outer := inner.parent_frame) and "error" not in point:
                holder = await inner.frame_element()
                point = await self.context.documents.call(outer, "aimThrough", holder, point)
                inner = outer
            if "error" not in point:
                if height is not None:  # The pointer is routed by what was last drawn.
                    await self.context.pacing.until_quiet()
                return point["x"], point["y"]
            if point.get("final"):
                break
        raise Refused(point["error"])


async def find_element(context: EpisodeContext, action: Targeted) -> Element:
    top = context.tabs.current.page.main_frame
    if action.selector is None:
        return await _by_id(context, top, str(action.id))
    return await _by_selector(context, top, action.selector)


async def _by_id(context: EpisodeContext, frame: Frame, path: str) -> Element:
    """The id "7_3" is element 3 of the frame that is element 7."""
    if not re.fullmatch(r"[0-9]{1,9}(_[0-9]{1,9})*", path):
        raise Refused(_MISSING)
    number, _, rest = path.partition("_")
    handle = await context.documents.call(frame, "byId", int(number))
    if not handle:
        raise Refused(_MISSING)
    element = Element(context, frame, handle)
    if not rest:
        return element
    inner = await (await element.native()).content_frame()
    if not (inner and inner.url):
        raise Refused(_MISSING)
    return await _by_id(context, inner, rest)


async def _by_selector(context: EpisodeContext, top: Frame, selector: str) -> Element:
    for frame in loaded_frames(top):
        with contextlib.suppress(DocumentGone):
            found = await context.documents.call(frame, "bySelector", selector)
            if isinstance(found, str):
                raise Refused(found)
            if found:
                return Element(context, frame, found)
    raise Refused("matches no element")
