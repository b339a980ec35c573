"""Where two screens differ."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import attrs

from forkenv.contract.frame import Frame
from forkenv.contract.values import Region

if TYPE_CHECKING:
    from PIL.Image import Image

# Changes in squares of this side that touch are one region, so that a word is not many.
_CELL = 10
_LISTED = 20
_ANY_TO_WHITE = [0, *[255] * 255]


@attrs.frozen
class ScreenDifference:
    saved: Image
    found: Image
    changed: Image
    """White where the two differ."""
    regions: tuple[Region, ...]

    @property
    def region(self) -> Region:
        """The box around all of `regions`."""
        return box_around(self.regions)

    def __str__(self) -> str:
        if self.saved.size != self.found.size:
            return f"saved at size {self.saved.size}, found at {self.found.size}"
        if len(self.regions) == 1:
            return f"pixels differ in the region {list(self.regions[0])}"
        listed = ", ".join(str(list(region)) for region in self.regions[:_LISTED])
        more = ", ..." if len(self.regions) > _LISTED else ""
        return f"pixels differ in {len(self.regions)} regions: {listed}{more}"

    def picture(self) -> Image:
        """Saved, found, and the differing pixels in red, side by side."""
        from PIL import Image, ImageDraw

        whole = (0, 0, *self.changed.size)
        marked = Image.blend(self.changed.convert("RGB"), self.saved.crop(whole), 0.3)
        marked.paste("red", mask=self.changed)
        for x, y, width, height in self.regions:
            outline = x - 3, y - 3, x + width + 2, y + height + 2
            ImageDraw.Draw(marked).rectangle(outline, None, "red")
        panels = {"saved": self.saved, "restored": self.found, "difference": marked}
        pitch = marked.width + 8
        picture = Image.new("RGB", (3 * pitch - 8, marked.height + 24), "white")
        for index, (title, panel) in enumerate(panels.items()):
            picture.paste(panel, (index * pitch, 24))
            ImageDraw.Draw(picture).text((index * pitch + 4, 3), title, "black", font_size=15)
        return picture


def watched_pixels(saved: Frame, found: Frame, masks: Iterable[Region]) -> Image:
    """White wherever the two screens must agree."""
    from PIL import Image

    size = max(saved.size[0], found.size[0]), max(saved.size[1], found.size[1])
    watched = Image.new("L", size, 255)
    for x, y, width, height in masks:
        watched.paste(0, (x, y, x + width, y + height))
    return watched


def screen_difference(saved: Frame, found: Frame, watched: Image) -> ScreenDifference | None:
    from PIL import ImageChops

    if saved is found:
        return None
    was, now = saved.image(), found.image()
    if was.size != now.size:
        return ScreenDifference(was, now, watched, ((0, 0, *watched.size),))
    delta = ImageChops.difference(was, now)
    if not delta.getbbox():
        return None
    any_channel = delta.point(_ANY_TO_WHITE * 3).convert("L").point(_ANY_TO_WHITE)
    changed = ImageChops.darker(any_channel, watched)
    regions = tuple(changed_regions(changed))
    return ScreenDifference(was, now, changed, regions) if regions else None


def changed_regions(changed: Image) -> Iterator[Region]:
    """A tight box around each cluster of white pixels, from the top down."""
    coarse = changed.reduce(_CELL).tobytes()  # One white pixel in a cell still leaves it above 0.
    columns = -(-changed.width // _CELL)
    cells = [(index % columns, index // columns) for index, value in enumerate(coarse) if value]
    unvisited = set(cells)
    for cell in cells:
        if cell in unvisited:
            xs, ys = zip(*_take_cluster(cell, unvisited), strict=True)
            left, top = min(xs) * _CELL, min(ys) * _CELL
            box = changed.crop((left, top, (max(xs) + 1) * _CELL, (max(ys) + 1) * _CELL)).getbbox()
            assert box
            yield left + box[0], top + box[1], box[2] - box[0], box[3] - box[1]


def box_around(regions: Iterable[Region]) -> Region:
    corners = [(x, y, x + width, y + height) for x, y, width, height in regions]
    lefts, tops, rights, bottoms = zip(*corners, strict=True)
    return min(lefts), min(tops), max(rights) - min(lefts), max(bottoms) - min(tops)


def _take_cluster(first: tuple[int, int], unvisited: set[tuple[int, int]]) -> list[tuple[int, int]]:
    cluster = [first]
    unvisited.remove(first)
    for x, y in cluster:  # It grows as its cells are visited.
        around = unvisited.intersection(itertools.product((x - 1, x, x + 1), (y - 1, y, y + 1)))
        unvisited -= around
        cluster += around
    return cluster
