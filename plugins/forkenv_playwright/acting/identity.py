"""What a run records of the element that an action used, and finding it again in a replay.

That is its role, its name and, if others look the same, the text of its row. Its id may have
changed. A click at a point stops too, if the recorded control is no longer under it.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence
from typing import Any

import attrs
from playwright.async_api import Frame

from forkenv import RestoreDiverged
from forkenv.kit import substitute
from forkenv_playwright.acting.elements import Element
from forkenv_playwright.context.documents import DocumentGone, loaded_frames
from forkenv_playwright.context.episode_context import EpisodeContext

NOT_FOUND = {"found": False}
"""The target of an action that named no element. Its replay must press nothing either."""
_RANDOM_SEGMENT = re.compile(r"(?<=/)(?=[^/]*\d)(?=[^/]*[a-zA-Z])[\w-]{16,}")


@attrs.frozen
class ElementIdentity:
    """An element as an agent sees it."""

    page: str
    kind: str
    """Its role, or else its tag."""
    name: str
    visible: bool
    row: str | None = None
    """The text around it, if others have the same kind and name."""
    twins: int = 1
    """How many elements have this row as well. It is number `index` of them."""
    index: int = 0

    id: str | None = attrs.field(default=None, eq=False)
    box: Sequence[int] | None = attrs.field(default=None, eq=False)
    """These two are for whoever looks at a run: its id in the outline, and its part of the screen
    before any scrolling. A replay ignores them."""

    @classmethod
    async def of(cls, element: Element) -> ElementIdentity:
        fields = await element.call("identify", element.context.volatile_selectors)
        viewport, prefix = await element.viewport()
        number, box = fields.pop("id"), viewport.box(fields.pop("edges"))
        shown_id = f"{prefix}{number}" if number and prefix is not None else None
        return cls(**fields, id=shown_id, box=box if all(box[2:]) else None)

    def recorded(self) -> dict[str, Any]:
        return attrs.asdict(self, filter=lambda field, value: value != field.default)

    def __str__(self) -> str:
        row = f' in "{self.row}"' if self.row else ""
        return f'the {self.kind} "{self.name}"{row} on {self.page}'


async def find_again(
    context: EpisodeContext, meant: ElementIdentity, found: Element | None
) -> Element:
    """The element that was meant. `found` is what the action's id, selector or point gives now."""
    now = await ElementIdentity.of(found) if found else None
    if found and now == meant:
        return found
    matches = []
    for frame in loaded_frames(context.tabs.current.page.main_frame):
        with contextlib.suppress(DocumentGone):
            matches += [Element(context, frame, h) for h in await _search(context, frame, meant)]
    # Look-alikes that had no need of a row then cannot be told apart now.
    if found and found in matches and meant.row is not None:
        return found
    if len(matches) == 1:
        return matches[0]
    raise diverged(meant, now)


def diverged(meant: ElementIdentity, now: ElementIdentity | None) -> RestoreDiverged:
    instead = f"Its place is taken by {now}" if now else "Nothing is in its place"
    return RestoreDiverged(
        f"the replay stopped before pressing anything: it cannot tell which element is {meant}."
        f" {instead}. If that text may differ between equal worlds, declare it in"
        " environment.volatile with a text rule."
    )


async def _search(context: EpisodeContext, frame: Frame, meant: ElementIdentity) -> list[int]:
    """The handles of the elements of one frame that match, leaving out what is volatile."""
    call, selectors = context.documents.call, context.volatile_selectors

    def steady(text: str) -> str:
        for pattern in context.volatile_patterns:
            text = substitute(pattern, "", text)
        return text

    listing = await call(frame, "candidates", meant.kind, meant.visible, selectors)
    pages = {_RANDOM_SEGMENT.sub("", steady(path)) for path in (listing["page"], meant.page)}
    if len(pages) > 1 and not any(rule.state == "url" for rule in context.volatile):
        return []
    alike = [handle for handle, name in listing["named"] if steady(name) == steady(meant.name)]
    if meant.row is None:
        return alike
    rows = await call(frame, "rows", alike, selectors)
    twins = [handle for handle, row in rows if steady(row) == steady(meant.row)]
    return [twins[meant.index]] if len(twins) == meant.twins else []
