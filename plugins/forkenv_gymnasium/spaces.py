"""Spaces for what Gymnasium's own cannot hold: any text, any plain value, a driver's actions."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy
from gymnasium import spaces

from forkenv import Env, InvalidAction, NotRunning, Observation
from forkenv.kit import Invalid, observation_pictures, random_action, structure

_PICTURES = ("screen", "marked_screen", "camera")
_TEXTS = ("text", "html", "pruned_html", "accessibility")


class _Open(spaces.Space[Any]):
    @property
    def is_np_flattenable(self) -> bool:
        return False


class AnyOf(_Open):
    """Every instance of a type. `spaces.Text` would need its characters listed."""

    def __init__(self, kind: type) -> None:
        super().__init__()
        self.kind = kind

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return str(self.np_random.integers(2**31))

    def contains(self, x: Any) -> bool:
        return isinstance(x, self.kind)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AnyOf) and other.kind is self.kind

    def __repr__(self) -> str:
        return f"AnyOf({self.kind.__name__})"


class Source:
    """What an action space knows of its environment. Copies of the space share it.

    A running world cannot be pickled, so a pickle holds the way to make the environment again. That
    gives the types of the actions, and starts nothing.
    """

    def __init__(self, make_env: Callable[..., Env], env: Env, latest: Observation) -> None:
        self.latest = latest
        self._make_env = make_env
        self._env: Env | None = env
        self._types: Mapping[str, type] | None = env.action_types

    def __deepcopy__(self, memo: dict[int, Any]) -> Source:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_env": None, "_types": None}

    def action_types(self) -> Mapping[str, type]:
        if self._types is None:
            with self._make_env(record=False, out=None) as env:
                self._types = env.action_types
        return self._types

    def validate(self, actions: Any) -> None:
        """Without a running world, as in a vector environment's parent, only the form counts."""
        if self._env is not None:
            with contextlib.suppress(NotRunning):
                return self._env.validate(actions)
        types = self.action_types()
        for action in actions if isinstance(actions, list | tuple) else [actions]:
            if not isinstance(action, Mapping) or str(action.get("type")) not in types:
                raise InvalidAction(f"{action!r} is none of the actions {', '.join(types)}")
            try:
                structure({k: v for k, v in action.items() if k != "type"}, types[action["type"]])
            except Invalid as error:
                raise InvalidAction(f"invalid action {action!r}: {error}") from None
        return None


class Actions(_Open):
    """Whatever `Env.step` takes. A sample is valid for the latest observation."""

    def __init__(self, source: Source) -> None:
        super().__init__()
        self._source = source
        self._names = sorted(source.action_types())

    def sample(self, mask: Any = None, probability: Any = None) -> dict[str, Any]:
        source, seed = self._source, str(self.np_random.integers(2**63))
        return random_action(source.action_types(), source.validate, source.latest, seed)

    def contains(self, x: Any) -> bool:
        try:
            self._source.validate(x)
        except InvalidAction:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Actions) and other._names == self._names

    def __repr__(self) -> str:
        return f"Actions({', '.join(self._names)})"


def as_arrays(observation: Observation) -> dict[str, Any]:
    pictures = observation_pictures(observation)
    return observation | {name: numpy.array(picture) for name, picture in pictures.items()}


def space_of(observation: dict[str, Any]) -> spaces.Dict:
    def part(name: str, value: Any) -> spaces.Space[Any]:
        if name in _PICTURES:
            return spaces.Box(0, 255, value.shape, numpy.uint8)
        if name == "depth":
            return spaces.Box(0, numpy.inf, value.shape, numpy.float32)
        return AnyOf(str if name in _TEXTS else object)

    return spaces.Dict({name: part(name, value) for name, value in observation.items()})
