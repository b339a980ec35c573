"""Pictures of a screen that never change, and the buffer that makes them cheaply from damage."""

from __future__ import annotations

import io
import struct
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

# Small enough that a keystroke copies little, large enough that a full frame needs few calls.
_BAND_ROWS = 32


class Frame:
    """An immutable picture whose pixels are made on demand.

    `draw` returns a new RGB image on each call. Return the same `Frame` object while the screen
    is unchanged, and recording it costs nothing.
    """

    __slots__ = ("_draw", "_png", "size")

    def __init__(
        self, size: tuple[int, int], draw: Callable[[], Image], png: bytes | None = None
    ) -> None:
        self.size = size
        self._draw = draw
        self._png = png

    @classmethod
    def of(cls, picture: Frame | Image) -> Frame:
        """Wrap an image that nobody will change."""
        if isinstance(picture, Frame):
            return picture
        return cls(picture.size, lambda: picture.convert("RGB"))

    @classmethod
    def from_png(cls, png: bytes) -> Frame:
        """Wrap a PNG, which is decoded only if needed and recorded as it is."""

        def decode() -> Image:
            from PIL import Image

            image = Image.open(io.BytesIO(png), formats=["PNG"]).copy()
            return image if image.mode == "RGB" else image.convert("RGB")

        return cls(struct.unpack_from(">II", png, 16), decode, png)

    def image(self) -> Image:
        """A new RGB image, which the caller may draw on."""
        return self._draw()

    def png(self) -> bytes:
        if self._png is not None:
            return self._png
        buffer = io.BytesIO()
        self.image().save(buffer, "PNG", compress_level=1)
        return buffer.getvalue()

    def fingerprint(self) -> bytes:
        """Bytes that are equal only for equal pictures, made the cheapest way."""
        return self._png or struct.pack(">II", *self.size) + self.image().tobytes()


class FrameBuffer:
    """The latest screen, kept up to date from damaged rectangles, from any thread.

    The screen is held as bands of rows. A `Frame` shares them, and a band is copied only when
    it is next damaged, so a frame costs what changed and not the whole screen.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        from PIL import Image

        self.size = width, height = size
        rows = [min(_BAND_ROWS, height - top) for top in range(0, height, _BAND_ROWS)]
        self._bands = [Image.new("RGB", (width, count)) for count in rows]
        self._shared: set[int] = set()
        self._frame: Frame | None = None
        self._lock = threading.Lock()

    def update(
        self,
        region: tuple[int, int, int, int],
        pixels: bytes | memoryview,
        stride: int,
        layout: str = "BGRX",
    ) -> None:
        """Copy in a rectangle (x, y, width, height) whose rows start `stride` bytes apart."""
        from PIL import Image

        x, y, width, height = region
        rows = memoryview(pixels)
        with self._lock:
            self._frame = None
            for index in range(y // _BAND_ROWS, (y + height - 1) // _BAND_ROWS + 1):
                band, band_top = self._bands[index], index * _BAND_ROWS
                top, bottom = max(y, band_top), min(y + height, band_top + band.height)
                part = rows[(top - y) * stride : (bottom - y) * stride]
                patch = Image.new("RGB", (width, bottom - top), None)
                patch.frombytes(part, "raw", layout, stride)
                if patch.size == band.size:
                    band = patch
                else:
                    band = band.copy() if index in self._shared else band
                    band.paste(patch, (x, top - band_top))
                self._bands[index] = band
                self._shared.discard(index)

    def frame(self) -> Frame:
        """The screen as it is now; the same object until the next update."""
        with self._lock:
            if self._frame is None:
                size, bands = self.size, tuple(self._bands)
                self._shared = set(range(len(bands)))
                self._frame = Frame(size, lambda: _stack(size, bands))
            return self._frame


def _stack(size: tuple[int, int], bands: tuple[Image, ...]) -> Image:
    from PIL import Image

    image = Image.new("RGB", size, None)
    for index, band in enumerate(bands):
        image.paste(band, (0, index * _BAND_ROWS))
    return image
