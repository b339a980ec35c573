"""A pack: memory pages in a file that never changes, compressed a few hundred at a time.

The file holds the zstd frames, then each page's 16-byte digest, then each frame's length, and then
the number of pages. Numbers are 32 bits, little-endian.
"""

from __future__ import annotations

import itertools
import os
import struct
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


class PackWriter:
    """Makes one pack in `folder`, a page at a time."""

    def __init__(self, folder: Path) -> None:
        self._partial = folder / f"{os.urandom(8).hex()}.partial"
        self._compressor = zstandard.ZstdCompressor(_LEVEL, write_checksum=True)
        self._frame = bytearray()
        self._digests: list[bytes] = []
        self._lengths: list[int] = []

    def add(self, page: memoryview, digest: bytes) -> int:
        """Returns its row."""
        self._frame += page
        self._digests.append(digest)
        if len(self._frame) == FRAME_PAGES * PAGE:
            self._end_frame()
        return len(self._digests) - 1

    def finish(self) -> Pack | None:
        """None if it got no page. The file is named by its pages' digests."""
        if not self._digests:
            return None
        if self._frame:
            self._end_frame()
        listed, numbers = b"".join(self._digests), [*self._lengths, len(self._digests)]
        self._append(listed + struct.pack(f"<{len(numbers)}I", *numbers))
        self._partial.chmod(0o400)
        name = f"{xxhash.xxh3_128_hexdigest(listed)}.pack"
        return Pack(self._partial.rename(self._partial.with_name(name)))

    def _end_frame(self) -> None:
        self._lengths.append(self._append(self._compressor.compress(self._frame)))
        self._frame.clear()

    def _append(self, data: bytes) -> int:
        with self._partial.open("ab") as file:
            return file.write(data)


def digests_of(data: memoryview) -> list[bytes]:
    """Not cryptographic. By forging a collision, a guest could only spoil its own restore."""
    return [xxhash.xxh3_128_digest(data[at : at + PAGE]) for at in range(0, len(data), PAGE)]
