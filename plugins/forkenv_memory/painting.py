"""Drawing widgets with pillow."""

from __future__ import annotations

import functools

from PIL import Image, ImageDraw, ImageFont

from forkenv import Frame
from forkenv_memory.widgets import ROW_HEIGHT, Placed

_INK, _FAINT, _ACCENT, _TINT = "#1c2330", "#8b93a1", "#2563eb", "#dbe7ff"
_font = functools.cache(ImageFont.load_default)


@functools.lru_cache(maxsize=4)
def paint(size: tuple[int, int], background: str, widgets: tuple[Placed, ...]) -> Frame:
    """The same `Frame` for the same widgets, drawn only if its pixels are wanted."""

    @functools.cache
    def picture() -> Image.Image:
        image = Image.new("RGB", size, background)
        for widget in widgets:
            # On a tile of its own, so that long text is cut at the widget's edge.
            x, y, width, height = widget.box
            tile = image.crop((x, y, x + width, y + height))
            _draw(ImageDraw.Draw(tile), widget)
            image.paste(tile, (x, y))
        return image

    return Frame(size, lambda: picture().copy())


def _draw(pen: ImageDraw.ImageDraw, widget: Placed) -> None:
    right, bottom = widget.box[2] - 1, widget.box[3] - 1
    whole, middle = (0, 0, right, bottom), bottom // 2 + 1
    edge = _ACCENT if widget.focused else _FAINT
    line_width = 2 if widget.focused else 1

    def write(
        x: float, y: float, text: str, ink: str = _INK, at: str = "lm", size: int = 15
    ) -> None:
        pen.text((x, y), text, ink, _font(size), anchor=at)

    match widget.kind:
        case "window":
            pen.rectangle(whole, "#f6f7f9", _FAINT)
            pen.rectangle((0, 0, right, 27), _INK)
            write(10, 14, widget.text, "white")
        case "heading":
            write(0, middle, widget.text, size=22)
        case "label":
            write(0, middle, widget.text)
        case "link":
            write(0, middle, widget.text, _ACCENT)
            length = _font(15).getlength(widget.text)
            pen.line((0, middle + 8, length, middle + 8), _ACCENT, line_width)
        case "button":
            pen.rounded_rectangle(whole, 5, _ACCENT, _INK if widget.focused else _ACCENT, 2)
            write(right / 2, middle, widget.text, "white", "mm")
        case "field":
            pen.rounded_rectangle(whole, 4, "white", edge, line_width)
            text = str(widget.value)[-200:]
            overflow = max(0, _font(15).getlength(text) - right + 16)
            write(8 - overflow, middle, text or widget.text, _INK if text else _FAINT)
        case "checkbox":
            pen.rounded_rectangle((0, middle - 9, 17, middle + 8), 3, "white", edge, 2)
            if widget.value:
                pen.line((4, middle, 8, middle + 4, 14, middle - 5), _ACCENT, 3)
            write(26, middle, widget.text)
        case "list":
            pen.rectangle(whole, "white")
            last_row = widget.first_row + bottom // ROW_HEIGHT
            for row, item in enumerate(widget.items[widget.first_row : last_row + 1]):
                if item == str(widget.value):
                    pen.rectangle((0, row * ROW_HEIGHT, right, (row + 1) * ROW_HEIGHT), _TINT)
                write(8, (row + 0.5) * ROW_HEIGHT, item)
            pen.rectangle(whole, None, edge, line_width)
