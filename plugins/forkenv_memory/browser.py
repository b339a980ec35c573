"""`memory-browser`: pages, links and forms, with HTML, element ids and a screenshot."""

from __future__ import annotations

from typing import Any
from urllib.parse import urljoin

import attrs

from forkenv import ActionResult, Input, Observation, Traits, hookimpl
from forkenv.actions import Back, ClickElement, Fill, Goto
from forkenv.kit import Size, suggest
from forkenv_memory.base import not_covered
from forkenv_memory.markup import TAGS, page_html, page_text
from forkenv_memory.painting import paint
from forkenv_memory.surface import Surface
from forkenv_memory.widgets import ROW_HEIGHT, Placed, Widget, check_widgets, names_of

_MARGIN, _GAP, _ADDRESS_BAR, _NOTCH = 24, 8, 28, 60
_WIDTHS = {"button": 180, "field": 320, "list": 320}


@attrs.frozen(kw_only=True)
class Element(Widget):
    """A widget on a page. After its rule has run, the browser opens `goto`."""

    goto: str | None = None


@attrs.frozen
class Page:
    title: str = ""
    elements: tuple[Element, ...] = ()


@attrs.define(eq=False, kw_only=True)
class MemoryBrowser(Surface):
    """A site whose pages are declared by URL. The state has the current one under "url"."""

    url: str = "/"
    viewport: Size = (640, 480)
    pages: dict[str, Page] = attrs.field(factory=lambda: {"/": Page()})

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        targets = [self.url]
        for url, page in self.pages.items():
            check_widgets(page.elements, self.initial)
            targets += [urljoin(url, element.goto) for element in page.elements if element.goto]
        if unknown := sorted(set(targets) - self.pages.keys()):
            missing = unknown[0]
            raise ValueError(f'there is no page "{missing}". {suggest(missing, self.pages)}')

    @hookimpl
    def capabilities(self) -> set[str]:
        seen = ("visual", "text", "html", "accessibility", "structured")
        return {
            *(f"{kind}_observation" for kind in seen),
            *(f"{kind}_action" for kind in ("pointer", "keyboard", "browser")),
            "state_inspection",
            "snapshot_restore",
        }

    @hookimpl
    def traits(self) -> Traits:
        return Traits(
            modalities=("screen", "text", "html", "accessibility", "structured"),
            not_covered=not_covered(one for page in self.pages.values() for one in page.elements),
        )

    @hookimpl
    def observe(self) -> Observation:
        url, elements = self._ui["url"], self._elements()
        title = self.pages[url].title
        return {
            "screen": paint(self.viewport, "white", (*elements, self._address_bar())),
            "html": page_html(title, elements),
            "text": page_text(elements),
            "accessibility": "\n".join(element.outline() for element in elements),
            "structured": {"url": url, "title": title},
        }

    @hookimpl
    def act(self, action: Input | Goto | Back | ClickElement | Fill) -> ActionResult:
        match action:
            case Input():
                return self._deliver(action)
            case Goto(url):
                return self._open(url)
            case Back() if self._hands["history"]:
                *history, previous = self._hands["history"]
                self._show(previous, history)
                return ActionResult()
            case Back():
                return ActionResult(ok=False, error="there is no earlier page")
        return self._on_element(action)

    def _on_element(self, action: ClickElement | Fill) -> ActionResult:
        wanted = action.selector or f"#{action.id}"
        target = next((one for one in self._elements() if _matches(one, wanted)), None)
        if target is None:
            return ActionResult(ok=False, error=f"no element matches {wanted}; use #id or a tag")
        if isinstance(action, ClickElement):
            return next(self._click(target), ActionResult())
        if target.kind != "field" and action.text not in target.items:
            choices = f"one of {list(target.items)}" if target.items else "no text"
            return ActionResult(ok=False, error=f"{wanted} is a {target.kind}, and takes {choices}")
        self._hands["focus"] = target.id
        self._bind(target, action.text)
        return self._activate(target) if target.kind == "list" else ActionResult()

    def _initial_ui(self) -> dict[str, Any]:
        return {"url": self.url, "ui": super()._initial_ui()["ui"] | {"history": [], "top": 0}}

    def _layout(self) -> tuple[Placed, ...]:
        return (*self._elements(), self._address_bar())

    def _elements(self) -> list[Placed]:
        """The page's elements, in one column."""
        elements, hands = self.pages[self._ui["url"]].elements, self._hands
        page_width, y = self.viewport[0], _ADDRESS_BAR + _MARGIN - hands["top"]
        layout = []
        for name, element in zip(names_of(elements), elements, strict=True):
            if self._store.holds(element.when, {}):
                placed = Placed.of(element, name, (0, 0, 1, 1), self._store, hands)
                width = _WIDTHS.get(element.kind, max(1, page_width - 2 * _MARGIN))
                height = ROW_HEIGHT * len(placed.items) or 32
                layout.append(attrs.evolve(placed, box=(_MARGIN, y, width, height)))
                y += height + _GAP
        return layout

    def _address_bar(self) -> Placed:
        box = (0, 0, self.viewport[0], _ADDRESS_BAR)
        bar = Placed.of(Widget(kind="window"), "", box, self._store, self._hands)
        return attrs.evolve(bar, text=self._ui["url"])

    def _activate(self, placed: Placed) -> ActionResult:
        result = super()._activate(placed)
        if result.ok and isinstance(placed.widget, Element) and placed.widget.goto:
            self._open(placed.widget.goto)
        return result

    def _scroll_page(self, notches: int) -> None:
        top = self._hands["top"]
        bottom = max(placed.box[1] + placed.box[3] for placed in self._layout()) + top + _MARGIN
        self._hands["top"] = max(0, min(top + notches * _NOTCH, bottom - self.viewport[1]))

    def _open(self, link: str) -> ActionResult:
        url = link if link in self.pages or "//" in link else urljoin(self._ui["url"], link)
        if url not in self.pages:
            return ActionResult(ok=False, error=f"there is no page {url}")
        self._show(url, [*self._hands["history"], self._ui["url"]])
        return ActionResult()

    def _show(self, url: str, history: list[str]) -> None:
        self._ui["url"] = url
        self._hands.update(history=history, focus=None, top=0, scrolled={})


def _matches(element: Placed, selector: str) -> bool:
    tag = TAGS[element.kind]
    return selector in (tag, f"#{element.id}", f"{tag}#{element.id}")
