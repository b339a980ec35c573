"""An image that shares its pixels with others until it is drawn on.

Pillow does this for images over a buffer, by its `readonly` flag, but not in the mode RGB. This is
the only module that touches Pillow's internals (checked on 11.0 and 13.0).
"""

from __future__ import annotations

from typing import Any

from PIL import Image


class SharedImage(Image.Image):
    """Construct it with `of`. It behaves as a copy would."""

    _lease: object

    @classmethod
    def of(cls, image: Image.Image, lease: object) -> SharedImage:
        """`image` must not change while `lease` lives. This image keeps it alive."""
        shared = cls()
        shared.im, shared._mode, shared._size = image.im, image.mode, image.size
        shared.readonly = 1  # Pillow's methods and ImageDraw now copy before they write.
        shared._lease = lease
        return shared

    def load(self) -> Any:
        pixels = super().load()
        return _SharedPixels(self, pixels) if self.readonly else pixels

    def frombytes(self, *arguments: Any, **options: Any) -> None:
        self._ensure_mutable()  # The one method that writes without asking.
        super().frombytes(*arguments, **options)

    def __eq__(self, other: object) -> bool:
        # Pillow's own test is false for images of different classes.
        return self.copy() == (other.copy() if isinstance(other, SharedImage) else other)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return Image.Image, (), self.__getstate__()


class _SharedPixels:
    """What `load` returns. Pillow's own object would refuse to write."""

    def __init__(self, image: SharedImage, pixels: Any) -> None:
        self._image, self._pixels = image, pixels

    def __getitem__(self, place: tuple[int, int]) -> Any:
        return self._pixels[place] if self._image.readonly else self._image.getpixel(place)

    def __setitem__(self, place: tuple[int, int], colour: Any) -> None:
        self._image.putpixel(place, colour)

    getpixel, putpixel = __getitem__, __setitem__
