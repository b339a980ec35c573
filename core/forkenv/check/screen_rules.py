"""Regions that cover how screens differ, now and the next time."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from forkenv.contract.values import Region
from forkenv.proof.pixels import box_around

if TYPE_CHECKING:
    from PIL.Image import Image

_TALLEST_TEXT = 64
_MARGIN = 2


def around_its_word(region: Region, picture: Image) -> Region:
    """The changed pixels and the word that they are in: a clock's other digits will change too."""
    import numpy

    x, y, width, height = region
    left, top, right, bottom = x, y, x + width, y + height
    if height <= _TALLEST_TEXT:
        pixels = numpy.asarray(picture.convert("L"))
        near = pixels[max(top - 4, 0) : bottom + 4, max(left - 4, 0) : right + 4]
        is_ink = pixels != numpy.bincount(near.ravel()).argmax()
        top, bottom = _grown(is_ink[:, left:right].any(axis=1), top, bottom, 0, _TALLEST_TEXT // 4)
        gap, reach = max((bottom - top) * 2 // 3, 3), 8 * (bottom - top)
        left, right = _grown(is_ink[top:bottom].any(axis=0), left, right, gap, reach)
    left, top = max(left - _MARGIN, 0), max(top - _MARGIN, 0)
    right, bottom = min(right + _MARGIN, picture.width), min(bottom + _MARGIN, picture.height)
    return left, top, right - left, bottom - top


def _grown(ink: Iterable[bool], start: int, end: int, gap: int, reach: int) -> tuple[int, int]:
    """A span, grown both ways over ink and over gaps of at most `gap`."""
    marks = list(ink)

    def further(ahead: list[bool]) -> int:
        taken = 0
        for distance, is_ink in enumerate(ahead[: reach + 1], 1):
            if is_ink:
                taken = distance
            elif distance - taken > gap:
                return taken
        return taken if len(ahead) <= reach else 0  # Ink without end is a picture, and not a word.

    return start - further(marks[:start][::-1]), end + further(marks[end:])


def joined(regions: Iterable[Region]) -> list[Region]:
    """The same pixels and few more, in regions that do not overlap."""
    done: list[Region] = []
    for region in regions:
        while touching := [other for other in done if _overlap(region, other)]:
            done = [other for other in done if other not in touching]
            region = box_around([region, *touching])
        done.append(region)
    return sorted(done, key=lambda region: (region[1], region[0]))


def _overlap(one: Region, other: Region) -> bool:
    _, _, width, height = box_around([one, other])
    return width < one[2] + other[2] and height < one[3] + other[3]
