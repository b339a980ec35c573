"""Spaces for what Gymnasium's own cannot hold: any text, any plain value, a driver's actions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy
from gymnasium import spaces

from forkenv import Env, InvalidAction, Observation
from forkenv.kit import observation_image, random_action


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


class Actions(_Open):
    """Whatever `Env.step` takes. A sample is valid for the latest observation."""

    def __init__(self, env: Env, latest: Callable[[], Observation]) -> None:
        super().__init__()
        self._names = sorted(env.action_types)
        # Functions, so that a copy of this space shares the environment instead of copying it.
        self._validate: Callable[[Any], None] = lambda action: env.validate(action)
        self._draw: Callable[[str], dict[str, Any]] = lambda seed: random_action(
            env.action_types, env.validate, latest(), seed
        )

    def sample(self, mask: Any = None, probability: Any = None) -> dict[str, Any]:
        return self._draw(str(self.np_random.integers(2**63)))

    def contains(self, x: Any) -> bool:
        try:
            self._validate(x)
        except InvalidAction:
            return False
        return True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Actions) and other._names == self._names

    def __repr__(self) -> str:
        return f"Actions({', '.join(self._names)})"


def as_arrays(observation: Observation) -> dict[str, Any]:
    if "screen" not in observation:
        return observation
    return observation | {"screen": numpy.array(observation_image(observation))}


def space_of(observation: dict[str, Any]) -> spaces.Dict:
    def part(name: str, value: Any) -> spaces.Space[Any]:
        if name in ("screen", "camera"):
            return spaces.Box(0, 255, value.shape, numpy.uint8)
        if name == "depth":
            return spaces.Box(0, numpy.inf, value.shape, numpy.float32)
        return AnyOf(str if name in ("text", "html", "accessibility") else object)

    return spaces.Dict({name: part(name, value) for name, value in observation.items()})
