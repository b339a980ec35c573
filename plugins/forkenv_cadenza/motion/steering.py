"""Feedback on the robot's pose, around a policy that only knows velocities, and those roughly."""

from __future__ import annotations

from typing import NamedTuple

from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.pose import Offset, Pose, clamp
from forkenv_cadenza.physics.simulation import Simulation


class _Axis(NamedTuple):
    velocity: float
    """The command that gives one unit of velocity."""
    error: float
    rate: float
    integral: float
    limit: float
    bias: float = 0.0


# Forward, left and turn.
_AXES = {
    "go1": (_Axis(1.05, 2.5, 0, 1, 1.6), _Axis(1.2, 2.5, 0, 1, 0.8), _Axis(1.05, 4, 0, 1, 1.8)),
    "g1": (
        _Axis(1.05, 1.5, 0.6, 0.3, 1.0, bias=-0.09),
        _Axis(2.0, 2.0, 0.3, 0.3, 0.8),
        _Axis(1.2, 1.5, 0.1, 0.3, 1.2),
    ),
}
# go1 follows so well that steering it every tick would only cost time.
_TICKS_PER_COMMAND = {"go1": 3, "g1": 1}
_SMOOTHING_S = 0.15
_MOST_INTEGRAL = 0.35
_UNEVEN_LIFT_M = 0.025
_HALF_TRACK_M = 0.12


class Steering:
    """For one walk along `path`, with the feet lifted `lift` metres more than the policy would."""

    def __init__(self, sim: Simulation, path: Offset, lift: float = 0.0) -> None:
        self._sim, self._axes = sim, _AXES[sim.robot.name]
        uneven = sim.terrain.is_uneven(sim.robot, sim.pose, path)
        self._lift = max(lift, _UNEVEN_LIFT_M) if uneven else lift
        self._levels = uneven and sim.robot.biped
        self.ticks = _TICKS_PER_COMMAND[sim.robot.name]
        self._smoothed, self._summed = [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]

    def toward(self, wanted: Pose, velocity: Offset, lower: float = 0.0) -> Offset:
        """Walk for `ticks` after a pose that moves at `velocity`. Returns how far off it was."""
        sim, smoothed, summed = self._sim, self._smoothed, self._summed
        errors, command, seconds = sim.pose.to(wanted), [], self.ticks * TICK_S
        for index, (k_velocity, k_error, k_rate, k_integral, limit, bias) in enumerate(self._axes):
            error = errors[index]
            rate = (error - smoothed[index]) / _SMOOTHING_S
            smoothed[index] += rate * seconds
            summed[index] = clamp(summed[index] + error * k_integral * seconds, _MOST_INTEGRAL)
            feedback = error * k_error + rate * k_rate + summed[index]
            command.append(clamp(velocity[index] * k_velocity + bias + feedback, limit))
        camber = self._camber() if self._levels else 0.0
        for _ in range(self.ticks):
            sim.policy.drive(command, lower, self._lift, camber)
            sim.tick()
        return errors

    def _camber(self) -> float:
        """How much higher the ground is on the left. A biped that ignores it wanders downhill."""
        sim = self._sim
        spots = [sim.pose.moved(left=left) for left in (_HALF_TRACK_M, -_HALF_TRACK_M)]
        left, right = (sim.terrain.ground(x, y, sim.data.qpos[2] - 0.5) for x, y, _ in spots)
        return 0.0 if left is None or right is None else clamp(left - right, 0.06)
