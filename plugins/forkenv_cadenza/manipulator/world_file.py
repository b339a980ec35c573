"""A user's MJCF file, as the world that the arm stands in."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import mujoco

_log = logging.getLogger(__name__)


def read_world(path: Path) -> Any:
    """Its spec, as its first keyframe has it, and without an arm of its own."""
    spec: Any = mujoco.MjSpec.from_file(str(path))
    if spec.keys:
        _move_loose_bodies_to_the_first_key(spec)
    for key in spec.keys:
        spec.delete(key)
    for body in spec.worldbody.bodies:
        # That is how Cadenza's SDK finds its gripper.
        if any(site.name == "pinch" for site in body.find_all("site")):
            _log.warning("%s has an arm of its own. forkenv's takes its place.", path)
            spec.delete(body)
    if spec.actuators:
        raise ValueError('it has actuators that belong to no arm with a site named "pinch"')
    return spec


def _move_loose_bodies_to_the_first_key(spec: Any) -> None:
    model = spec.compile()
    for joint in spec.joints:
        if joint.type == mujoco.mjtJoint.mjJNT_FREE:
            pose = model.key_qpos[0, model.jnt_qposadr[joint.id] :]
            body = joint.parent
            body.pos, body.quat = pose[:3], pose[3:7]
            body.alt.type = mujoco.mjtOrientation.mjORIENTATION_QUAT
