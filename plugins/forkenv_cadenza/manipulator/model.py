"""The arm's MuJoCo model. It is our own, of capsules and boxes, and copies no maker's arm."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco

from forkenv import InputError
from forkenv_cadenza.manipulator.kinematics import FOREARM, HAND, LIMITS, SHOULDER_Z, UPPER_ARM
from forkenv_cadenza.manipulator.world_file import read_world
from forkenv_cadenza.physics.model import CAMERA, add_ground, add_shape, sort_into_groups
from forkenv_cadenza.scene import ObjectGoal, Scene

JOINTS, FINGERS = slice(0, 6), slice(6, 8)
"""Their places in `qpos` and in `ctrl`. Loose objects follow in `qpos`."""
OPENING = 0.1
LEAD_S = 0.03
"""Each servo's velocity gain over its position gain. It trails a moving target by this long."""
_DENSITY = 500.0
# For each joint: its position gain in N m/rad, and its greatest torque in N m.
_SERVOS = ((8000, 150), (12000, 200), (8000, 150), (1500, 30), (1500, 30), (1000, 20))
_GRIP_N = 25


def build_model(scene: Scene, goals: Sequence[ObjectGoal], xml_path: Path | None) -> Any:
    try:
        return _compile(scene, goals, read_world(xml_path) if xml_path else None)
    except ValueError as error:
        raise InputError(f"cannot build the arm in {xml_path or 'its scene'}: {error}") from None


def _compile(scene: Scene, goals: Sequence[ObjectGoal], world: Any) -> Any:
    spec: Any = mujoco.MjSpec.from_string(_mjcf())
    if world is not None:
        spec.option.gravity = world.option.gravity
        world.option = spec.option  # The arm's servos need its own solver's settings.
        spec.attach(world, prefix="world/", frame=spec.worldbody.add_frame())
    add_ground(spec)
    for shape in scene.shapes:
        add_shape(spec, shape, _DENSITY)
    for goal in goals:
        size, green = (goal.radius, 0, 0), (0.1, 0.8, 0.25, 0.4)
        spec.worldbody.add_site(pos=goal.position, size=size, rgba=green)
    model = spec.compile()
    sort_into_groups(model, "pedestal")
    return model


def _mjcf() -> str:
    def joint(index: int, axis: str) -> str:
        limit, torque = LIMITS[index], _SERVOS[index][1]
        return (
            f'<joint name="joint{index}" axis="{axis}" range="{-limit} {limit}"'
            f' actuatorfrcrange="{-torque} {torque}"/>'
        )

    def finger(name: str, side: int) -> str:
        return f"""
        <body name="{name}" pos="0 {side * 0.006} {HAND - 0.025}" gravcomp="1">
          <joint name="{name}" type="slide" axis="0 {side} 0" range="0 {OPENING / 2}" armature="1"
                 actuatorfrcrange="-{_GRIP_N} {_GRIP_N}"/>
          <geom name="{name}" class="dark" type="box" size="0.014 0.006 0.037"
                mass="0.05" condim="4"/>
        </body>"""

    servos = "".join(
        f'<position joint="joint{index}" kp="{gain}" kv="{gain * LEAD_S}"/>'
        for index, (gain, _) in enumerate(_SERVOS)
    )
    # The motors bear the links' weight (actuatorgravcomp), within their limits. They are not told
    # of what is in "payload". Every part meets the world, whose friction decides, and no other.
    # With an implicit integrator, an object creeps further in the fingers when it is swung.
    return f"""
    <mujoco>
      <compiler angle="radian"/>
      <option timestep="0.002" integrator="Euler" cone="elliptic" impratio="20"/>
      <default>
        <default class="arm">
          <joint armature="0.3" actuatorgravcomp="true"/>
          <geom type="capsule" contype="0" conaffinity="1" friction="0.01 0.005 0.0001"
                solref="0.004 1" solimp="0.95 0.99 0.001" solmix="100"
                density="700" rgba="0.85 0.86 0.9 1"/>
          <default class="dark"><geom rgba="0.2 0.22 0.26 1"/></default>
        </default>
      </default>
      <worldbody>
       <body name="pedestal" pos="0 0 {SHOULDER_Z}" childclass="arm">
        <geom class="dark" type="cylinder" fromto="0 0 {-SHOULDER_Z} 0 0 -0.1" size="0.09"/>
        <body gravcomp="1">{joint(0, "0 0 1")}
         <geom type="cylinder" fromto="0 0 -0.1 0 0 0" size="0.07"/>
         <body gravcomp="1">{joint(1, "0 1 0")}
          <geom class="dark" type="cylinder" fromto="0 -0.075 0 0 0.075 0" size="0.06"/>
          <geom fromto="0 0 0 0 0 {UPPER_ARM}" size="0.045"/>
          <body pos="0 0 {UPPER_ARM}" gravcomp="1">{joint(2, "0 1 0")}
           <geom class="dark" type="cylinder" fromto="0 -0.055 0 0 0.055 0" size="0.05"/>
           <body gravcomp="1">{joint(3, "0 0 1")}
            <geom fromto="0 0 0 0 0 {FOREARM}" size="0.035"/>
            <body pos="0 0 {FOREARM}" gravcomp="1">{joint(4, "0 1 0")}
             <geom class="dark" type="cylinder" fromto="0 -0.042 0 0 0.042 0" size="0.04"/>
             <body name="hand" gravcomp="1">{joint(5, "0 0 1")}
              <geom type="cylinder" fromto="0 0 0 0 0 0.1" size="0.028"/>
              <geom type="box" pos="0 0 0.114" size="0.022 0.064 0.014"/>
              <site name="pinch" pos="0 0 {HAND}" rgba="0 0 0 0"/>
              <camera name="{CAMERA}" pos="-0.06 0 0.1" xyaxes="0 -1 0 -0.96 0 0.28" fovy="80"/>
              <body name="payload" pos="0 0 0.114">
               <inertial pos="0 0 0" mass="0.001" diaginertia="1e-7 1e-7 1e-7"/>
              </body>
              {finger("left", 1)}{finger("right", -1)}
             </body>
            </body>
           </body>
          </body>
         </body>
        </body>
       </body>
      </worldbody>
      <equality><joint joint1="left" joint2="right" solref="0.005 1"/></equality>
      <actuator>{servos}
        <position joint="left" kp="4000" kv="100"/><position joint="right" kp="4000" kv="100"/>
      </actuator>
    </mujoco>"""
