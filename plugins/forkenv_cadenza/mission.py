"""The robot's progress toward its goal, by way of any waypoints."""

from __future__ import annotations

import math
from typing import Any

from forkenv import Verdict
from forkenv_cadenza.phases import Phases
from forkenv_cadenza.physics.simulation import Simulation
from forkenv_cadenza.scene import Goal, Waypoint

_ON_THE_MOVE = ("walking", "jumping", "moving")


class Mission:
    """A waypoint counts once the robot has passed over it. The goal needs it at rest there."""

    def __init__(self, phases: Phases[Goal], sim: Simulation) -> None:
        self._phases, self._sim = phases, sim
        self.waypoints_passed = 0
        if any(goal.waypoints for goal in phases.goals):
            sim.watchers.append(self._count_waypoint)

    @property
    def has_arrived(self) -> bool:
        posture, goal = self._sim.posture, self._goal
        is_at_rest = posture not in (*_ON_THE_MOVE, "fallen") and goal.posture in (None, posture)
        return is_at_rest and not self._waypoints_left and self._is_within(goal)

    @property
    def is_over(self) -> bool:
        return self._sim.posture == "fallen" or (self._goal.ends_episode and self.has_arrived)

    def move_on(self) -> None:
        """Call this after each action. It leaves each phase whose goal is met, but the last."""
        while self._phases.has_more and self.has_arrived:
            self._phases.done += 1
            self.waypoints_passed = 0

    def save(self) -> dict[str, Any]:
        return {"waypoints_passed": self.waypoints_passed, "phases_done": self._phases.done}

    def load(self, saved: dict[str, Any]) -> None:
        self.waypoints_passed = saved.get("waypoints_passed", 0)
        self._phases.done = saved.get("phases_done", 0)

    def progress(self) -> dict[str, Any]:
        """The way to the next waypoint, or after the last one to the goal."""
        pose, (x, y) = self._sim.pose, self._next.position
        way = pose.to(pose._replace(x=x, y=y))
        progress = {"distance_m": way.distance, "bearing_rad": math.atan2(way.left, way.forward)}
        if self._goal.waypoints:
            progress["waypoints_left"] = self._waypoints_left
        if not self._goal.ends_episode:
            progress["arrived"] = self.has_arrived
        return progress | self._phases.progress()

    def verdict(self) -> Verdict:
        if self._sim.posture == "fallen":
            return self._phases.verdict(self._phases.done, "the robot fell")
        place = (
            f"waypoint {self.waypoints_passed + 1}" if self._waypoints_left else "the goal's centre"
        )
        where = f"{self._sim.posture} {self.progress()['distance_m']:.2f} m from {place}"
        return self._phases.verdict(self._phases.done + self.has_arrived, f"the robot is {where}")

    @property
    def _goal(self) -> Goal:
        return self._phases.current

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
