"""Places on the ground plan. At zero yaw forward is -x and left is -y; a left turn raises yaw."""

from __future__ import annotations

import math
from typing import NamedTuple


class Offset(NamedTuple):
    """A displacement, or a velocity, as the robot sees it."""

    forward: float = 0.0
    left: float = 0.0
    turn: float = 0.0

    @property
    def distance(self) -> float:
        return math.hypot(self.forward, self.left)

    def scaled(self, factor: float) -> Offset:
        return Offset(self.forward * factor, self.left * factor, self.turn * factor)

    def within(self, metres: float, radians: float) -> bool:
        return self.distance <= metres and abs(self.turn) <= radians


class Pose(NamedTuple):
    """`yaw` counts whole turns too, so that a full circle is not the same as standing still."""

    x: float
    y: float
    yaw: float

    def moved(self, forward: float = 0.0, left: float = 0.0, turn: float = 0.0) -> Pose:
        x, y, yaw = self
        cos, sin = math.cos(yaw), math.sin(yaw)
        return Pose(x - forward * cos + left * sin, y - forward * sin - left * cos, yaw + turn)

    def to(self, other: Pose) -> Offset:
        x, y, yaw = self
        cos, sin, dx, dy = math.cos(yaw), math.sin(yaw), other[0] - x, other[1] - y
        return Offset(-dx * cos - dy * sin, dx * sin - dy * cos, other[2] - yaw)


def clamp(value: float, limit: float) -> float:
    return max(-limit, min(value, limit))
