"""The latest frame: XDamage says what changed, and MIT-SHM copies just that."""

from __future__ import annotations

import itertools
import mmap
import os
from typing import Any

from Xlib import X
from Xlib.ext import damage

from forkenv import Frame
from forkenv.kit import FrameBuffer, Painted, Region
from forkenv_x11.connection import Connection

BYTES_A_PIXEL = 4
# Past this many rectangles, one copy of the box around them is cheaper than a request for each.
_MOST_RECTANGLES = 32
# A patch is copied three times on its way into a frame, and a whole screen only once.
_LARGEST_PATCHED_SHARE = 0.4


class Screen:
    size: tuple[int, int]
    _stale: list[Region]
    _memory: memoryview

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._damage = connection.root.damage_create(damage.DamageReportNonEmpty)
        self._region = connection.new_region()
        self._segment: int | None = None
        self._buffer: FrameBuffer | None = None
        connection.root.change_attributes(event_mask=X.StructureNotifyMask)
        self._announced = True
        connection.listen(connection.damage_event, self._on_damage)
        connection.listen(X.ConfigureNotify, self._resize)
        self._resize(connection.root.get_geometry())

    def frame(self) -> Frame:
        changes = self.changes()
        if self._buffer is None or self._buffer.size != self.size:
            self._buffer = FrameBuffer(self.size)
        for region, pixels in changes:
            self._buffer.update(region, pixels, region[2] * BYTES_A_PIXEL)
        return self._buffer.frame()

    def changes(self) -> list[tuple[Region, memoryview]]:
        """What changed since the last call, as BGRX pixels that are valid until the next."""
        self._collect()
        regions, self._stale = self._stale, []
        sizes = [width * height * BYTES_A_PIXEL for _, _, width, height in regions]
        offsets = list(itertools.accumulate(sizes, initial=0))
        assert self._segment is not None
        self._connection.copy_screen(self._segment, list(zip(regions, offsets, strict=False)))
        views = (self._memory[start:end] for start, end in itertools.pairwise(offsets))
        return list(zip(regions, views, strict=True))

    def painted(self) -> Painted:
        parts = self.changes()
        return Painted(self.size, parts, BYTES_A_PIXEL)

    def close(self) -> None:
        del self._memory  # Now, and not when the garbage collector finds the cycle that holds us.

    def _on_damage(self, event: Any) -> None:
        if event.damage == self._damage:
            self._announced = True

    def _collect(self) -> None:
        # Damage is announced only when it stops being empty, so the events must go first: drained
        # after the subtraction, they could swallow the next announcement.
        self._connection.drain()
        if not self._announced:
            return
        self._announced = False
        self._connection.display.damage_subtract(self._damage, parts=self._region)
        fresh = self._connection.rectangles(self._region)
        width, height = self.size
        if any(x + w > width or y + h > height for x, y, w, h in fresh):
            self._resize(self._connection.root.get_geometry())
            return
        stale = self._stale = list(dict.fromkeys(self._stale + fresh))
        if len(stale) > _MOST_RECTANGLES:
            self._stale = [_box_around(stale)]
        if sum(w * h for _, _, w, h in self._stale) > width * height * _LARGEST_PATCHED_SHARE:
            self._stale = [(0, 0, width, height)]

    def _resize(self, geometry: Any) -> None:
        if self._segment is not None:
            self._connection.unshare(self._segment)
        self.size = geometry.width, geometry.height
        self._stale = [(0, 0, *self.size)]
        descriptor = os.memfd_create("forkenv-screen")
        try:
            os.ftruncate(descriptor, geometry.width * geometry.height * BYTES_A_PIXEL)
            self._memory = memoryview(mmap.mmap(descriptor, 0))
            self._segment = self._connection.share(descriptor)
        finally:
            os.close(descriptor)


def _box_around(regions: list[Region]) -> Region:
    left, top = min(x for x, _, _, _ in regions), min(y for _, y, _, _ in regions)
    right, bottom = max(x + w for x, _, w, _ in regions), max(y + h for _, y, _, h in regions)
    return left, top, right - left, bottom - top
