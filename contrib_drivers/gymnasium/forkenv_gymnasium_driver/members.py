"""Members of Gymnasium's spaces, from plain values and back."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

import numpy
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array


def member_of(space: spaces.Space[Any], value: Any) -> Any:
    """`value` in the types that the environment expects. Raises if it has another shape."""
    match space:
        case spaces.Dict():
            return _dict(space, value)
        case spaces.Tuple():
            return tuple(member_of(part, item) for part, item in zip(space, value, strict=True))
        case spaces.Sequence():
            return _sequence(space, value)
        case spaces.OneOf():
            index, item = value
            return numpy.int64(index), member_of(space.spaces[index], item)
        case spaces.Graph():
            return _graph(space, value)
        case spaces.Discrete():
            return _array(value, numpy.int64).item()
        case spaces.Box() | spaces.MultiBinary() | spaces.MultiDiscrete():
            return _array(value, space.dtype)
    return value


def plain(member: Any) -> Any:
    """A copy of a member that a record can hold. A graph becomes a dict."""
    if isinstance(member, spaces.GraphInstance):
        return plain(member._asdict())
    if isinstance(member, Mapping):
        return {key: plain(item) for key, item in member.items()}
    if isinstance(member, tuple):
        return tuple(plain(item) for item in member)
    return copy.deepcopy(member)


def _array(value: Any, dtype: Any) -> Any:
    given = numpy.asarray(value)
    allowed = "biuf" if numpy.dtype(dtype).kind == "f" else "biu"
    # numpy would read "1" as a number, and 1.5 as a whole one.
    if given.size and given.dtype.kind not in allowed:
        raise TypeError(f"expected {numpy.dtype(dtype)}")
    converted = given.astype(dtype)
    if converted.dtype.kind != "f" and not numpy.array_equal(converted, given):
        raise ValueError(f"out of the range of {converted.dtype}")
    return converted


def _dict(space: spaces.Dict, value: Any) -> dict[Any, Any]:
    # JSON and TOML have only text for keys, and a space may have numbers.
    given = {str(key): item for key, item in dict(value).items()}
    if given.keys() != set(map(str, space.spaces)):
        raise KeyError("the keys differ")
    return {key: member_of(part, given[str(key)]) for key, part in space.items()}


def _sequence(space: spaces.Sequence, items: Any) -> Any:
    members = tuple(member_of(space.feature_space, item) for item in items)
    return _stacked(space.feature_space, members) if space.stack else members


def _graph(space: spaces.Graph, value: Any) -> spaces.GraphInstance:
    given = spaces.GraphInstance(**({"edges": None, "edge_links": None} | value))
    nodes = _stacked(space.node_space, [member_of(space.node_space, n) for n in given.nodes])
    if space.edge_space is None or given.edges is None:
        return given._replace(nodes=nodes)
    edges = _stacked(space.edge_space, [member_of(space.edge_space, e) for e in given.edges])
    return spaces.GraphInstance(nodes, edges, _array(given.edge_links, numpy.int32).reshape(-1, 2))


def _stacked(space: spaces.Space[Any], members: Any) -> Any:
    empty: Any = create_empty_array(space, len(members))
    return concatenate(space, members, empty) if members else empty
