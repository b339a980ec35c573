"""The trained walking policy: from a wanted velocity and what the robot feels, to joint targets."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from forkenv_cadenza.physics.network import Network
from forkenv_cadenza.physics.robots import Robot

TICK_S = 0.02
Memory = tuple[list[float], float, list[float]]

_ACTION_SCALE = 0.5
_STRIDES_PER_S = 1.5
_SWING_LEAD = 0.4  # The joints lag their targets.
_BEND_PER_TICK = 0.012
_BOTH_FEET_DOWN = 1.5  # The phase at which a biped sets off.


class Policy:
    """Its memory is its last action, its place in the stride, and the bend that it is not told of.

    The networks know one body height and one step height. We get others by bending the legs
    further than they ask, and showing them the legs as they would have been.
    """

    def __init__(self, robot: Robot, network: Network, data: Any) -> None:
        self._network, self._biped = network, robot.biped
        joints = len(robot.home)
        self._home = np.array(robot.home)
        self._fold = np.zeros((len(robot.feet), joints))
        self._fold[:, :12] = np.kron(np.eye(len(robot.feet)), robot.fold)
        self._sensed, self._targets = data.sensordata[:9], data.ctrl
        self._angles, self._speeds = data.qpos[7 : 7 + joints], data.qvel[6 : 6 + joints]
        sizes = {"sensed": 9, "angles": joints, "speeds": joints, "action": joints}
        order = ["sensed", "angles", "speeds", "action", "command"]
        if robot.biped:
            order = ["sensed", "command", "angles", "speeds", "action", "clock"]
        ends = np.cumsum([(sizes | {"command": 3, "clock": 4})[name] for name in order])
        self._parts = dict(zip(order, np.split(network.input, ends[:-1]), strict=True))
        self._bend = [0.0] * len(robot.feet)
        self._phase = _BOTH_FEET_DOWN
        self.forget()

    def drive(
        self, command: Sequence[float], lower: float = 0.0, lift: float = 0.0, camber: float = 0.0
    ) -> None:
        """Set the joint targets, with the body `lower` and the swinging feet `lift` metres more.

        `camber` shortens a biped's left leg, or if negative its right.
        """
        parts = self._parts
        neutral = centre = self._home
        if lower or lift or any(self._bend):
            before = np.array(self._bend)
            wanted = lower + lift * self._swinging()
            wanted[:2] += max(camber, 0.0), max(-camber, 0.0)
            after = before + np.clip(wanted - before, -_BEND_PER_TICK, _BEND_PER_TICK)
            self._bend = after.tolist()
            neutral, centre = neutral + before @ self._fold, neutral + after @ self._fold
        parts["sensed"][:] = self._sensed
        parts["angles"][:] = self._angles - neutral
        parts["speeds"][:] = self._speeds
        parts["command"][:] = command
        if self._biped:
            cos, sin = math.cos(self._phase), math.sin(self._phase)
            parts["clock"][:] = cos, -cos, sin, -sin
            self._phase = (self._phase + math.tau * _STRIDES_PER_S * TICK_S) % math.tau
        self._network.run(parts["action"])
        self._targets[:] = parts["action"]
        self._targets *= _ACTION_SCALE
        self._targets += centre

    @property
    def between_steps(self) -> bool:
        """Whether a biped is at the part of its stride where both feet should be down."""
        return abs(math.cos(self._phase)) < 0.6

    def forget(self) -> None:
        self.load(([0.0] * len(self._home), _BOTH_FEET_DOWN, [0.0] * len(self._bend)))

    def save(self) -> Memory:
        return self._parts["action"].tolist(), self._phase, list(self._bend)

    def load(self, memory: Memory) -> None:
        self._parts["action"][:], self._phase, self._bend = memory

    def _swinging(self) -> NDArray[np.floating[Any]]:
        """For each leg, how far into its swing it is, from 0 to 1."""
        if self._biped:
            left = math.cos(self._phase + _SWING_LEAD)
            swing = np.array([1.4 * left - 0.2, -1.4 * left - 0.2])
        else:
            swing = self._parts["action"][2::3] / -0.3  # The knees.
        return swing.clip(0, 1)
