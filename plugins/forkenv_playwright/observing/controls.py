"""The `controls` observation: what the pointer could use now, with selectors that last."""

from __future__ import annotations

from typing import Any

from playwright.async_api import Frame

from forkenv_playwright.context.documents import loaded_frames
from forkenv_playwright.context.episode_context import EpisodeContext
from forkenv_playwright.observing.places import Viewport


async def controls(context: EpisodeContext, viewports: list[Viewport]) -> list[dict[str, Any]]:
    """Each control's `kind`, `name`, `boxes` on the screen, `selector` and `action`.

    `selector` matches it alone, or is None. `action` is the element action that uses it, or None
    where the very point of a press matters, as on a slider. A field also has its `type`, its
    `value` and whether it is `focused`, a list its `options` and `value`, and a file input the
    `files` that are offered.
    """
    frames = loaded_frames(viewports[0].frame)
    found = []
    for viewport in viewports:
        listed = await context.documents.call(viewport.frame, "controls")
        earlier = frames[: frames.index(viewport.frame)] if viewport.frame in frames else frames
        taken = await _matched_in(context, earlier, listed)
        for control in listed:
            regions = map(viewport.region, control.pop("places"))
            control["boxes"] = [list(region) for region in regions if region]
            free = (selector for selector in control.pop("selectors") if selector not in taken)
            control["selector"] = next(free, None)
            if control["action"] == "upload":
                control["files"] = sorted(context.settings.uploads)
            if control["boxes"]:
                found.append(control)
    return found


async def _matched_in(
    context: EpisodeContext, frames: list[Frame], listed: list[dict[str, Any]]
) -> set[str]:
    """An action takes the match of the first frame that has one."""
    selectors = [selector for control in listed for selector in control["selectors"]]
    matched = set()
    for frame in frames:
        matched.update(await context.documents.call(frame, "matchedSelectors", selectors))
    return matched
