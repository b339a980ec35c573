"""Rays into the world, and the survey of a path that they make.

A robot stops before a wall, a low ceiling, a slope over 14°, a step up of more than 7.5 cm (g1 5.5)
or a drop of more than 11 cm (g1 8). On a slope, g1 stops 0.7 m earlier before a drop, since it may
stumble as it halts.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import attrs
import mujoco
import numpy as np

from forkenv_cadenza.physics.model import FIXED, LOOSE
from forkenv_cadenza.physics.pose import Offset, Pose
from forkenv_cadenza.physics.robots import Point, Robot

_UP, _DOWN = (0.0, 0.0, 1.0), (0.0, 0.0, -1.0)
_LANE_M, _SAMPLE_M = 0.055, 0.05
_STEEPEST = math.cos(math.radians(14.5))
_EDGE_M = 0.022
_CLEARANCE_M = 0.12
_LEVEL = math.cos(math.radians(3))
_STUMBLE_M = 0.7
"""A biped that stops on a slope may have to catch itself, with steps that take it this far."""


@attrs.frozen
class Way:
    """What lies along a straight path. Distances are of the base, from where it is now."""

    clear: float = math.inf
    """How far the robot can go, and stop with room to turn."""
    edges: tuple[float, ...] = ()
    """Where the ground steps up or down."""


class Terrain:
    def __init__(self, model: Any, data: Any) -> None:
        self._model, self._data = model, data
        self._normal = np.zeros(3)
        self._fixed_groups = np.isin(range(mujoco.mjNGROUP), [FIXED]).astype(np.uint8)
        self._solid_groups = np.isin(range(mujoco.mjNGROUP), [FIXED, LOOSE]).astype(np.uint8)
        fixed = model.geom_group == FIXED
        self._is_flat = model.geom_type[fixed].tolist() == [mujoco.mjtGeom.mjGEOM_PLANE]

    def ray(self, origin: Point, direction: Point, loose: bool = True) -> float:
        """The distance to the first thing that is not the robot, or infinity."""
        groups = self._solid_groups if loose else self._fixed_groups
        distance: float = mujoco.mj_ray(
            self._model, self._data, origin, direction, groups, True, -1, None, self._normal
        )
        return math.inf if distance < 0 else distance

    def ground(self, x: float, y: float, below: float, loose: bool = True) -> float | None:
        """The height of the first surface under a point."""
        drop = self.ray((x, y, below), _DOWN, loose)
        return None if drop == math.inf else float(below - drop)

    def surface(self, x: float, y: float, z: float) -> float | None:
        """The top of the solid that a point is in, or else the ground under it."""
        rise = self.ray((x, y, z), _UP)
        leaves_a_solid = rise < math.inf and self._normal[2] > 0
        return float(z + rise) if leaves_a_solid else self.ground(x, y, z)

    def is_uneven(self, robot: Robot, start: Pose, path: Offset) -> bool:
        """Whether there is a slope or an edge on a path, or around either end of it."""
        if self._is_flat:
            return False
        z, around = float(self._data.qpos[2]), robot.reach[0] + 0.1
        heights = [
            z - self.ray((x, y, z), _DOWN, loose=False)
            for part in np.linspace(0, 1, 2 + int(path.distance / around)).tolist()
            for corner in itertools.product((-around, around), repeat=2)
            for x, y, _ in [start.moved(*path.scaled(part)).moved(*corner)]
        ]
        return max(heights) - min(heights) > _EDGE_M

    def survey(self, robot: Robot, start: Pose, path: Offset) -> Way:
        """Feel along lanes as wide as the robot for walls, drops, steep ground and low ceilings.

        Loose objects do not count, since the robot may push them.
        """
        if self._is_flat or not path.distance:
            return Way()
        heading = start.moved(turn=math.atan2(path.left, path.forward))
        front, side = robot.reach[::-1] if path.left else robot.reach
        edges: list[float] = []
        clear = path.distance
        for left in np.linspace(-side, side, 1 + math.ceil(2 * side / _LANE_M)).tolist():
            lane = heading.moved(left=left)
            clear = min(clear, self._lane_end(robot, lane, clear + front, edges) - front)
        return Way(max(0.0, clear) if clear < path.distance else math.inf, tuple(sorted(edges)))

    def _lane_end(self, robot: Robot, lane: Pose, length: float, edges: list[float]) -> float:
        """Follow the ground, noting `edges`, to where the robot's front must stop."""
        along = (-math.cos(lane.yaw), -math.sin(lane.yaw), 0.0)
        x, y, z = lane.x, lane.y, float(self._data.qpos[2])
        z -= self.ray((x, y, z), _DOWN, loose=False)
        if z == -math.inf:
            return 0.0
        steep, is_sloping = 0, False
        stumble = _STUMBLE_M if robot.biped else 0.0
        for sample in range(math.ceil((length + _CLEARANCE_M + stumble) / _SAMPLE_M)):
            gone, eye = sample * _SAMPLE_M, z + robot.step_up
            if (wall := self.ray((x, y, eye), along, loose=False)) <= _SAMPLE_M:
                return gone + wall - _CLEARANCE_M
            x, y = x + along[0] * _SAMPLE_M, y + along[1] * _SAMPLE_M
            rise = robot.step_up - self.ray((x, y, eye), _DOWN, loose=False)
            steep = steep + 1 if self._normal[2] < _STEEPEST else 0
            if rise < -robot.step_down or steep > 1:
                return gone - stumble if is_sloping and rise < 0 else gone
            is_sloping = self._normal[2] < _LEVEL
            if self.ray((x, y, eye), _UP, loose=False) < robot.top - robot.step_up:
                return gone - _CLEARANCE_M
            if abs(rise) > _EDGE_M:
                edges.append(gone + _SAMPLE_M / 2)
            z += rise
        return math.inf
