"""The `marked_screen` observation: the screenshot, with ids on what the pointer can use."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import attrs
from PIL import Image, ImageDraw, ImageFont

from forkenv.kit import Region

# Dark enough for white digits, and taken in turn so that a label goes with one box only.
_COLOURS = ("#c5221f", "#1a5fd0", "#137333", "#8430ce", "#a85400", "#007b83")
_FONT_SIZE = 12
Box = tuple[int, int, int, int]
_font = functools.cache(ImageFont.load_default)


@attrs.frozen
class Mark:
    label: str
    region: Region


def draw_marks(screen: Image.Image, marks: Sequence[Mark], scale: float) -> Image.Image:
    image = screen.copy()
    draw = ImageDraw.Draw(image)
    font_size = round(_FONT_SIZE * max(scale, 1))
    colours = [_COLOURS[index % len(_COLOURS)] for index in range(len(marks))]
    for mark, colour in zip(marks, colours, strict=True):
        x, y, width, height = mark.region
        draw.rectangle(
            (x, y, x + width - 1, y + height - 1), outline=colour, width=round(scale) or 1
        )
    taken: list[Box] = []
    for mark, colour in zip(marks, colours, strict=True):
        label = _written(mark.label, font_size)
        box = _place_label(mark.region, (label.width - 1, label.height), image.size, taken)
        taken.append(box)
        draw.rectangle(box, colour)
        draw.bitmap((box[0], box[1] - 1), label, "white")
    return image


@functools.lru_cache(4096)
def _written(label: str, font_size: int) -> Image.Image:
    """As a mask. Every step has much the same labels, and writing them is most of the work."""
    font = _font(font_size)
    _, _, width, height = (round(side) for side in font.getbbox(label))
    mask = Image.new("L", (width + 4, height + 1))
    ImageDraw.Draw(mask).text((2, 0), label, 255, font)
    return mask


def _place_label(
    region: Region, size: tuple[int, int], screen: tuple[int, int], taken: list[Box]
) -> Box:
    """The first place at a corner of the region that hides no other label."""
    x, y, width, height = region
    above, below, right = y - size[1], y + height, x + width - size[0]
    boxes = []
    for left, top in ((x, above), (right, above), (x, below), (right, below), (x, y)):
        left = max(0, min(left, screen[0] - size[0] - 1))
        top = max(0, min(top, screen[1] - size[1] - 1))
        boxes.append((left, top, left + size[0], top + size[1]))
    free = (box for box in boxes if not any(_overlap(box, other) for other in taken))
    return next(free, boxes[0])


def _overlap(one: Box, other: Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
