"""A legged robot's physics, one control tick at a time. Only joint targets and gains are set."""

from __future__ import annotations

import math
from typing import Any

import mujoco
import numpy as np

from forkenv import InputError
from forkenv_cadenza.physics.base import Array, BaseSimulation, Stopped
from forkenv_cadenza.physics.network import Network
from forkenv_cadenza.physics.policy import Policy
from forkenv_cadenza.physics.pose import Pose
from forkenv_cadenza.physics.robots import Robot
from forkenv_cadenza.physics.terrain import Terrain

_LEGS_AND_WAIST = 15
_FALLEN_TILT = math.cos(math.radians(75))
_FALLEN_ROLL = math.sin(math.radians(55))
_FALLEN_BIPED_HEIGHT = 0.2
_HIGHEST_START_M = 0.29


class Simulation(BaseSimulation):
    """`posture` is "walking" while the policy drives the joints, and else what a script holds."""

    def __init__(self, robot: Robot, model: Any, network: Network) -> None:
        super().__init__(model, carrier=robot.base)
        self.robot, data = robot, self.data
        self.sketch = mujoco.MjData(model)
        """For working out postures. It is never simulated."""
        self.policy = Policy(robot, network, data)
        self.terrain = Terrain(model, data)
        self.base = model.body(robot.base).id
        self.feet = [model.geom(name).id for name in robot.feet]
        self.angles: Array = data.qpos[7 : 7 + model.nu]
        self.pose = Pose(0.0, 0.0, 0.0)
        self.posture = "walking"
        self.capped: dict[str, float] = {}
        """The fields of the running action that asked too much, and the values used for them."""
        self._base_pose = data.qpos[:7]
        self._soft_gains, self._stiff_gains = _gains(robot, model)
        self._place()

    @property
    def focus(self) -> list[float]:
        return [float(coordinate) for coordinate in self._base_pose[:3]]

    @property
    def heading(self) -> float:
        return self.pose.yaw

    @property
    def viewing_distance(self) -> float:
        return 4.0 if self.robot.biped else 2.5

    def tick(self) -> None:
        """Let 20 ms pass. Raises `Stopped` if the action has run out of time or the robot falls."""
        self._advance()
        x, y, z, qw, qx, qy, qz = self._base_pose.tolist()
        yaw = self.pose[2]
        heading = math.atan2(2 * (qw * qz + qx * qy), 1 - 2 * (qy * qy + qz * qz))
        self.pose = Pose(x, y, yaw + math.remainder(heading - yaw, math.tau))
        for watcher in self.watchers:
            watcher()
        tipped = 1 - 2 * (qx * qx + qy * qy) < _FALLEN_TILT
        if tipped or abs(2 * (qy * qz + qw * qx)) > _FALLEN_ROLL or self._has_collapsed(z):
            self.hold("fallen")
            raise Stopped("fell", "it fell")

    def within(self, field: str, asked: float, low: float, high: float) -> float:
        """The nearest value that the robot can do, noted in `capped` if it is not the one asked."""
        used = min(max(asked, low), high)
        if used != asked:
            self.capped.setdefault(field, used)
        return used

    def hold(self, posture: str) -> None:
        """Name the posture, and give the joints the gains that suit it."""
        if self._is_stiff(posture) != self._is_stiff(self.posture):
            self._set_gains(posture)
            self.policy.forget()
            self.data.ctrl[:] = self.angles
        self.posture = posture

    def footing(self) -> list[int | None]:
        """For each foot, the index of a contact in which the world bears it, or None."""
        found: dict[int, int] = {}
        contacts, roots = self.data.contact, self.model.body_rootid[self.model.geom_bodyid]
        upward = contacts.frame[:, 2].tolist()
        for index, (first, second) in enumerate(contacts.geom.tolist()):
            foot, other = (second, first) if upward[index] > 0 else (first, second)
            if foot in self.feet and roots[other] != self.base and abs(upward[index]) > 0.5:
                found.setdefault(foot, index)
        return [found.get(foot) for foot in self.feet]

    @property
    def rpy(self) -> Array:
        """Roll, pitch and yaw. With the head toward -x, a positive pitch raises it."""
        w, x, y, z = self._base_pose[3:].tolist()
        roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
        pitch = math.asin(max(-1.0, min(1.0, 2 * (w * y - z * x))))
        return np.array([roll, pitch, math.remainder(self.pose.yaw, math.tau)])

    def save(self) -> dict[str, Any]:
        own = {"policy": self.policy.save(), "posture": self.posture, "pose": tuple(self.pose)}
        return super().save() | own

    def load(self, saved: dict[str, Any]) -> None:
        self.policy.load(saved["policy"])
        self.posture, self.pose = saved["posture"], Pose(*saved["pose"])
        self._set_gains(self.posture)
        super().load(saved)

    def _place(self) -> None:
        """Stand the robot at the origin: on the ground, or on a low platform that lies there."""
        robot, data = self.robot, self.data
        no_room = InputError(
            f"{robot.name} starts at x = 0, y = 0, and needs free room there, on ground that is at"
            f" most {_HIGHEST_START_M} m high; move what is in its way"
        )
        self.angles[:] = data.ctrl[:] = robot.home
        self._base_pose[:] = 0, 0, robot.height, 1, 0, 0, 0
        mujoco.mj_forward(self.model, data)
        feet = data.geom_xpos[self.feet]
        under = [self.terrain.ground(x, y, robot.height) for x, y, _ in feet]
        if any(ground is None or ground > _HIGHEST_START_M for ground in under):
            raise no_room
        sole = self.model.geom_size[self.feet[0], 2 if robot.biped else 0]
        self._base_pose[2] += np.max(np.array(under) + sole - feet[:, 2])
        mujoco.mj_forward(self.model, data)
        is_robot = self.model.body_rootid[self.model.geom_bodyid[data.contact.geom]] == self.base
        with_the_world = is_robot[:, 0] != is_robot[:, 1]
        if any(data.contact.dist[with_the_world] < -0.01):
            raise no_room

    def _has_collapsed(self, z: float) -> bool:
        if not self.robot.biped:
            return False
        feet = self.data.geom_xpos
        return bool(z - min(feet[self.feet[0], 2], feet[self.feet[1], 2]) < _FALLEN_BIPED_HEIGHT)

    @staticmethod
    def _is_stiff(posture: str) -> bool:
        return posture not in ("walking", "fallen")

    def _set_gains(self, posture: str) -> None:
        """As on the real robots, gains are part of the command. The torque limits always hold."""
        position, velocity = self._stiff_gains if self._is_stiff(posture) else self._soft_gains
        self.model.actuator_gainprm[:, 0] = position
        self.model.actuator_biasprm[:, 1] = -position
        self.model.actuator_biasprm[:, 2] = -velocity


def _gains(robot: Robot, model: Any) -> tuple[Array, Array]:
    """Position and velocity gains, for walking and for scripts. Arms stay soft in both."""
    soft = np.array([model.actuator_gainprm[:, 0], np.zeros(model.nu)])
    for name, gain in robot.gains.items():
        soft[0, model.actuator(name).id] = gain
    stiff = soft.copy()
    stiff.T[:_LEGS_AND_WAIST] = robot.stiffness
    return soft, stiff
