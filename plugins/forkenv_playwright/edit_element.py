"""The `edit_element` intervention: change a page, by CSS selector, before it is drawn."""

from __future__ import annotations

import html
import re
from fnmatch import fnmatchcase
from typing import Annotated, Literal

import attrs
from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError
from w3lib.encoding import html_to_unicode, read_bom

from forkenv import Intervention, Moment, Response

_QUOTED = r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\\."""
_BEFORE_A_BARE_LIST = r"(?<![^\s>+~,(])(?=:(?:is|where|not)\()"


def _for_lexbor(selector: str) -> str:
    """For `:is(a) b` Lexbor tries only the parent of `b`. For `*:is(a) b`, every ancestor."""
    return re.sub(f"({_QUOTED})|{_BEFORE_A_BARE_LIST}", lambda found: found[1] or "*", selector)


def _check_selector(selector: str) -> None:
    try:
        LexborHTMLParser("").css(selector)
    except SelectolaxError:
        raise ValueError(f"{selector!r} is not a CSS selector") from None


@attrs.frozen
class EditElement(Intervention):
    """Give each match of `selector` other `text`, `html` or `attributes`, or `remove` it."""

    selector: Annotated[str, _check_selector]
    text: str | None = None
    html: str | None = None
    attributes: dict[str, str | Literal[False]] = attrs.field(factory=dict)
    """False takes an attribute away."""
    remove: bool = False
    url: str = "*"
    on: Literal["response"] = "response"

    def __attrs_post_init__(self) -> None:
        contents = [self.text is not None, self.html is not None, self.remove].count(True)
        if contents > 1 or not (contents or self.attributes):
            raise ValueError("give one of text, html and remove, or attributes")

    def apply(self, value: Response, moment: Moment) -> Response:
        if not ("html" in value.content_type and fnmatchcase(value.url, self.url)):
            return value
        _, source = html_to_unicode(f"charset={value.charset}", value.body)
        document = LexborHTMLParser(source)
        before = document.html
        # An element is listed once for each part of the selector that it matches.
        matches = {element.mem_id: element for element in document.css(_for_lexbor(self.selector))}
        # Inner matches first, since editing an outer one frees what it holds.
        for element in reversed(matches.values()):
            self._edit(element)
        after = document.html
        if after is None or after == before:
            return value
        return value.with_text(f"\ufeff{after}" if read_bom(value.body)[1] else after)

    def _edit(self, element: LexborNode) -> None:
        for name, setting in self.attributes.items():
            if setting is not False:
                element.attrs[name] = setting
            elif name in element.attrs:
                del element.attrs[name]
        if self.remove:
            element.decompose()
        elif self.html is not None:
            element.inner_html = self.html
        elif self.text is not None:
            is_raw = element.tag in ("script", "style")
            element.inner_html = self.text if is_raw else html.escape(self.text)
