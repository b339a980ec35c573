"""A depth array as a picture that a browser can show."""

from __future__ import annotations

import base64
import io
from typing import Any

import numpy
from PIL import Image

# The scale is the same for every step, so that equal colours are equal distances.
NEAREST_M, FARTHEST_M = 0.2, 10.0
_NEAR_TO_FAR = [(255, 240, 170), (245, 150, 80), (185, 60, 115), (85, 35, 125), (15, 15, 45)]


def depth_address(metres: Any) -> str:
    """A `data:` address of a PNG in which near is bright, on a logarithmic scale."""
    bounded = numpy.clip(numpy.nan_to_num(metres, nan=FARTHEST_M), NEAREST_M, FARTHEST_M)
    share = numpy.log(bounded / NEAREST_M) / numpy.log(FARTHEST_M / NEAREST_M)
    image = Image.fromarray((share * 255).round().astype(numpy.uint8))
    stops = numpy.linspace(0, 255, len(_NEAR_TO_FAR))
    channels = [numpy.interp(range(256), stops, part) for part in numpy.transpose(_NEAR_TO_FAR)]
    image.putpalette(numpy.transpose(channels).astype(numpy.uint8).tobytes())
    file = io.BytesIO()
    image.save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
