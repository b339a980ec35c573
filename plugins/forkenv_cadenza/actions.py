"""The parameters of the robots' actions. Each named action is a subclass of one of these."""

from __future__ import annotations

from typing import Annotated

import attrs

from forkenv import Between

Factor = Annotated[float, Between(0.1, 5)]
Positive = Annotated[float, Between(0.01, 5)]


@attrs.frozen(kw_only=True)
class Gesture:
    speed: Factor = 1.0
    extension: Factor = 1.0
    repeat: Annotated[int, Between(1, 1000)] = 1
    duration_s: Annotated[float, Between(0.01, 3600)] | None = None


@attrs.frozen(kw_only=True)
class Posture(Gesture):
    height_override: Positive | None = None


@attrs.frozen(kw_only=True)
class Locomotion(Posture):
    speed_override: Positive | None = None

    @property
    def amount(self) -> float | None:
        raise NotImplementedError


@attrs.frozen(kw_only=True)
class Travel(Locomotion):
    distance_m: Annotated[float, Between(0, 1000)] | None = None

    @property
    def amount(self) -> float | None:
        return self.distance_m


@attrs.frozen(kw_only=True)
class Turn(Locomotion):
    rotation_rad: Annotated[float, Between(0, 1000)] | None = None

    @property
    def amount(self) -> float | None:
        return self.rotation_rad
