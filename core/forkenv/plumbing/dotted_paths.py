"""Dotted paths into plain values, such as "cart.items.0.price"."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from forkenv.plumbing.codec import is_numpy
from forkenv.plumbing.errors import brief


def get_path(value: Any, path: str) -> Any:
    """The value at `path`; the empty path is the whole. Raises `LookupError` if it is absent."""
    for part in path.split(".") if path else ():
        value = value[_key(value, part)]
    return value


def set_path(value: Any, path: str, item: Any) -> None:
    """Set the value at `path`, whose parent must exist."""
    parent, _, last = path.rpartition(".")
    container = get_path(value, parent)
    container[_key(container, last)] = item


def _key(container: Any, part: str) -> str | int:
    is_index = re.fullmatch(r"-?\d+", part)
    if isinstance(container, Mapping):
        return int(part) if is_index and int(part) in container else part
    if is_index and (isinstance(container, list | tuple) or is_numpy(container)):
        return int(part)
    raise KeyError(part)


def why_absent(value: Any, path: str) -> str:
    """Where `get_path` fails, and what is there instead."""
    reached: list[str] = []
    for part in path.split("."):
        try:
            value = value[_key(value, part)]
        except LookupError:
            break
        reached.append(part)
    where = f'"{".".join(reached)}"' if reached else "it"
    if isinstance(value, Mapping):
        return f"{where} has the keys {brief(list(value), 400)}"
    if isinstance(value, list | tuple):
        return f"{where} is a list of {len(value)}"
    return f"{where} is {brief(value)}"
