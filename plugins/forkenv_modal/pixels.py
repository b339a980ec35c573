"""Both ends of the frame: the daemon sends what changed, and the driver patches its copy.

That is the regions which XDamage reported, cut down to the pixels that differ, under Zstandard. A
step that redraws the whole screen takes several times as long as on `x11`.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import zstandard
from numpy.typing import NDArray

from forkenv import Frame
from forkenv.kit import FrameBuffer, Region

_BYTES_A_PIXEL = 4
# Changed rows that lie further apart than this are sent as separate regions.
_GAP_ROWS = 16
# Below this many pixels, searching a region costs more than sending it.
_SMALL = 4096
# To judge whether most of a region has changed, one row in this many is compared.
_SAMPLE_EVERY = 13


class Update(NamedTuple):
    """The screen's size, the regions that changed, and the compressed pixels of each."""

    size: tuple[int, int]
    regions: list[Region]
    pixels: list[bytes]


class Sender:
    """Programs repaint far more than they change, so damage is held against what was sent."""

    def __init__(self) -> None:
        self._sent: NDArray[np.uint32] = np.zeros((0, 0), np.uint32)
        self._compressor = zstandard.ZstdCompressor(level=1, threads=2)

    def update(self, size: tuple[int, int], damage: list[tuple[Region, memoryview]]) -> Update:
        if self._sent.shape != size[::-1]:
            self._sent = np.zeros(size[::-1], np.uint32)  # Black, as the receiver starts.
        update = Update(size, [], [])
        for (x, y, width, height), pixels in damage:
            new = np.frombuffer(pixels, np.uint32).reshape(height, width)
            old = self._sent[y : y + height, x : x + width]
            for left, top, w, h in _changed(old, new):
                box = np.s_[top : top + h, left : left + w]
                old[box] = new[box]
                update.regions.append((x + left, y + top, w, h))
                update.pixels.append(self._compressor.compress(np.ascontiguousarray(new[box]).data))
        return update


def _changed(old: NDArray[np.uint32], new: NDArray[np.uint32]) -> Iterator[Region]:
    sampled = np.s_[::_SAMPLE_EVERY]
    if new.size < _SMALL or (old[sampled] != new[sampled]).any(axis=1).mean() > 0.5:
        yield 0, 0, new.shape[1], new.shape[0]
        return
    differs = old != new
    rows = np.flatnonzero(differs.any(axis=1))
    for run in np.split(rows, np.flatnonzero(np.diff(rows) > _GAP_ROWS) + 1):
        if run.size:
            top, bottom = int(run[0]), int(run[-1]) + 1
            columns = np.flatnonzero(differs[top:bottom].any(axis=0))
            yield int(columns[0]), top, int(columns[-1] - columns[0]) + 1, bottom - top


class Receiver:
    def __init__(self) -> None:
        self._buffer = FrameBuffer((1, 1))
        self._decompressor = zstandard.ZstdDecompressor()
        self._room = memoryview(bytearray(_BYTES_A_PIXEL))
        """Pixels are unpacked into the same memory each time, since new memory is slow to touch."""

    def apply(self, update: Update) -> None:
        width, height = update.size
        if self._buffer.size != (width, height):
            self._buffer = FrameBuffer((width, height))
            self._room = memoryview(bytearray(width * height * _BYTES_A_PIXEL))
        for region, packed in zip(update.regions, update.pixels, strict=True):
            stride = region[2] * _BYTES_A_PIXEL
            pixels = self._room[: stride * region[3]]
            self._decompressor.stream_reader(packed).readinto(pixels)
            self._buffer.update(region, pixels, stride)

    def frame(self) -> Frame:
        return self._buffer.frame()
