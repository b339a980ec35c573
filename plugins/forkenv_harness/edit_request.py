"""The intervention `edit_request`: changing what a model is sent."""

from __future__ import annotations

from typing import Annotated, Any, Literal

import attrs

from forkenv import Between, Intervention, Moment


@attrs.frozen
class EditRequest(Intervention):
    """Edit each text of one `part` of a request. `tool` narrows tools and their results to one."""

    on = "request"

    part: Literal["system", "tools", "tool_results", "user", "assistant"]
    tool: str | None = None
    old: Annotated[str, Between(1)] | None = None
    new: str | None = None
    after: str = ""

    def __attrs_post_init__(self) -> None:
        if self.new is None and (self.old or not self.after):
            raise ValueError("give new (with old, to replace only that), or after")
        if self.tool and not self.part.startswith("tool"):
            raise ValueError('tool goes with part = "tools" or "tool_results"')

    def apply(self, value: list[dict[str, Any]], moment: Moment) -> None:
        for text in value:
            if text["part"] == self.part and self.tool in (None, text["tool"]):
                self._edit(text["pieces"])

    def _edit(self, pieces: list[str]) -> None:
        if self.new is not None:
            for index, piece in enumerate(pieces):
                if self.old:
                    pieces[index] = piece.replace(self.old, self.new)
                else:
                    pieces[index] = " " if index else self.new  # An API may refuse an empty piece.
        if self.after:
            pieces[-1] += f"\n\n{self.after}"
