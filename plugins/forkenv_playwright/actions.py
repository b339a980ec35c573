"""The driver's own actions, beside those that the core's capabilities bring."""

from __future__ import annotations

from typing import Annotated

import attrs

from forkenv import Between
from forkenv.actions import Targeted

TabIndex = Annotated[int, Between(0)]


class Refused(Exception):
    """The page cannot do what an action asks. The agent is told why, and the episode goes on."""


@attrs.frozen
class Forward:
    """Go forward one page in the history."""


@attrs.frozen
class Hover(Targeted):
    """Move the pointer over an element, named by its id in the observation or by a CSS selector."""


@attrs.frozen
class Select(Targeted):
    """Choose an option of a list by its value or label; several if the list allows it."""

    value: str | tuple[str, ...]


@attrs.frozen
class Upload(Targeted):
    """Give files that the task offers, by name, to a file input or a button that asks for them."""

    files: str | tuple[str, ...]


@attrs.frozen
class NewTab:
    """Open a tab, at a URL or blank, and switch to it."""

    url: str | None = None


@attrs.frozen
class SwitchTab:
    """Switch to a tab, counting from 0."""

    index: TabIndex


@attrs.frozen
class CloseTab:
    """Close a tab, by default the current one."""

    index: TabIndex | None = None


@attrs.frozen
class AnswerDialog:
    """Accept or dismiss the open alert, confirm or prompt. A prompt is given the text."""

    accept: bool = True
    text: str | None = None


OWN_ACTIONS: dict[str, type] = {
    "forward": Forward,
    "hover": Hover,
    "select": Select,
    "upload": Upload,
    "new_tab": NewTab,
    "switch_tab": SwitchTab,
    "close_tab": CloseTab,
    "answer_dialog": AnswerDialog,
}


def listed(value: str | tuple[str, ...]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)
