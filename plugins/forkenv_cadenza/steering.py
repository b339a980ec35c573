"""Feedback on the robot's pose, around a policy that only knows velocities, and those roughly."""

from __future__ import annotations

from typing import NamedTuple

from forkenv_cadenza.policy import TICK_S
from forkenv_cadenza.pose import Offset, Pose, clamp
from forkenv_cadenza.simulation import Simulation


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
_SMOOTHING_S = 0.15
_MOST_INTEGRAL = 0.35


class Steering:
    def __init__(self, sim: Simulation, lift: float) -> None:
        self._sim, self._lift, self._axes = sim, lift, _AXES[sim.robot.name]
        self._smoothed, self._summed = [0.0, 0.0, 0.0], [0.0, 0.0, 0.0]

    def toward(self, wanted: Pose, velocity: Offset, lower: float = 0.0) -> Offset:
        """Walk for one tick after a pose that moves at `velocity`, and return how far off it is."""
        sim, smoothed, summed = self._sim, self._smoothed, self._summed
        errors, command = sim.pose.to(wanted), []
        for index, (k_velocity, k_error, k_rate, k_integral, limit, bias) in enumerate(self._axes):
            error = errors[index]
            rate = (error - smoothed[index]) / _SMOOTHING_S
            smoothed[index] += rate * TICK_S
            summed[index] = clamp(summed[index] + error * k_integral * TICK_S, _MOST_INTEGRAL)
            feedback = error * k_error + rate * k_rate + summed[index]
            command.append(clamp(velocity[index] * k_velocity + bias + feedback, limit))
        sim.policy.drive(command, lower, self._lift)
        sim.tick()
        return errors
