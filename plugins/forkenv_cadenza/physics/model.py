"""Build one MuJoCo model from the stock robot, the user's MJCF and the scene.

We change the stock models: every link collides with the world, the solver runs to convergence, and
g1's ankles are three times as stiff, without which it drags its toes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from forkenv import InputError
from forkenv_cadenza.physics.robots import Robot
from forkenv_cadenza.scene import Box, Goal, Scene, Slope, Sphere, Waypoint

# Geom groups, by which rays choose what they can hit.
FIXED, LOOSE, UNSENSED = 0, 1, 2
CAMERA = "forward"

_Shape = mujoco.mjtGeom
_HALF_TURN = (0.0, 0.0, 0.0, 1.0)
_LOOSE_DENSITY = 100.0
_GREEN, _BLUE = (0.1, 0.8, 0.25, 1.0), (0.2, 0.45, 0.95, 1.0)


def build_model(
    robot: Robot, mjcf: str, xml_path: Path | None, scene: Scene, goals: Sequence[Goal]
) -> mujoco.MjModel:
    """The robot's joints come first in `qpos`, then those of loose objects."""
    try:
        own = mujoco.MjSpec.from_file(str(xml_path)) if xml_path else None
        holds_robot = own is not None and own.body(robot.base) is not None
        spec: Any = own if holds_robot else mujoco.MjSpec.from_string(mjcf)
        _prepare_robot(spec, robot)
        if own is not None and not holds_robot:
            spec.option.gravity = own.option.gravity
            spec.attach(own, prefix="world/", frame=spec.worldbody.add_frame())
        add_ground(spec)
        for shape in scene.shapes:
            add_shape(spec, shape, _LOOSE_DENSITY)
        for goal in goals:
            _add_disc(spec, goal, _GREEN)
            for waypoint in goal.waypoints:
                _add_disc(spec, waypoint, _BLUE)
        model = spec.compile()
        sort_into_groups(model, robot.base)
    except (ValueError, KeyError) as error:
        raise InputError(
            f"cannot build {robot.name} in {xml_path or 'its scene'}: {error}"
        ) from None
    if model.nu != len(robot.home) or model.body(robot.base).jntadr[0] != 0:
        raise InputError(
            f"{xml_path} must hold a world with no actuators, or {robot.name} as its first moving"
            f" body with its {len(robot.home)} actuators and no others"
        )
    return model


def _prepare_robot(spec: Any, robot: Robot) -> None:
    base = spec.body(robot.base)
    _drop_meshes(spec, base)
    for capsule in robot.capsules:
        ends = [*capsule.start, *capsule.end]
        link = spec.body(capsule.link)
        link.add_geom(type=_Shape.mjGEOM_CAPSULE, size=[capsule.radius, 0, 0], fromto=ends)
    for geom in base.find_all("geom"):
        # Every part meets the world, and the world's friction decides: MuJoCo takes the larger.
        geom.contype, geom.conaffinity, geom.condim = 0, 1, 3
        geom.friction[0] = 0.01
        geom.solref[0], geom.solimp[:3] = 0.01, (0.95, 0.99, 0.001)
        geom.size[0] = robot.radii.get(geom.name, geom.size[0])
        geom.rgba = (0.15, 0.15, 0.17, 1) if geom.name in robot.feet else (0.7, 0.72, 0.76, 1)
    for pair in spec.pairs:
        if "floor" in (pair.geomname1, pair.geomname2):
            spec.delete(pair)
    _add_senses(spec, robot)
    _face_backward(base)
    # The stock solver settings are cut short for training on a GPU, with only feet colliding.
    spec.option.timestep = robot.timestep
    spec.option.iterations, spec.option.ls_iterations, spec.option.tolerance = 20, 20, 1e-6
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST


def _drop_meshes(spec: Any, base: Any) -> None:
    """The wheel names meshes that it does not hold. They are only for show."""
    for geom in base.find_all("geom"):
        if geom.type == _Shape.mjGEOM_MESH:
            spec.delete(geom)
    used = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if (mesh.name or Path(mesh.file).stem) not in used:
            spec.delete(mesh)


def _add_senses(spec: Any, robot: Robot) -> None:
    """What the policy feels (velocity, spin and which way is down), and the camera."""
    kinds, site = mujoco.mjtSensor, mujoco.mjtObj.mjOBJ_SITE
    for sensor in spec.sensors:
        spec.delete(sensor)
    spec.add_sensor(type=kinds.mjSENS_VELOCIMETER, objtype=site, objname=robot.imu)
    spec.add_sensor(type=kinds.mjSENS_GYRO, objtype=site, objname=robot.imu)
    spec.worldbody.add_site(name="plumb", quat=(0, 1, 0, 0), rgba=(0, 0, 0, 0))
    felt = {"objtype": site, "objname": "plumb", "reftype": site, "refname": robot.imu}
    spec.add_sensor(type=kinds.mjSENS_FRAMEZAXIS, **felt)
    link, place, down = robot.eye
    up_axis = (math.sin(math.radians(down)), 0, math.cos(math.radians(down)))
    spec.body(link).add_camera(name=CAMERA, pos=place, xyaxes=(0, -1, 0, *up_axis), fovy=80)


def _face_backward(base: Any) -> None:
    """Cadenza's robots face -x at zero yaw, so turn all that the base holds within its frame."""
    frame = base.add_frame(quat=_HALF_TURN)
    for part in (*base.geoms, *base.sites, *base.cameras, *base.bodies):
        part.set_frame(frame)
    base.ipos[:2] *= -1
    mujoco.mju_mulQuat(base.iquat, np.array(_HALF_TURN), base.iquat.copy())


def add_ground(spec: Any) -> None:
    for light in spec.worldbody.lights:
        if light.targetbody:
            spec.delete(light)
    spec.worldbody.add_light(type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, dir=(-0.3, 0.4, -1))
    spec.visual.headlight.ambient = (0.3, 0.3, 0.3)
    # The camera's clipping planes are multiples of the extent, which must not follow the scene.
    spec.stat.extent = 1.0
    sky = mujoco.mjtTexture.mjTEXTURE_SKYBOX
    if not any(texture.type == sky for texture in spec.textures):
        flat, blue = mujoco.mjtBuiltin.mjBUILTIN_FLAT, (0.7, 0.8, 0.92)
        spec.add_texture(
            name="sky", type=sky, builtin=flat, rgb1=blue, rgb2=blue, width=4, height=4
        )
    if any(geom.type in (_Shape.mjGEOM_PLANE, _Shape.mjGEOM_HFIELD) for geom in spec.geoms):
        return
    spec.add_texture(
        name="tiles",
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=(0.42, 0.44, 0.46),
        rgb2=(0.52, 0.54, 0.56),
        width=64,
        height=64,
    )
    tiles = spec.add_material(name="tiles", texuniform=True, texrepeat=(2, 2), specular=0)
    tiles.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "tiles"
    spec.worldbody.add_geom(
        name="floor", type=_Shape.mjGEOM_PLANE, size=(0, 0, 1), material="tiles"
    )


def add_shape(spec: Any, shape: Box | Slope | Sphere, density: float) -> None:
    quat = np.array([1.0, 0.0, 0.0, 0.0])
    if isinstance(shape, Slope):
        axis = np.array(shape.axis) / math.hypot(*shape.axis)
        mujoco.mju_axisAngle2Quat(quat, axis, math.radians(shape.angle_deg))
    body = spec.worldbody.add_body(pos=shape.position, quat=quat)
    if not shape.fixed:
        body.add_freejoint()
    if isinstance(shape, Sphere):
        form = {"type": _Shape.mjGEOM_SPHERE, "size": (shape.radius, 0, 0)}
    else:
        form = {"type": _Shape.mjGEOM_BOX, "size": shape.size}
    body.add_geom(rgba=shape.rgba, density=density, **form)


def _add_disc(spec: Any, disc: Goal | Waypoint, rgba: tuple[float, ...]) -> None:
    spec.worldbody.add_site(
        type=_Shape.mjGEOM_CYLINDER,
        pos=(*disc.position, 0),
        size=(disc.radius, 0.005, 0),
        rgba=rgba,
    )


def sort_into_groups(model: mujoco.MjModel, base: str) -> None:
    bodies = model.geom_bodyid
    solid = (model.geom_contype & 1 == 1) & (model.body_rootid[bodies] != model.body(base).id)
    model.geom_group[:] = np.where(model.body_weldid[bodies] == 0, FIXED, LOOSE)
    model.geom_group[~solid] = UNSENSED
