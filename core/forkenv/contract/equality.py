"""Equality for the values that cross the hooks."""

from __future__ import annotations

from typing import Any

from forkenv.contract.frame import Frame
from forkenv.plumbing.codec import is_numpy


def same(left: Any, right: Any) -> bool:
    """Equality for plain values, arrays and frames. NaN equals NaN, and True is not 1."""
    if left is right:
        return True
    if isinstance(left, Frame) and isinstance(right, Frame):
        return left.size == right.size and left.image().tobytes() == right.image().tobytes()
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(v, right[k]) for k, v in left.items())
    if isinstance(left, list | tuple) and type(left) is type(right):
        return len(left) == len(right) and all(map(same, left, right))
    if is_numpy(left) or is_numpy(right):
        import numpy

        alike = numpy.shape(left) == numpy.shape(right)
        return alike and bool(numpy.all((left == right) | ((left != left) & (right != right))))
    if isinstance(left, bool) != isinstance(right, bool):
        return False
    return bool(left == right or (left != left and right != right))
