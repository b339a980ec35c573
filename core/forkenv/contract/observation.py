"""The promised type of each modality, and copies of observations that are safe to edit."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from forkenv.contract.frame import Frame
from forkenv.contract.values import SCREENS, TEXTS, Observation
from forkenv.plumbing.codec import is_numpy
from forkenv.plumbing.errors import brief

_IMMUTABLE = {type(None), str, int, float, bool, Frame}


def _is_picture(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return isinstance(value, Frame) or (pillow is not None and isinstance(value, pillow.Image))


def _is_array(dtype: str, channels: tuple[int, ...]) -> Callable[[Any], bool]:
    return lambda v: is_numpy(v) and v.dtype == dtype and v.ndim >= 2 and v.shape[2:] == channels


_PROMISES: dict[str, tuple[Callable[[Any], bool], str]] = {
    **dict.fromkeys(SCREENS, (_is_picture, "a PIL image or a Frame")),
    "camera": (_is_array("uint8", (3,)), "a uint8 array of height x width x 3"),
    "depth": (_is_array("float32", ()), "a float32 array of height x width"),
    **dict.fromkeys(TEXTS, (lambda value: isinstance(value, str), "a string")),
}


def checked_observation(returned: object, modalities: Iterable[str]) -> Observation:
    """Just `modalities`, with the screen as a `Frame`. Raises `ValueError` on a broken promise."""
    if not isinstance(returned, dict | Mapping):
        raise ValueError(f"expected a dict of modalities, found {brief(returned)}")
    observation = {}
    for name in modalities:
        if name not in returned:
            raise ValueError(f'expected "{name}", found only {sorted(returned)}')
        value = observation[name] = returned[name]
        if name in _PROMISES and not _PROMISES[name][0](value):
            found = f"a {value.dtype} array of {value.shape}" if is_numpy(value) else brief(value)
            raise ValueError(f'expected "{name}" to be {_PROMISES[name][1]}, found {found}')
        if name in SCREENS:
            observation[name] = Frame.of(value)
    return observation


def editable(observation: Observation) -> Observation:
    """A copy that shares only what is immutable."""
    return {name: _copied(value) for name, value in observation.items()}


def _copied(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {k: v if type(v) in _IMMUTABLE else _copied(v) for k, v in value.items()}
    if kind is list:
        return [_copied(item) for item in value]
    return value if kind in _IMMUTABLE else copy.deepcopy(value)


def with_edits(observation: Observation, edits: Observation) -> Observation:
    """An observation with some modalities replaced, and those that map to None removed."""
    merged = observation | edits
    return {name: v for name, v in merged.items() if not (name in edits and v is None)}
