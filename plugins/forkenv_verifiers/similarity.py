"""How alike two pictures look: their structural similarity (SSIM), as FFmpeg computes it."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL.Image import Image

WINDOW = 8
"""Pictures are compared in squares of this side, which overlap by half."""
_STRIDE = WINDOW // 2
_WINDOWS_ALONG_AN_AREA = 7  # 32 pixels, in which one changed character or tick stands out.
_PIXELS = WINDOW * WINDOW
# These keep the two ratios steady where a square is dark or flat.
_STEADY_BRIGHTNESS = round(0.01**2 * 255**2 * _PIXELS)
_STEADY_CONTRAST = round(0.03**2 * 255**2 * _PIXELS * (_PIXELS - 1))


def structural_similarity(first: Image, second: Image) -> float:
    """1 for equal pictures, and near 0 for unrelated ones. Both must have the same size."""
    return max(0.0, float(_by_window(first, second).mean()))


def worst_area(first: Image, second: Image) -> tuple[float, tuple[int, int]]:
    """The similarity of the area in which the pictures differ most, and that area's centre."""
    # Windows cover whole strides only, and a change in the last pixels must count too.
    covered = (0, 0, *(-(-side // _STRIDE) * _STRIDE for side in first.size))
    means = _by_window(first.crop(covered), second.crop(covered)).mean(axis=2)  # type: ignore[arg-type]
    spans = [min(_WINDOWS_ALONG_AN_AREA, windows) for windows in means.shape]
    for axis, span in enumerate(spans):
        means = sliding_window_view(means, span, axis).mean(axis=-1)
    worst = np.unravel_index(means.argmin(), means.shape)
    y, x = (int(_STRIDE * (at + (span + 1) / 2)) for at, span in zip(worst, spans, strict=True))
    return max(0.0, float(means[worst])), (x, y)


def _by_window(first: Image, second: Image) -> NDArray[np.float64]:
    a, b = (np.asarray(picture.convert("RGB"), np.int32) for picture in (first, second))
    sum_a, sum_b = _window_sums(a), _window_sums(b)
    variances = _window_sums(a * a + b * b) * _PIXELS - sum_a**2 - sum_b**2
    covariance = _window_sums(a * b) * _PIXELS - sum_a * sum_b
    brightness = (2 * sum_a * sum_b + _STEADY_BRIGHTNESS) / (
        sum_a**2 + sum_b**2 + _STEADY_BRIGHTNESS
    )
    contrast = (2 * covariance + _STEADY_CONTRAST) / (variances + _STEADY_CONTRAST)
    return brightness * contrast


def _window_sums(values: NDArray[np.int32]) -> NDArray[np.float64]:
    rows, columns = values.shape[0] // _STRIDE, values.shape[1] // _STRIDE
    whole_blocks = values[: rows * _STRIDE, : columns * _STRIDE]
    blocks = whole_blocks.reshape(rows, _STRIDE, columns, _STRIDE, 3).sum(axis=(1, 3), dtype=float)
    sums: NDArray[np.float64] = (
        blocks[:-1, :-1] + blocks[1:, :-1] + blocks[:-1, 1:] + blocks[1:, 1:]
    )
    return sums
