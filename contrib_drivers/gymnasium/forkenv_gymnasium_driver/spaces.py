"""Gymnasium's action spaces as types that forkenv can check, describe and draw from."""

from __future__ import annotations

import functools
import keyword
import math
import operator
from typing import Annotated, Any, Literal

import attrs
import numpy
from gymnasium import spaces

from forkenv import Between

# A longer vector is described as a list of numbers, and its bounds are left to `contains`.
_LONGEST_SPELLED_OUT = 64


def step_action(space: spaces.Space[Any]) -> type:
    about = f"Take one step. The action is a member of {space}."
    fields = {"action": attrs.field(type=_hint(space))}
    return attrs.make_class("Step", fields, class_body={"__doc__": about}, frozen=True)


@attrs.frozen
class _BetweenOnceRounded(Between):
    """A Box's bounds. In float32, 0.7 and the bound that was written as 0.7 are one number."""

    dtype: str = "float32"

    def __call__(self, value: Any) -> None:
        as_stored = numpy.dtype(self.dtype).type
        with numpy.errstate(over="ignore"):
            is_at_bound = any(
                bound is not None and as_stored(value) == as_stored(bound)
                for bound in (self.low, self.high)
            )
        if not is_at_bound:
            super().__call__(value)


def _hint(space: spaces.Space[Any]) -> Any:
    match space:
        case spaces.Discrete():
            return _whole_number(space.start, space.start + space.n - 1)
        case spaces.Box():
            return _array(space.low, space.high)
        case spaces.MultiDiscrete():
            return _array(space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            return _array(numpy.zeros(space.shape, int), numpy.ones(space.shape, int))
        case spaces.Text():
            return Annotated[str, Between(space.min_length, space.max_length)]
        case spaces.Tuple():
            return _tuple_of([_hint(part) for part in space])
        case spaces.Sequence():
            return list.__class_getitem__(_hint(space.feature_space))
        case spaces.OneOf():
            choices = [
                _tuple_of([Literal[index], _hint(part)]) for index, part in enumerate(space.spaces)
            ]
            return functools.reduce(operator.or_, choices)
        case spaces.Dict() if all(map(_can_name_a_field, space.spaces)):
            fields = {key: attrs.field(type=_hint(part)) for key, part in space.items()}
            return attrs.make_class("Parts", fields, frozen=True)
    return Any


def _can_name_a_field(key: object) -> bool:
    if not isinstance(key, str) or key == "self" or key.startswith("_"):
        return False
    return key.isidentifier() and not keyword.iskeyword(key)


def _array(low: Any, high: Any) -> Any:
    if not low.shape:
        return _number(low[()], high[()])
    if len(low) > _LONGEST_SPELLED_OUT:
        return Annotated[list[Any], Between(len(low), len(low))]
    return _tuple_of([_array(*bounds) for bounds in zip(low, high, strict=True)])


def _number(low: Any, high: Any) -> Any:
    if low.dtype.kind == "b":
        return _whole_number(low, high) | bool
    if low.dtype.kind != "f":
        return _whole_number(low, high)
    # Through its text, so that the float32 nearest to 0.7 is described as 0.7.
    least, most = [float(str(bound)) if math.isfinite(bound) else None for bound in (low, high)]
    return Annotated[float, _BetweenOnceRounded(least, most, low.dtype.name)]


def _whole_number(low: Any, high: Any) -> Any:
    return Annotated[int, Between(int(low), int(high))]


def _tuple_of(hints: list[Any]) -> Any:
    return tuple.__class_getitem__(tuple(hints))
