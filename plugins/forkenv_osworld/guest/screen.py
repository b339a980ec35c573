"""The picture that the service's `/screenshot` gives, without the X connection that it leaks."""

import base64
import ctypes
import io
import struct

from PIL import Image, ImageGrab


class _CursorImage(ctypes.Structure):
    """The start of `XFixesCursorImage`. The Xlib that comes with pyautogui has no XFixes."""

    _fields_ = (
        ("x", ctypes.c_short),
        ("y", ctypes.c_short),
        ("width", ctypes.c_ushort),
        ("height", ctypes.c_ushort),
        ("hot_x", ctypes.c_ushort),
        ("hot_y", ctypes.c_ushort),
        ("serial", ctypes.c_ulong),
        ("pixels", ctypes.POINTER(ctypes.c_ulong)),
    )


def main() -> str:
    """A PNG in base64."""
    screen = ImageGrab.grab()
    open_display = ctypes.CDLL("libX11.so.6").XOpenDisplay
    open_display.restype = ctypes.c_void_p
    get_cursor = ctypes.CDLL("libXfixes.so.3").XFixesGetCursorImage
    get_cursor.restype = ctypes.POINTER(_CursorImage)
    cursor = get_cursor(ctypes.c_void_p(open_display(None))).contents
    argb = cursor.pixels[: cursor.width * cursor.height]
    pixels = b"".join(struct.pack("<I", pixel & 0xFFFFFFFF) for pixel in argb)
    # As the service does: it swaps red and blue, and puts the corner where the hot spot belongs.
    pointer = Image.frombytes("RGBA", (cursor.width, cursor.height), pixels)
    screen.paste(pointer, (cursor.x, cursor.y), pointer)
    png = io.BytesIO()
    screen.save(png, "PNG", compress_level=1)
    return base64.b64encode(png.getvalue()).decode()
