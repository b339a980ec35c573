"""A page of widgets as HTML and as text."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from forkenv_memory.widgets import Placed

TAGS = {
    "window": "header",
    "heading": "h1",
    "label": "p",
    "link": "a",
    "button": "button",
    "field": "input",
    "checkbox": "input",
    "list": "select",
}


def page_html(title: str, widgets: Iterable[Placed]) -> str:
    body = "\n".join(map(_element, widgets))
    head = f"<head><title>{escape(title)}</title></head>"
    return f"<!doctype html>\n<html>{head}<body><form>\n{body}\n</form></body></html>"


def page_text(widgets: Iterable[Placed]) -> str:
    return "\n".join(w.text if w.value is None else f"{w.text}: {w.value}" for w in widgets)


def _element(widget: Placed) -> str:
    tag, text = TAGS[widget.kind], escape(widget.text)
    start = f'<{tag} id="{escape(widget.id)}"'
    match widget.kind:
        case "field":
            return f'{start} type="text" placeholder="{text}" value="{escape(str(widget.value))}">'
        case "checkbox":
            checked = " checked" if widget.value else ""
            return f'<label>{start} type="checkbox"{checked}>{text}</label>'
        case "list":
            options = (_option(item, item == widget.value) for item in widget.items)
            return f'{start} aria-label="{text}">{"".join(options)}</select>'
        case "link":
            start += f' href="{escape(getattr(widget.widget, "goto", None) or "#")}"'
    return f"{start}>{text}</{tag}>"


def _option(item: str, is_selected: bool) -> str:
    start = "<option selected>" if is_selected else "<option>"
    return f"{start}{escape(item)}</option>"
