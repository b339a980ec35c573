"""Widgets as a manifest declares them, and as they stand on a screen at one moment."""

from __future__ import annotations

from typing import Any, Literal

import attrs

from forkenv.kit import Region
from forkenv_memory.rules import Condition, Refused, Rule, Store, as_text

Kind = Literal["window", "heading", "label", "link", "button", "field", "checkbox", "list"]
ROW_HEIGHT = 24
FOCUSABLE = ("link", "button", "field", "checkbox", "list")
_BOUND = ("field", "checkbox", "list")


@attrs.frozen(kw_only=True)
class Widget(Rule):
    """Its rule runs on a click or, for a field, on Enter. It is there only `when` all hold.

    `bind` is the path of the state that a field, a checkbox or a list shows and changes.
    """

    kind: Kind
    id: str | None = None
    text: str = ""
    bind: str | None = None
    items: tuple[str, ...] | str = ()
    when: tuple[Condition, ...] = ()

    def __attrs_post_init__(self) -> None:
        if (self.bind is not None) != (self.kind in _BOUND):
            raise ValueError(f"bind is needed by {', '.join(_BOUND)}, and taken by no other kind")


@attrs.frozen
class Placed:
    """A widget with its templates filled in. Equal ones are drawn equally."""

    widget: Widget = attrs.field(eq=False)
    id: str
    kind: Kind
    box: Region
    text: str
    value: Any
    items: tuple[str, ...]
    focused: bool
    first_row: int

    @classmethod
    def of(cls, widget: Widget, name: str, box: Region, store: Store, ui: dict[str, Any]) -> Placed:
        items = store.fill(widget.items, {}) if isinstance(widget.items, str) else widget.items
        return cls(
            widget=widget,
            id=name,
            kind=widget.kind,
            box=box,
            text=as_text(store.fill(widget.text, {})),
            value=store.get(widget.bind) if widget.bind else None,
            items=tuple(map(as_text, items)),
            focused=ui["focus"] == name,
            first_row=ui["scrolled"].get(name, 0),
        )

    def covers(self, x: int, y: int) -> bool:
        left, top, width, height = self.box
        return left <= x < left + width and top <= y < top + height

    def outline(self) -> str:
        value = "" if self.value is None else f" value={self.value!r}"
        items = f" items={list(self.items)}" if self.items else ""
        focus = " focused" if self.focused else ""
        return f"[{self.id}] {self.kind} {self.text!r}{value}{items}{focus} box={list(self.box)}"


def names_of(widgets: tuple[Widget, ...]) -> list[str]:
    """Each widget's id: its own, or else its place in the list."""
    return [widget.id or f"e{index + 1}" for index, widget in enumerate(widgets)]


def check_widgets(widgets: tuple[Widget, ...], state: dict[str, Any]) -> None:
    names = names_of(widgets)
    for name, widget in zip(names, widgets, strict=True):
        if names.count(name) > 1:
            raise ValueError(f'two widgets have the id "{name}"')
        try:
            Placed.of(widget, name, (0, 0, 1, 1), Store(state), {"focus": None, "scrolled": {}})
            Store(state).holds(widget.when, {})
        except Refused as error:
            raise ValueError(f'widget "{name}": {error} in the state') from None
