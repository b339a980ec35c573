"""The latest frame: XDamage says what changed, and MIT-SHM copies just that."""

from __future__ import annotations

import itertools
import mmap
import os
import time
from typing import Any

from Xlib import X
from Xlib.ext import damage

from forkenv import Frame
from forkenv.kit import FrameBuffer, Region
from forkenv_x11.connection import Connection

BYTES_A_PIXEL = 4
# Past this many rectangles, one copy of the box around them is cheaper than a request for each.
_MOST_RECTANGLES = 32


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
        connection.on_event[connection.damage_event] = self._on_damage
        connection.on_event[X.ConfigureNotify] = self._resize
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

    def stays_unchanged(self, seconds: float) -> bool:
        """Wait that long, but return False as soon as anything is drawn."""
        deadline = time.monotonic() + seconds
        while not self._collect():
            if not self._connection.wait(deadline - time.monotonic()):
                return True
        return False

    def close(self) -> None:
        del self._memory  # Now, and not when the garbage collector finds the cycle that holds us.

    def _on_damage(self, event: Any) -> None:
        self._announced = True

    def _collect(self) -> bool:
        # Damage is announced only when it stops being empty, so the events must go first: drained
        # after the subtraction, they could swallow the next announcement.
        self._connection.drain()
        if not self._announced:
            return False
        self._announced = False
        self._connection.display.damage_subtract(self._damage, parts=self._region)
        fresh = self._connection.rectangles(self._region)
        width, height = self.size
        if any(x + w > width or y + h > height for x, y, w, h in fresh):
            self._resize(self._connection.root.get_geometry())
            return True
        stale = self._stale = list(dict.fromkeys(self._stale + fresh))
        if len(stale) > _MOST_RECTANGLES or sum(w * h for _, _, w, h in stale) > width * height:
            left, top = min(r[0] for r in stale), min(r[1] for r in stale)
            right, bottom = max(r[0] + r[2] for r in stale), max(r[1] + r[3] for r in stale)
            self._stale = [(left, top, right - left, bottom - top)]
        return bool(fresh)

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
