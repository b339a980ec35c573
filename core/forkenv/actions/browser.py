"""The actions that `browser_action` brings. They reach the driver as they are."""

from __future__ import annotations

import attrs

from forkenv.actions.input import LongText


@attrs.frozen
class Goto:
    """Open a URL, which may be relative to the current page."""

    url: LongText


@attrs.frozen
class Back:
    """Go back one page in the history."""


@attrs.frozen(kw_only=True)
class Targeted:
    """The base of actions on one element, named by its id in the observation or by CSS."""

    id: str | int | None = None
    selector: LongText | None = None

    def __attrs_post_init__(self) -> None:
        if (self.id is None) == (self.selector is None):
            raise ValueError("give either id or selector")


@attrs.frozen
class ClickElement(Targeted):
    """Click an element, named by its id in the observation or by a CSS selector."""


@attrs.frozen
class Fill(Targeted):
    """Replace the text of a field, named by its id in the observation or by a CSS selector."""

    text: LongText


BROWSER_ACTIONS: dict[str, type] = {
    "goto": Goto,
    "back": Back,
    "click_element": ClickElement,
    "fill": Fill,
}
