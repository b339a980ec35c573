"""Turning places in a frame's viewport into regions of the screenshot."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import attrs
from playwright.async_api import Frame

from forkenv.kit import Region

Edges = Sequence[float]
"""Left, top, right and bottom."""


@attrs.frozen
class Viewport:
    frame: Frame
    handle: int
    """That of the frame's element in the outer document; 0 for a tab."""
    origin: tuple[float, float]
    scale: tuple[float, float]
    clip: Edges

    @classmethod
    def whole(cls, frame: Frame, screen: tuple[int, int], scale: float) -> Viewport:
        return cls(frame, 0, (0, 0), (scale, scale), (0, 0, *screen))

    def inner(self, frame: Frame, handle: int, place: dict[str, Any]) -> Viewport:
        """`place` is what this viewport's script says of a frame that it holds."""
        scale = self.scale[0] * place["scaleX"], self.scale[1] * place["scaleY"]
        origin = self._on_screen(place["x"], place["y"])
        return Viewport(frame, handle, origin, scale, self._clipped(place["edges"]))

    def region(self, edges: Edges, margin: int = 0) -> Region | None:
        """The part of the screen that a place covers, if any. `margin` is in CSS pixels."""
        left, top, right, bottom = edges
        if right <= left or bottom <= top:
            return None
        wider = left - margin, top - margin, right + margin, bottom + margin
        left, top, right, bottom = self._clipped(wider)
        x, y = math.floor(left), math.floor(top)
        width, height = math.ceil(right) - x, math.ceil(bottom) - y
        return (x, y, width, height) if right > left and bottom > top else None

    def box(self, edges: Edges) -> list[int]:
        """A place as [x, y, width, height] in the screen's pixels, even if it is off the screen."""
        left, top = self._on_screen(edges[0], edges[1])
        right, bottom = self._on_screen(edges[2], edges[3])
        return [round(side) for side in (left, top, right - left, bottom - top)]

    def _on_screen(self, x: float, y: float) -> tuple[float, float]:
        return self.origin[0] + x * self.scale[0], self.origin[1] + y * self.scale[1]

    def _clipped(self, edges: Edges) -> Edges:
        left, top = self._on_screen(edges[0], edges[1])
        right, bottom = self._on_screen(edges[2], edges[3])
        clip = self.clip
        return max(left, clip[0]), max(top, clip[1]), min(right, clip[2]), min(bottom, clip[3])
