"""The tree as text, in the form of the browser's outline: `[7] button "Save" focused`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import attrs

from forkenv_x11.accessibility.nodes import Node, State

ROLES_WITH_A_NUMBER = {"level bar", "progress bar", "slider", "spin button"}
# AT-SPI's roles, where the web's word is not the same without its spaces.
_ROLES = {
    "check menu item": "menuitemcheckbox",
    "column header": "columnheader",
    "dialog": "dialog",
    "document frame": "document",
    "document presentation": "document",
    "document spreadsheet": "document",
    "document text": "document",
    "document web": "document",
    "drawing area": "canvas",
    "entry": "textbox",
    "file chooser": "dialog",
    "frame": "window",
    "icon": "image",
    "level bar": "meter",
    "page tab": "tab",
    "page tab list": "tablist",
    "panel": "group",
    "password text": "textbox",
    "push button": "button",
    "radio button": "radio",
    "radio menu item": "menuitemradio",
    "status bar": "status",
    "statusbar": "status",
    "table cell": "cell",
    "table column header": "columnheader",
    "table row": "row",
    "table row header": "rowheader",
    "text": "textbox",
    "toggle button": "button",
}
_LAYOUT = {
    "filler",
    "layered pane",
    "redundant object",
    "root pane",
    "scroll bar",
    "scroll pane",
    "section",
    "separator",
    "split pane",
    "unknown",
    "viewport",
}
_PLAIN_TEXT = {"label", "static", "caption"}
_CHECKABLE = {"checkbox", "menuitemcheckbox", "menuitemradio", "radio", "switch"}
_LONGEST_ROW = 200
_FLAGS = {
    State.SELECTED: "selected",
    State.REQUIRED: "required",
    State.MODAL: "modal",
    State.FOCUSED: "focused",
}


@attrs.frozen
class Element:
    """A line of the outline that has an id."""

    id: int
    role: str
    node: Node
    ancestors: tuple[Node, ...]
    words: str
    """The line after its id."""

    @property
    def row(self) -> str | None:
        """The text of the table's row or the list's item that it is in."""
        for ancestor in reversed(self.ancestors):
            if ancestor.role in ("table row", "list item"):
                return " ".join(_names_in(ancestor))[:_LONGEST_ROW]
        return None


def is_layout(node: Node) -> bool:
    """Whether it only arranges others."""
    return node.role in _LAYOUT or (node.role in ("panel", "icon") and not node.name)


class Outline:
    """Ids count the lines from the top, so they depend on nothing that the text does not show."""

    def __init__(self, windows: list[Node]) -> None:
        self.windows = windows
        self.elements: list[Element] = []
        self.lines: list[tuple[str, Node]] = []
        for window in windows:
            self._add(window, (), indent="")
        self.text = "\n".join(line for line, _ in self.lines)

    def describe(self, element: Element) -> dict[str, Any]:
        """Plain values by which `find` knows the element in another outline of an equal world."""
        description: dict[str, Any] = {"role": element.role, "name": element.node.name}
        if len(self._alike(description)) > 1 and element.row:
            description["row"] = element.row
        ids = [other.id for other in self._alike(description)]
        return description | {"number": ids.index(element.id) + 1, "of": len(ids)}

    def find(self, description: dict[str, Any]) -> Element | None:
        alike = self._alike(description)
        return alike[description["number"] - 1] if len(alike) == description["of"] else None

    def _alike(self, description: dict[str, Any]) -> list[Element]:
        role, name = description["role"], description["name"]
        alike = [one for one in self.elements if (one.role, one.node.name) == (role, name)]
        if "row" in description:
            return [one for one in alike if one.row == description["row"]]
        return alike

    def _add(self, node: Node, ancestors: tuple[Node, ...], indent: str) -> None:
        if node.role == "note" or (node.role in _PLAIN_TEXT and node.box):
            # Text is quoted, so that a program cannot write what looks like a line of the outline.
            if text := (node.value or node.name).strip():
                self.lines.append((f"{indent}text {_quoted(text)}", node))
        elif node.box and not is_layout(node) and not _only_wraps_a_cell(node):
            role = _ROLES.get(node.role, node.role.replace(" ", ""))
            name = [_quoted(node.name)] if node.name else []
            words = " ".join([role, *name, *_properties(node, role)])
            element = Element(len(self.elements) + 1, role, node, ancestors, words)
            self.elements.append(element)
            self.lines.append((f"{indent}[{element.id}] {words}", node))
            indent += "  "
        for child in node.children:
            self._add(child, (*ancestors, node), indent)


def _names_in(node: Node) -> Iterator[str]:
    if node.name:
        yield node.name
    for child in node.children:
        yield from _names_in(child)


def _only_wraps_a_cell(node: Node) -> bool:
    """GTK makes a cell of each part of a cell, such as its icon and its text."""
    is_blank = node.role == "table cell" and not node.name and not node.value
    return is_blank and any(child.role == "table cell" for child in node.children)


def _properties(node: Node, role: str) -> list[str]:
    states, properties = node.states, []
    if node.role == "password text":
        properties += ['type="password"', f"value={_quoted('•' * len(node.value or ''))}"]
    elif node.value is not None and (role == "textbox" or node.value not in ("", node.name)):
        properties.append(f"value={_quoted(node.value)}")
    is_on = State.CHECKED in states or State.PRESSED in states
    if role in _CHECKABLE:
        properties.append("checked" if is_on else "unchecked")
    elif is_on:
        properties.append("pressed")
    if State.EXPANDABLE in states:
        properties.append("expanded" if State.EXPANDED in states else "collapsed")
    if node.is_disabled:
        properties.append("disabled")
    if role == "textbox" and (State.READ_ONLY in states or State.EDITABLE not in states):
        properties.append("readonly")
    if State.ACTIVE in states and role in ("window", "dialog", "alert"):
        properties.append("active")
    return properties + [word for state, word in _FLAGS.items() if state in states]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
