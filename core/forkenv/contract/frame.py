"""Pictures of a screen that never change, and the buffer that makes them cheaply from damage."""

from __future__ import annotations

import functools
import io
import struct
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from PIL.Image import Image

_Box = tuple[int, int, int, int]
"""Left, top, right and bottom, as Pillow takes them."""

# Even a tiny change counts as this many pixels, which bounds how many a frame must undo.
_LEAST_AREA = 8192
# One for the screen, one for the image that the caller still has, and one for a frame being saved.
_MOST_CANVASES = 3
_MOST_OUTDATED = 64
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_8_BIT_RGB = bytes([8, 2, 0, 0, 0])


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
        return _unfiltered_png(self.image())

    def fingerprint(self) -> bytes:
        """Bytes that are equal only for equal pictures."""
        return self.png()


def _unfiltered_png(image: Image) -> bytes:
    """Pillow tries every filter on each row, which triples its time and hardly shrinks a screen."""
    from isal import isal_zlib  # On a screen it is seven times as fast as zlib, for the same size.

    def chunk(kind: bytes, data: bytes) -> bytes:
        checksum = isal_zlib.crc32(data, isal_zlib.crc32(kind))
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", checksum)

    # A row starts with a zero for "no filter". The padding of the row before it serves as that.
    padded_rows = image.tobytes("raw", "RGB", 3 * image.width + 1)
    packer = isal_zlib.compressobj(level=1)
    pixels = packer.compress(b"\0") + packer.compress(memoryview(padded_rows)[:-1]) + packer.flush()
    header = struct.pack(">II", *image.size) + _PNG_8_BIT_RGB
    return _PNG_SIGNATURE + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


class FrameBuffer:
    """The latest screen, kept up to date from damaged rectangles, from any thread.

    One image is changed in place, and what each change covered is kept. A `Frame` is a place in
    that list. The latest hands out the image itself, to be copied only if it is drawn on; an
    earlier one makes a copy and undoes whatever came after it.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self.size = size
        self._lock = threading.Lock()
        self._frame: Frame | None = None
        self._canvases = [_Canvas(size)]
        self._history = _History(self._canvases[0])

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
        box = x, y, x + width, y + height
        with self._lock:
            if (width, height) == self.size:
                canvas = self._free_canvas()
                canvas.image.frombytes(pixels, "raw", layout, stride)
                self._history = _History(canvas)  # Earlier frames keep the old one.
            else:
                patch = Image.new("RGB", (width, height), None)
                patch.frombytes(pixels, "raw", layout, stride)
                self._make_room()
                self._history.paste(patch, box)
            for canvas in self._canvases:
                canvas.outdate(box)
            self._history.canvas.outdated = []
            self._frame = None

    def frame(self) -> Frame:
        """The screen as it is now; the same object until the next update."""
        with self._lock:
            if self._frame is None:
                place = len(self._history.covered)
                draw = functools.partial(self._history.as_it_was, place, self._lock)
                self._frame = Frame(self.size, draw)
            return self._frame

    def _make_room(self) -> None:
        """Move to another canvas if images share this one, or if frames have too much to undo."""
        history = self._history
        is_long = history.covered_area > self.size[0] * self.size[1]
        if not (is_long or history.canvas.images):
            return
        canvas = self._free_canvas()
        canvas.catch_up_with(history.canvas)
        if is_long:
            self._history = _History(canvas)
        else:
            history.move_to(canvas)

    def _free_canvas(self) -> _Canvas:
        # Using one again saves more than the copy: new memory costs a fault for each page.
        for canvas in self._canvases:
            if not (canvas.images or canvas.histories):
                return canvas
        self._canvases = [*self._canvases, _Canvas(self.size)][-_MOST_CANVASES:]
        return self._canvases[-1]


class _Lease:
    """Each image that shares a canvas holds one, so that the canvas can tell when they are gone."""


class _Canvas:
    """An image of the screen's size, and those who rely on what it shows."""

    def __init__(self, size: tuple[int, int]) -> None:
        from PIL import Image

        self.image = Image.new("RGB", size)
        self.images: weakref.WeakSet[_Lease] = weakref.WeakSet()
        self.histories: weakref.WeakSet[_History] = weakref.WeakSet()
        self.outdated: list[_Box] = [(0, 0, *size)]
        """Where it differs from the screen."""

    def outdate(self, box: _Box) -> None:
        whole = (0, 0, *self.image.size)
        if box == whole or len(self.outdated) >= _MOST_OUTDATED:
            self.outdated = [whole]
        elif whole not in self.outdated:
            self.outdated.append(box)

    def catch_up_with(self, current: _Canvas) -> None:
        for box in self.outdated:
            is_whole = box == (0, 0, *self.image.size)
            self.image.paste(current.image if is_whole else current.image.crop(box), box)

    def share(self) -> Image:
        from forkenv.contract.shared_image import SharedImage

        self.images.add(lease := _Lease())
        return SharedImage.of(self.image, lease)


class _History:
    """A canvas, and what each change to it has covered."""

    def __init__(self, canvas: _Canvas) -> None:
        self.canvas = canvas
        self.covered: list[tuple[Image, _Box]] = []
        self.covered_area = 0
        canvas.histories.add(self)

    def move_to(self, canvas: _Canvas) -> None:
        """`canvas` shows the same as ours."""
        self.canvas.histories.discard(self)
        self.canvas = canvas
        canvas.histories.add(self)

    def paste(self, patch: Image, box: _Box) -> None:
        self.covered.append((self.canvas.image.crop(box), box))
        self.covered_area += max(patch.width * patch.height, _LEAST_AREA)
        self.canvas.image.paste(patch, box)

    def as_it_was(self, place: int, lock: threading.Lock) -> Image:
        with lock:
            picture, later = self.canvas.share(), self.covered[place:]
        for pixels, box in reversed(later):
            picture.paste(pixels, box)
        return picture
