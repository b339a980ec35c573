"""Pictures of a screen that never change, and the buffer that makes them cheaply from damage."""

from __future__ import annotations

import functools
import io
import struct
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

    _Patch = tuple[Image, tuple[int, int]]

# Even a tiny change counts as this many pixels, which bounds how many a frame must undo.
_LEAST_AREA = 8192
# Two images of one size often lie 16 bytes apart within a page, and AMD processors then copy six
# times slower. With rows of another length, the distance changes from row to row.
_MARGIN = 16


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

    @property
    def has_png(self) -> bool:
        """Whether `png` costs nothing."""
        return self._png is not None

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

    One image is changed in place, and what each change covered is kept. A `Frame` is a place in
    that list: it draws itself with one copy, and undoes whatever came after it.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        from PIL import Image

        self.size = size
        self._lock = threading.Lock()
        self._frame: Frame | None = None
        self._start_from(Image.new("RGB", size))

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
        patch = Image.new("RGB", (width, height), None)
        patch.frombytes(pixels, "raw", layout, stride)
        with self._lock:
            if patch.size == self.size:
                self._start_from(patch)
                return
            if self._covered_area > self.size[0] * self.size[1]:
                self._start_from(self._image)  # Earlier frames keep the old one.
            self._covered.append((self._image.crop((x, y, x + width, y + height)), (x, y)))
            self._covered_area += max(width * height, _LEAST_AREA)
            self._image.paste(patch, (x, y))
            self._frame = None

    def frame(self) -> Frame:
        """The screen as it is now; the same object until the next update."""
        with self._lock:
            if self._frame is None:
                place = self._image, self._covered, len(self._covered)
                self._frame = Frame(self.size, functools.partial(_as_it_was, *place))
            return self._frame

    def _start_from(self, image: Image) -> None:
        self._image = image.crop((0, 0, self.size[0] + _MARGIN, self.size[1]))
        self._covered: list[_Patch] = []
        self._covered_area = 0
        self._frame = None


def _as_it_was(image: Image, covered: list[_Patch], place: int) -> Image:
    # No lock is needed: a change is listed before it is made, and the list is read after the copy.
    picture = image.crop((0, 0, image.width - _MARGIN, image.height))
    for pixels, corner in reversed(covered[place:]):
        picture.paste(pixels, corner)
    return picture
