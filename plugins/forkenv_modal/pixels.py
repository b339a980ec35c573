"""Both ends of the frame: the daemon sends what changed, and the driver patches its copy."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import zstandard
from numpy.typing import NDArray

from forkenv import Frame
from forkenv.kit import FrameBuffer, Region
from forkenv_modal.wire import Reply

_BYTES_A_PIXEL = 4
# Changed rows that lie further apart than this are sent as separate regions.
_GAP_ROWS = 16
# Below this many pixels, searching a region costs more than sending it.
_SMALL = 4096


class Sender:
    """Programs repaint far more than they change, so damage is held against what was sent."""

    def __init__(self) -> None:
        self._sent: NDArray[np.uint32] = np.zeros((0, 0), np.uint32)
        self._compressor = zstandard.ZstdCompressor(level=1)

    def reply(
        self, value: object, size: tuple[int, int], damage: list[tuple[Region, memoryview]]
    ) -> Reply:
        if self._sent.shape != size[::-1]:
            self._sent = np.zeros(size[::-1], np.uint32)  # Black, as the receiver starts.
        regions, parts = [], []
        for (x, y, width, height), pixels in damage:
            new = np.frombuffer(pixels, np.uint32).reshape(height, width)
            old = self._sent[y : y + height, x : x + width]
            for left, top, w, h in _changed(old, new):
                box = np.s_[top : top + h, left : left + w]
                old[box] = new[box]
                regions.append((x + left, y + top, w, h))
                parts.append(new[box].tobytes())
        data = self._compressor.compress(b"".join(parts)) if parts else b""
        return Reply(value, size=size, regions=regions, data=data)


def _changed(old: NDArray[np.uint32], new: NDArray[np.uint32]) -> Iterator[Region]:
    if new.size < _SMALL:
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

    def apply(self, reply: Reply) -> None:
        assert reply.size
        width, height = reply.size
        if self._buffer.size != (width, height):
            self._buffer = FrameBuffer((width, height))
        pixels = memoryview(self._decompressor.decompress(reply.data) if reply.data else b"")
        for region in reply.regions:
            stride = region[2] * _BYTES_A_PIXEL
            self._buffer.update(region, pixels[: stride * region[3]], stride)
            pixels = pixels[stride * region[3] :]

    def frame(self) -> Frame:
        return self._buffer.frame()
