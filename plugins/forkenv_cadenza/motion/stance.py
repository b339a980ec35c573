"""Scripted motion: say where the body and the feet should be, and the joints are worked out."""

from __future__ import annotations

import math
from collections.abc import Mapping

import attrs
import mujoco
import numpy as np

from forkenv_cadenza.physics.base import Array
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.pose import Pose, clamp
from forkenv_cadenza.physics.simulation import Simulation

_LEGS = 12  # Both robots' first twelve joints.
_TICKS_PER_SOLUTION = 5
_MOST_CHANGE_RAD = 0.4
_MOST_SETTLING = 25
_STILL_M_PER_S = 0.025
_DAMPING = 1e-4 * np.eye(_LEGS)
_SOLE_HALF_LENGTH, _SOLE_HALF_WIDTH = 0.09, 0.03


class OffBalance(Exception):
    """A biped must take a step, or it will fall."""


@attrs.frozen(eq=False)
class Stance:
    centre: Array
    """The x and y of the centre of mass, and the z of the base."""
    rpy: Array
    feet: Array
    soles: Array
    """A quaternion for each foot. Only a biped's matter."""
    upper: Array
    """The joints above the legs."""

    def shifted(
        self,
        forward: float = 0.0,
        left: float = 0.0,
        up: float = 0.0,
        pitch: float = 0.0,
        turn: float = 0.0,
    ) -> Stance:
        """With the body moved, and the feet where they are."""
        x, y, _ = Pose(0.0, 0.0, self.rpy[2]).moved(forward, left)
        rpy = self.rpy + np.array([0, pitch, turn])
        return attrs.evolve(self, centre=self.centre + np.array([x, y, up]), rpy=rpy)

    def with_feet(self, feet: list[int], forward: float = 0.0, up: float = 0.0) -> Stance:
        x, y, _ = Pose(0.0, 0.0, self.rpy[2]).moved(forward)
        moved = self.feet.copy()
        moved[feet] += x, y, up
        return attrs.evolve(self, feet=moved)

    def with_joints(self, sim: Simulation, angles: Mapping[str, float]) -> Stance:
        upper = self.upper.copy()
        for name, angle in angles.items():
            upper[sim.model.actuator(f"{name}_joint").id - _LEGS] = angle
        return attrs.evolve(self, upper=upper)

    def toward(self, other: Stance, part: float) -> Stance:
        centre, rpy, feet, upper = (
            mine + (theirs - mine) * part
            for mine, theirs in (
                (self.centre, other.centre),
                (self.rpy, other.rpy),
                (self.feet, other.feet),
                (self.upper, other.upper),
            )
        )
        return Stance(centre, rpy, feet, other.soles, upper)


def measure(sim: Simulation) -> Stance:
    """The stance that the robot is in."""
    data = sim.data
    centre = np.array([*data.subtree_com[sim.base, :2], data.qpos[2]])
    rpy = np.array([*sim.rpy[:2], sim.pose.yaw])
    soles = data.xquat[sim.model.geom_bodyid[sim.feet]]
    return Stance(centre, rpy, data.geom_xpos[sim.feet], soles, sim.angles[_LEGS:].copy())


def upright(sim: Simulation) -> Stance:
    """Standing square over the feet, with each flat on the ground where it is."""
    now, contacts = measure(sim), sim.data.contact
    feet, soles = now.feet, now.soles
    for index, contact in enumerate(sim.footing()):
        size = sim.model.geom_size[sim.feet[index]]
        if contact is None:
            x, y, z = feet[index]
            if (ground := sim.terrain.ground(x, y, z)) is not None:
                feet[index, 2] = max(ground + size[2 if sim.robot.biped else 0], z - 0.3)
        elif sim.robot.biped:
            normal = contacts.frame[contact, :3] * np.sign(contacts.frame[contact, 2])
            feet[index] -= normal * (normal @ (feet[index] - contacts.pos[contact]) - size[2])
            soles[index] = _laid_flat(soles[index], normal)
    return over(sim, attrs.evolve(now, upper=np.array(sim.robot.home[_LEGS:])), sim.robot.height)


def over(sim: Simulation, stance: Stance, height: float) -> Stance:
    """With the body centred `height` above its feet, and facing as they do."""
    feet, pitch = stance.feet, 0.0
    centre = feet.sum(axis=0) / len(feet)
    if sim.robot.biped:
        w, x, y, z = stance.soles.T
        facing = np.array([sum(2 * (y * y + z * z) - 1), sum(-2 * (w * z + x * y))])
        centre[2] = feet[:, 2].min() - sim.model.geom_size[sim.feet[0], 2]
    else:
        length = feet[0] + feet[1] - feet[2] - feet[3]
        width = feet[0] - feet[1] + feet[2] - feet[3]
        facing = -length[:2] - np.array([width[1], -width[0]]) * 0.7
        pitch = math.atan2(length[2], math.hypot(length[0], length[1]))
        centre[2] -= sim.model.geom_size[sim.feet[0], 0]
    centre[2] += height
    yaw = stance.rpy[2] + math.remainder(math.atan2(facing[1], facing[0]) - stance.rpy[2], math.tau)
    return attrs.evolve(stance, centre=centre, rpy=np.array([0.0, pitch, yaw]))


def square_up(sim: Simulation, goal: Pose | None, height: float) -> None:
    """Stand square, but leaning and twisting a little to make up what the feet missed."""
    sim.hold("moving")
    now, stance, biped = measure(sim), upright(sim), sim.robot.biped
    stance = stance.shifted(up=height - sim.robot.height)
    if goal:
        x, y = stance.centre[:2] + sim.pose[:2] - now.centre[:2]
        forward, left, turn = Pose(x, y, stance.rpy[2]).to(goal)
        forward = clamp(forward, 0.015 if biped else 0.03)
        stance = stance.shifted(forward, clamp(left, 0.03), turn=clamp(turn, 0.12))
    if biped:
        move(sim, now, stance, 0.5)
    else:  # On four feet, so short a way needs no care.
        sim.sketch.qpos[:] = sim.data.qpos
        glide(sim, solve(sim, stance), 15)
    settle(sim)
    sim.hold(posture_at(sim, height))


def posture_at(sim: Simulation, height: float) -> str:
    return "standing" if height >= sim.robot.height else "crouching"


def move(sim: Simulation, start: Stance, end: Stance, seconds: float) -> Stance:
    """Go smoothly from one stance to another, and return it."""
    ticks = max(1, round(seconds / TICK_S))
    sim.sketch.qpos[:] = sim.data.qpos
    done = 0
    while done < ticks:
        span = min(_TICKS_PER_SOLUTION, ticks - done)
        done += span
        glide(sim, solve(sim, start.toward(end, ease(done / ticks))), span)
    return end


def ease(part: float) -> float:
    part = min(1.0, max(0.0, part))
    return part * part * (3 - 2 * part)


def glide(sim: Simulation, targets: Array, ticks: int) -> None:
    """Move the joint targets in a straight line."""
    control = sim.data.ctrl
    step = (targets - control) / ticks
    for _ in range(ticks):
        control += step
        sim.tick()
    if sim.robot.biped and balance(sim) < 0:
        raise OffBalance


def stay(sim: Simulation, seconds: float) -> None:
    ticks = round(seconds / TICK_S)
    for done in range(0, ticks, _TICKS_PER_SOLUTION):
        glide(sim, sim.data.ctrl, min(_TICKS_PER_SOLUTION, ticks - done))


def settle(sim: Simulation) -> None:
    """Stay until the swaying has died down."""
    calm = 0
    for _ in range(_MOST_SETTLING):
        glide(sim, sim.data.ctrl, _TICKS_PER_SOLUTION)
        calm = calm + 1 if math.hypot(*momentum(sim)) < _STILL_M_PER_S else 0
        if calm == (3 if sim.robot.biped else 1):
            return


def solve(sim: Simulation, stance: Stance) -> Array:
    """The joint angles of a stance, or of the nearest one in reach, by Newton's method."""
    model, sketch, biped = sim.model, sim.sketch, sim.robot.biped
    qpos = sketch.qpos
    legs, (low, high) = qpos[7 : 7 + _LEGS], model.actuator_ctrlrange[:_LEGS].T
    qpos[2], qpos[7 + _LEGS : 7 + model.nu] = stance.centre[2], stance.upper
    mujoco.mju_euler2Quat(qpos[3:7], stance.rpy, "XYZ")
    jacobian, error = np.zeros((4, 3, model.nv)), np.zeros((4, 3))
    change = np.zeros(_LEGS)
    of_legs = jacobian.reshape(_LEGS, -1)[:, 6 : 6 + _LEGS]
    for _ in range(12):
        mujoco.mj_kinematics(model, sketch)
        mujoco.mj_comPos(model, sketch)
        error[: len(sim.feet)] = stance.feet - sketch.geom_xpos[sim.feet]
        for index, foot in enumerate(sim.feet):
            turning = jacobian[2 + index] if biped else None
            mujoco.mj_jacGeom(model, sketch, jacobian[index], turning, foot)
            if biped:
                sole = sketch.xquat[model.geom_bodyid[foot]]
                error[2 + index] = _rotation_between(sole, stance.soles[index])
        lean = stance.centre[:2] - sketch.subtree_com[sim.base, :2]
        qpos[:2] += lean
        error[: len(sim.feet), :2] -= lean
        normal = of_legs.T @ of_legs + _DAMPING
        mujoco.mju_cholFactor(normal, 0)
        mujoco.mju_cholSolve(change, normal, error.ravel() @ of_legs)
        legs += np.minimum(np.maximum(change, -_MOST_CHANGE_RAD), _MOST_CHANGE_RAD)
        np.minimum(np.maximum(legs, low), high, out=legs)
        if np.abs(error).max() < 0.004:
            break
    return np.array(qpos[7 : 7 + model.nu])


def momentum(sim: Simulation) -> Array:
    """The velocity of the centre of mass."""
    mujoco.mj_subtreeVel(sim.model, sim.data)
    return np.array(sim.data.subtree_linvel[sim.base])


def balance(sim: Simulation) -> float:
    """How far inside its two soles a biped's capture point lies: where it would come to rest."""
    data = sim.data
    (x, y, z), (vx, vy, _) = data.subtree_com[sim.base], momentum(sim)
    feet = data.geom_xpos[sim.feet].tolist()
    sway_s = math.sqrt(max(0.1, z - feet[0][2]) / 9.81)
    capture = Pose(float(x + vx * sway_s), float(y + vy * sway_s), sim.pose.yaw)
    left, right = (capture.to(Pose(*foot)) for foot in feet)
    part = min(1.0, max(0.0, left.left / max(0.01, left.left - right.left)))
    along = left.forward + (right.forward - left.forward) * part
    return min(_SOLE_HALF_LENGTH - abs(along), min(left.left, -right.left) + _SOLE_HALF_WIDTH)


def _rotation_between(start: Array, end: Array) -> Array:
    """As a rotation vector in the world's frame."""
    rotation = np.zeros(3)
    mujoco.mju_subQuat(rotation, end, start)
    mujoco.mju_rotVecQuat(rotation, rotation.copy(), start)
    return rotation


def _laid_flat(sole: Array, normal: Array) -> Array:
    inverse, local, tilt, flat = np.zeros(4), np.zeros(3), np.zeros(4), np.zeros(4)
    mujoco.mju_negQuat(inverse, sole)
    mujoco.mju_rotVecQuat(local, normal, inverse)
    mujoco.mju_quatZ2Vec(tilt, local)
    mujoco.mju_mulQuat(flat, sole, tilt)
    return flat
