"""The arm's dimensions, and the joint angles that put its gripper in a pose.

With every joint at zero it points straight up. The axes are z, y, y, z, y, z, and the last three
meet in the wrist, which is why the angles have a closed form.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from forkenv_cadenza.physics.base import Array, Stopped

SHOULDER_Z, UPPER_ARM, FOREARM = 0.6, 0.44, 0.42
HAND = 0.19
"""From the wrist to the point between the fingers."""
LIMITS = np.array([3.0, 2.2, 2.7, 4.0, 2.4, 6.5])
"""How far each joint turns, either way."""
UPRIGHT = np.array([0.0, 0, 0, 0, 1, 0])
"""Angles to solve near when there are no others, so that the wrist is not twisted."""
_STRAIGHT_WRIST = 1e-6


class GripperPose(NamedTuple):
    """The point between the fingers. With no angles they point down, and close along y."""

    x: float
    y: float
    z: float
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0

    def toward(self, end: GripperPose, share: float) -> GripperPose:
        """A pose on the way to `end`. The way curves round the base, and never crosses it."""
        ours, theirs = (
            np.array([math.hypot(p.x, p.y), math.atan2(p.y, p.x), *p[2:]]) for p in (self, end)
        )
        radius, angle, *rest = (ours + share * (theirs - ours)).tolist()
        return GripperPose(radius * math.cos(angle), radius * math.sin(angle), *rest)


def joints_for(pose: GripperPose, near: Array) -> Array:
    """The angles for `pose`, elbow up, that are closest to `near`. Raises `Stopped` if none is."""
    rotation = _about_z(pose.yaw) @ _about_y(pose.pitch) @ _about_x(pose.roll) @ _about_y(math.pi)
    x, y, z = (np.array(pose[:3]) - HAND * rotation[:, 2]).tolist()
    out, up = math.hypot(x, y), z - SHOULDER_Z
    bend = (out**2 + up**2 - UPPER_ARM**2 - FOREARM**2) / (2 * UPPER_ARM * FOREARM)
    if abs(bend) <= 1:
        base, elbow = math.atan2(y, x), math.acos(bend)
        lean = math.atan2(FOREARM * math.sin(elbow), UPPER_ARM + FOREARM * bend)
        shoulder = math.atan2(out, up) - lean
        left_for_the_wrist = (_about_z(base) @ _about_y(shoulder + elbow)).T @ rotation
        joints = np.array([base, shoulder, elbow, *_wrist(left_for_the_wrist, near[3:])])
        if all(abs(joints) <= LIMITS):
            return joints
    raise Stopped(
        "unreachable", f"it cannot reach ({pose.x:.2f}, {pose.y:.2f}, {pose.z:.2f}) that way"
    )


def _wrist(rotation: Array, near: Array) -> Array:
    """Angles about z, y and z. There are two sets, and each angle may have whole turns added."""
    tilt = math.atan2(math.hypot(*rotation[:2, 2]), rotation[2, 2])
    first = math.atan2(rotation[1, 2], rotation[0, 2]) if tilt > _STRAIGHT_WRIST else near[0]
    rest = (_about_z(first) @ _about_y(tilt)).T @ rotation
    last = math.atan2(rest[1, 0], rest[0, 0])
    both = np.array([(first, tilt, last), (first + math.pi, -tilt, last + math.pi)])
    steps = (both - near + math.pi) % math.tau - math.pi
    nearest: Array = near + steps[abs(steps).sum(axis=1).argmin()]
    return nearest


def _about_x(angle: float) -> Array:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])


def _about_y(angle: float) -> Array:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])


def _about_z(angle: float) -> Array:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
