"""A pack: memory pages in a file that never changes, compressed a few hundred at a time.

The file holds the zstd frames, then each page's 16-byte digest, then each frame's length, and then
the number of pages. Numbers are 32 bits, little-endian.
"""

from __future__ import annotations

import functools
import itertools
import os
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy
import xxhash
import zstandard
from numpy.typing import NDArray

Pages = NDArray[numpy.uint8]

PAGE = 4096
FRAME_PAGES = 512
_DIGEST_BYTES = 16
_LEVEL = 3


class Pack:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            (self.count,) = struct.unpack("<I", file.read())
            frames = -(-self.count // FRAME_PAGES)
            if self.count * _DIGEST_BYTES + 4 * frames > file.tell():
                raise ValueError(f"{path.name} is too short for its pages")
            file.seek(-4 - 4 * frames, os.SEEK_END)
            lengths = struct.unpack(f"<{frames}I", file.read(4 * frames))
        self._starts = [0, *itertools.accumulate(lengths)]

    @classmethod
    def write(
        cls, folder: Path, pages: Pages, chosen: Sequence[int], digests: Sequence[bytes]
    ) -> Pack:
        """Pack the `chosen` rows of `pages`. The file is named by their digests."""
        listed = b"".join(digests[index] for index in chosen)
        path = folder / f"{xxhash.xxh3_128_hexdigest(listed)}.pack"
        partial, compressor = path.with_suffix(".partial"), zstandard.ZstdCompressor(_LEVEL)
        lengths = []
        with partial.open("wb") as file:
            for start in range(0, len(chosen), FRAME_PAGES):
                frame = pages[list(chosen[start : start + FRAME_PAGES])]
                lengths.append(file.write(compressor.compress(frame.data)))
            file.write(listed + struct.pack(f"<{len(lengths) + 1}I", *lengths, len(chosen)))
        partial.chmod(0o400)
        return cls(partial.rename(path))

    @functools.cached_property
    def digests(self) -> list[bytes]:
        listed = self._read(self._starts[-1], self.count * _DIGEST_BYTES)
        return [listed[at : at + _DIGEST_BYTES] for at in range(0, len(listed), _DIGEST_BYTES)]

    def frame(self, index: int, decompressor: zstandard.ZstdDecompressor) -> Pages:
        start, end = self._starts[index : index + 2]
        data = decompressor.decompress(self._read(start, end - start))
        return numpy.frombuffer(data, numpy.uint8).reshape(-1, PAGE)

    def _read(self, start: int, length: int) -> bytes:
        with self.path.open("rb", buffering=0) as file:
            return os.pread(file.fileno(), length, start)


def digests_of(pages: Pages) -> list[bytes]:
    """Not cryptographic. By forging a collision, a guest could only spoil its own restore."""
    data = pages.reshape(-1).data
    return [xxhash.xxh3_128_digest(data[at : at + PAGE]) for at in range(0, len(data), PAGE)]
