"""Gymnasium's action spaces as types that forkenv can check, describe and draw from."""

from __future__ import annotations

import math
from typing import Annotated, Any

import attrs
import numpy
from gymnasium import spaces

from forkenv import Between
from forkenv.kit import unstructure

# A longer vector is described as a list of numbers, and its bounds are left to `contains`.
_LONGEST_SPELLED_OUT = 64


def step_action(space: spaces.Space[Any]) -> type:
    about = f"Take one step. The action is a member of {space}."
    fields = {"action": attrs.field(type=_hint(space))}
    return attrs.make_class("Step", fields, class_body={"__doc__": about}, frozen=True)


def member_of(space: spaces.Space[Any], value: Any) -> Any:
    """A checked action's value, in the types that the environment expects."""
    plain = unstructure(value)
    if isinstance(space, spaces.Dict):
        return {key: member_of(part, plain[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(member_of(part, item) for part, item in zip(space, plain, strict=True))
    return (
        numpy.asarray(plain, space.dtype) if space.shape or isinstance(space, spaces.Box) else plain
    )


def _hint(space: spaces.Space[Any]) -> Any:
    match space:
        case spaces.Discrete():
            return _within(int, space.start, space.start + space.n - 1)
        case spaces.Box():
            return _array(
                float if numpy.dtype(space.dtype).kind == "f" else int, space.low, space.high
            )
        case spaces.MultiDiscrete():
            return _array(int, space.start, space.start + space.nvec - 1)
        case spaces.MultiBinary():
            return _array(int, numpy.zeros(space.shape), numpy.ones(space.shape))
        case spaces.Text():
            return _within(str, space.min_length, space.max_length)
        case spaces.Tuple():
            return _tuple_of([_hint(part) for part in space])
        case spaces.Dict() if all(str(key).isidentifier() for key in space.keys()):  # noqa: SIM118
            fields = {key: attrs.field(type=_hint(part)) for key, part in space.items()}
            return attrs.make_class("Parts", fields, frozen=True)
    return Any


def _array(kind: type, low: Any, high: Any) -> Any:
    if not low.shape:
        return _within(kind, low, high)
    if len(low) > _LONGEST_SPELLED_OUT:
        return _within(list[Any], len(low), len(low))
    return _tuple_of([_array(kind, *bounds) for bounds in zip(low, high, strict=True)])


def _tuple_of(hints: list[Any]) -> Any:
    return tuple.__class_getitem__(tuple(hints))


def _within(kind: Any, *bounds: Any) -> Any:
    number = float if kind is float else int
    return Annotated[kind, Between(*(number(b) if math.isfinite(b) else None for b in bounds))]
