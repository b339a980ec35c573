"""The robot's progress toward its goal, by way of any waypoints."""

from __future__ import annotations

import math
from typing import Any

from forkenv import Verdict
from forkenv_cadenza.physics.simulation import Simulation
from forkenv_cadenza.scene import Goal, Waypoint

_ON_THE_MOVE = ("walking", "jumping", "moving")


class Mission:
    """A waypoint counts once the robot has passed over it. The goal needs it at rest there."""

    def __init__(self, goal: Goal, sim: Simulation) -> None:
        self._goal, self._sim = goal, sim
        self.waypoints_passed = 0
        if goal.waypoints:
            sim.watchers.append(self._count_waypoint)

    @property
    def has_arrived(self) -> bool:
        is_at_rest = self._sim.posture not in (*_ON_THE_MOVE, "fallen")
        return is_at_rest and not self._waypoints_left and self._is_within(self._goal)

    @property
    def is_over(self) -> bool:
        return self._sim.posture == "fallen" or (self._goal.ends_episode and self.has_arrived)

    def progress(self) -> dict[str, Any]:
        """The way to the next waypoint, or after the last one to the goal."""
        pose, (x, y) = self._sim.pose, self._next.position
        way = pose.to(pose._replace(x=x, y=y))
        progress = {"distance_m": way.distance, "bearing_rad": math.atan2(way.left, way.forward)}
        if self._goal.waypoints:
            progress["waypoints_left"] = self._waypoints_left
        if not self._goal.ends_episode:
            progress["arrived"] = self.has_arrived
        return progress

    def verdict(self) -> Verdict:
        place = (
            f"waypoint {self.waypoints_passed + 1}" if self._waypoints_left else "the goal's centre"
        )
        where = f"{self._sim.posture} {self.progress()['distance_m']:.2f} m from {place}"
        return Verdict(self.has_arrived, detail=f"the robot is {where}")

    @property
    def _waypoints_left(self) -> int:
        return len(self._goal.waypoints) - self.waypoints_passed

    @property
    def _next(self) -> Waypoint | Goal:
        return self._goal.waypoints[self.waypoints_passed] if self._waypoints_left else self._goal

    def _is_within(self, disc: Waypoint | Goal) -> bool:
        return math.dist(self._sim.pose[:2], disc.position) <= disc.radius

    def _count_waypoint(self) -> None:
        if self._waypoints_left and self._is_within(self._next):
            self.waypoints_passed += 1
