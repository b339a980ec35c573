"""The motion of a hand, for drivers whose applications need more than a jump."""

from __future__ import annotations

import math

Point = tuple[int, int]

# Toolkits start a drag once the pointer has gone about 8 pixels, and need motion after that too.
_FIRST_DISTANCES = (4, 10, 18)
_STRIDE = 60
_MOST_STRIDES = 10
_LAST_DISTANCES = (6, 2)


def glide(start: Point, end: Point) -> list[Point]:
    """The points on the way from `start` to `end`: slow at both ends, and ending at `end`."""
    length = math.dist(start, end)
    if not length:
        return [end]
    strides = min(math.ceil(length / _STRIDE), _MOST_STRIDES)
    distances = {length * index / strides for index in range(1, strides)}
    distances.update(_FIRST_DISTANCES)
    distances.update(length - distance for distance in _LAST_DISTANCES)
    points = []
    for distance in sorted(one for one in distances if 0 < one < length):
        part = distance / length
        x, y = (round(a + (b - a) * part) for a, b in zip(start, end, strict=True))
        points.append((x, y))
    return [point for point in dict.fromkeys(points) if point not in (start, end)] + [end]
