"""What the volatile rules that name a text or a selector cover now."""

from __future__ import annotations

import contextlib
from typing import Any

from forkenv import Covered, DriverError, Volatile
from forkenv.kit import Region, spans_of
from forkenv_playwright.chromium.episodes import Episode
from forkenv_playwright.context.episode_context import DialogOpened
from forkenv_playwright.observing.observer import TEXTS

# Letters lean out of their boxes, and a focused field has a ring around it.
_MARGIN = 2


async def locate(
    episode: Episode, rules: tuple[Volatile, ...], observe: tuple[str, ...]
) -> Covered:
    selectors = [rule.selector for rule in rules if rule.selector]
    patterns = [rule.text for rule in rules if rule.text]
    observer = episode.observer
    regions: list[Region] = []
    blanked: dict[str, Any] = {}
    with contextlib.suppress(DialogOpened):  # A dialog hides the page.
        regions = await observer.look(lambda: _regions(episode, selectors, patterns))
        if selectors:
            names = [name for name in observe if name in TEXTS]
            blanked |= await observer.look(lambda: observer.texts(names, omit=selectors))
            blanked["state"] = await episode.state.read(omit=selectors)
    return Covered(tuple(dict.fromkeys(regions)), blanked)


async def _regions(episode: Episode, selectors: list[str], patterns: list[str]) -> list[Region]:
    call, regions = episode.context.documents.call, []
    top = episode.context.tabs.current.page.main_frame
    for selector in selectors:
        if not await call(top, "isSelector", selector):
            raise DriverError(f"environment.volatile: {selector!r} is not a CSS selector")
    for viewport in await episode.observer.viewports():
        places = await call(viewport.frame, "placesOfSelectors", selectors) if selectors else []
        if patterns:
            text = await call(viewport.frame, "locatableText")
            spans = [
                [_utf16_length(text[:end]) for end in span]
                for pattern in patterns
                for span in spans_of(pattern, text)
            ]
            places += await call(viewport.frame, "placesOfText", spans)
        regions += [viewport.region(edges, _MARGIN) for edges in places]
    return [region for region in regions if region]


def _utf16_length(text: str) -> int:
    """JavaScript counts an emoji as two."""
    return len(text.encode("utf-16-le", "surrogatepass")) // 2
