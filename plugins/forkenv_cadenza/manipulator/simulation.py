"""The arm's physics. After the start, only its motors' targets are set."""

from __future__ import annotations

import itertools
import math
from typing import Any

import mujoco
import numpy as np

from forkenv import InputError
from forkenv_cadenza.manipulator.kinematics import UPRIGHT, GripperPose, joints_for
from forkenv_cadenza.manipulator.model import FINGERS, JOINTS, LEAD_S, OPENING
from forkenv_cadenza.physics.base import Array, BaseSimulation
from forkenv_cadenza.physics.model import UNSENSED
from forkenv_cadenza.physics.policy import TICK_S

HOME = GripperPose(0.35, 0.0, 0.75)
_AT_REST = 0.01


class ArmSimulation(BaseSimulation):
    """Loose objects are numbered in order: the MJCF file's, then boxes, slopes and spheres."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, carrier="payload")
        is_free = model.jnt_type == mujoco.mjtJoint.mjJNT_FREE
        self._bodies: list[int] = model.jnt_bodyid[is_free].tolist()
        roots = model.body_rootid[model.geom_bodyid]
        self._parts: list[list[int]] = [np.flatnonzero(roots == b).tolist() for b in self._bodies]
        if not all(self._parts):
            raise InputError("a body with a free joint has no geom")
        self._fingers = [model.geom(name).id for name in ("left", "right")]
        self._pinch = self.data.site("pinch")
        self.aim = HOME
        """The pose that the motors were last sent to."""
        self.joints = joints_for(HOME, UPRIGHT)
        """The angles of that pose."""
        self.data.qpos[JOINTS] = self.data.ctrl[JOINTS] = self.joints
        self.data.qpos[FINGERS] = self.data.ctrl[FINGERS] = OPENING / 2
        mujoco.mj_forward(model, self.data)
        if any((model.geom_group[list(pair)] == UNSENSED).any() for pair in self._touching()):
            raise InputError(
                f"the arm starts with its gripper at {HOME[:3]}; move what is in its way"
            )

    @property
    def focus(self) -> list[float]:
        return [0.3, 0.0, 0.55]

    @property
    def heading(self) -> float:
        return -math.pi / 2

    @property
    def viewing_distance(self) -> float:
        return 1.8

    @property
    def gripper(self) -> Array:
        """Where the point between the fingers is."""
        return np.array(self._pinch.xpos)

    @property
    def opening(self) -> float:
        return float(self.data.qpos[FINGERS].sum())

    @property
    def held(self) -> int | None:
        """The object that both fingers are closed on."""
        if self.data.ctrl[FINGERS].sum() < self.opening:
            for number, parts in enumerate(self._parts):
                if self._neighbours(*parts).issuperset(self._fingers):
                    return number
        return None

    @property
    def fingers_touch_anything(self) -> bool:
        return any(map(self._neighbours, self._fingers))

    def tick(self, aim: GripperPose | None = None, joints: Array | None = None) -> None:
        """Let 20 ms pass, in which the motors go on to `aim`, whose angles are `joints`."""
        self._next_joints = self.joints if joints is None else joints
        self._advance()
        self.aim, self.joints = aim or self.aim, self._next_joints
        for watcher in self.watchers:
            watcher()

    def objects(self) -> list[dict[str, Any]]:
        return [
            {"pos": self.position_of(number).tolist(), "yaw": self._yaw_of(parts[0])}
            for number, parts in enumerate(self._parts)
        ]

    def position_of(self, number: int) -> Array:
        """The centre of its one shape, or else its centre of mass."""
        if len(parts := self._parts[number]) == 1:
            return np.array(self.data.geom_xpos[parts[0]])
        return np.array(self.data.subtree_com[self._bodies[number]])

    def is_at_rest(self, number: int) -> bool:
        first = self.model.body_dofadr[self._bodies[number]]
        return bool(np.linalg.norm(self.data.qvel[first : first + 3]) < _AT_REST)

    def is_supported(self, number: int) -> bool:
        """Whether it touches anything but the arm."""
        others = list(self._neighbours(*self._parts[number]))
        return bool((self.model.geom_group[others] != UNSENSED).any())

    def yaws_to_grasp(self, point: Array) -> list[float]:
        """The yaws that close the fingers across the narrow sides of the box nearest `point`."""
        geoms = itertools.chain(*self._parts)
        geom = min(geoms, key=lambda g: math.dist(self.data.geom_xpos[g], point), default=None)
        if geom is None or self.model.geom_type[geom] != mujoco.mjtGeom.mjGEOM_BOX:
            return []
        axes, sizes = self.data.geom_xmat[geom].reshape(3, 3).T, self.model.geom_size[geom]
        level = np.argsort(abs(axes[:, 2]))[:2]
        narrow = [axes[index] for index in level if sizes[index] <= sizes[level].min() + 1e-9]
        return [math.atan2(y, x) + math.pi / 2 for x, y, _ in narrow]

    def save(self) -> dict[str, Any]:
        return super().save() | {"aim": list(self.aim), "joints": self.joints.copy()}

    def load(self, saved: dict[str, Any]) -> None:
        self.aim, self.joints = GripperPose(*saved["aim"]), np.array(saved["joints"])
        super().load(saved)

    def _simulate_one_tick(self) -> None:
        """The targets glide, since steps would shake things out of the fingers."""
        change = self._next_joints - self.joints
        lead = change * LEAD_S / TICK_S
        for step in range(1, self._substeps + 1):
            self.data.ctrl[JOINTS] = self.joints + lead + change * step / self._substeps
            mujoco.mj_step(self.model, self.data)

    def _yaw_of(self, geom: int) -> float:
        rotation = self.data.geom_xmat[geom]
        return math.atan2(rotation[3], rotation[0])

    def _touching(self) -> list[tuple[int, int]]:
        return [(first, second) for first, second in self.data.contact.geom.tolist()]

    def _neighbours(self, *geoms: int) -> set[int]:
        own = set(geoms)
        return {one for pair in self._touching() if own.intersection(pair) for one in pair} - own
