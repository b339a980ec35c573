"""Postures and gestures. Each starts from standing, and checks that the body did as asked."""

from __future__ import annotations

import math

import numpy as np

from forkenv_cadenza.actions import Gesture, Posture
from forkenv_cadenza.motion.stance import (
    Stance,
    ease,
    glide,
    measure,
    move,
    posture_at,
    settle,
    solve,
    stay,
    upright,
)
from forkenv_cadenza.motion.stepping import Tread, is_square, off_foot, step_to
from forkenv_cadenza.motion.walking import halt
from forkenv_cadenza.physics.base import Array, Stopped
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.simulation import Simulation

_FRONT_RIGHT, _REAR_RIGHT = 1, 3
FASTEST = 2.0


def rise(sim: Simulation, speed: float = 1.0) -> None:
    """Get to standing from whatever the last action left, finished or not."""
    if sim.posture in ("walking", "jumping"):
        halt(sim)
    elif sim.posture != "standing":
        stance = upright(sim)
        if sim.robot.biped:
            take(sim, stance, 1.0, speed)
        else:
            # A folded leg has many ways to reach its foot, so we take the straight one.
            sim.hold("moving")
            sim.sketch.qpos[:] = sim.data.qpos
            sim.sketch.qpos[7 : 7 + len(sim.angles)] = sim.robot.home
            _sweep(sim, solve(sim, stance), _paced(0.9, speed))
            take(sim, upright(sim), 0.2, 1.0)
        sim.hold("standing")


def stand(sim: Simulation, action: Posture) -> None:
    height = action.height_override or sim.robot.height
    _lower_to(sim, action, height, posture_at(sim, height))


def crouch(sim: Simulation, action: Posture) -> None:
    _squat(sim, action, 0.14, "crouching")


def deep_crouch(sim: Simulation, action: Posture) -> None:
    _squat(sim, action, 0.26, "crouching")


def sit_on_heels(sim: Simulation, action: Posture) -> None:
    _squat(sim, action, 0.33, "sitting")


def sit_on_haunches(sim: Simulation, action: Gesture) -> None:
    take(sim, _seated(sim, _extension(sim, action, 1.1)), 1.0, action.speed)
    sim.hold("sitting")


def lie_down(sim: Simulation, action: Gesture) -> None:
    low = upright(sim).shifted(up=-0.16)
    take(sim, low, 0.9, action.speed)
    splay = 0.4 * _extension(sim, action, 2.0)
    folded = np.array([-splay, 1.2, -2.8, splay, 1.2, -2.8] * 2)
    _sweep(sim, folded, _paced(0.6, action.speed))
    settle(sim)
    if sim.data.qpos[2] > low.centre[2] - 0.02:
        raise Stopped("blocked", "something is under its body")
    sim.hold("lying")


def lift_hand(side: str, sim: Simulation, action: Gesture) -> None:
    angle = -2.2 * _extension(sim, action, 2.9 / 2.2)
    _reach(sim, action, {f"{side}_shoulder_pitch": angle, f"{side}_elbow": 1.0}, 1.2)
    sim.hold(f"{side}_hand_up")


def shake_hand(sim: Simulation, action: Gesture) -> None:
    offered = {"right_shoulder_pitch": -0.5 * action.extension, "right_elbow": 0.5}
    _reach(sim, action, offered, 0.8)
    for bend in (0.25, 0.7, 0.25, 0.7, 0.5):
        offered_at = upright(sim).with_joints(sim, offered | {"right_elbow": bend})
        move(sim, measure(sim), offered_at, _paced(0.3, action.speed))
    rise(sim, action.speed)


def shake_paw(sim: Simulation, action: Gesture) -> None:
    _tidy_feet(sim)
    seated = off_foot(_seated(sim, 0.8), _FRONT_RIGHT, 0.04)
    take(sim, seated, 1.0, action.speed)
    stance, size = seated, _extension(sim, action, 1.3)
    for up in (0.2, 0.13, 0.2, 0.13, 0.2):
        offered = seated.with_feet([_FRONT_RIGHT], 0.12 * size, up * size)
        stance = move(sim, stance, offered, _paced(0.5 if stance is seated else 0.2, action.speed))
    _expect_foot(sim, stance, _FRONT_RIGHT)
    move(sim, stance, seated, _paced(0.5, action.speed))
    rise(sim, action.speed)


def rear_up(sim: Simulation, action: Gesture) -> None:
    """Rock back until the hind shins lie on the ground, and rise on them."""
    _tidy_feet(sim)
    standing = upright(sim)
    take(sim, standing.shifted(-0.225, up=-0.035, pitch=0.12), 1.2, action.speed)
    kneeling, seconds = sim.data.ctrl.copy(), _paced(1.4, sim.within("speed", action.speed, 0, 1.3))
    pitch = 0.9 * _extension(sim, action, 1.05 / 0.9)
    reared = np.array([0, 0.9, -1.9] * 2 + [0, pitch - 0.1, -1.45] * 2)
    _sweep(sim, reared, seconds)
    stay(sim, 0.5)
    risen = sim.footing()[:2] == [None, None] and sim.rpy[1] - standing.rpy[1] > 0.7 * pitch
    _sweep(sim, kneeling, seconds)
    rise(sim, action.speed)
    if not risen:
        raise Stopped("blocked", "it could not lift its forelegs")


def _sweep(sim: Simulation, end: Array, seconds: float) -> None:
    """Move smoothly to joint angles, whatever that does to the feet."""
    start, ticks = sim.data.ctrl.copy(), round(seconds / TICK_S)
    for tick in range(1, ticks + 1):
        glide(sim, start + (end - start) * ease(tick / ticks), 1)


def rear_kick(sim: Simulation, action: Gesture) -> None:
    braced = off_foot(upright(sim).shifted(0.03, up=-0.03, pitch=-0.1), _REAR_RIGHT, 0.05)
    take(sim, braced, 0.5, action.speed)
    size = _extension(sim, action, 1.15)
    cocked = move(sim, braced, braced.with_feet([_REAR_RIGHT], up=0.1), _paced(0.3, action.speed))
    kicked = braced.with_feet([_REAR_RIGHT], -0.27 * size, 0.2 * size)
    move(sim, cocked, kicked, _paced(0.2, action.speed))
    stay(sim, 0.1)
    _expect_foot(sim, kicked, _REAR_RIGHT)
    move(sim, kicked, cocked, _paced(0.3, action.speed))
    move(sim, cocked, braced, _paced(0.3, action.speed))
    rise(sim, action.speed)


def _extension(sim: Simulation, action: Gesture, most: float) -> float:
    return sim.within("extension", action.extension, 0, most)


def _paced(usual: float, speed: float) -> float:
    return usual / min(speed, FASTEST)


def take(sim: Simulation, stance: Stance, seconds: float, speed: float) -> None:
    sim.hold("moving")
    move(sim, measure(sim), stance, _paced(seconds * (1.5 if sim.robot.biped else 1), speed))
    settle(sim)
    now = measure(sim)
    if abs(now.centre[2] - stance.centre[2]) > 0.05 or abs(now.rpy[1] - stance.rpy[1]) > 0.2:
        raise Stopped("blocked", "something is in the way of its body")


def _tidy_feet(sim: Simulation) -> None:
    """A balancing trick needs the feet in their usual places."""
    if not is_square(sim):
        step_to(sim, sim.pose, Tread(sim.robot.height))


def _seated(sim: Simulation, depth: float) -> Stance:
    standing = upright(sim)
    slope = standing.rpy[1]
    back, down = 0.06 + 0.2 * min(slope, 0), 0.075 - 0.05 * abs(slope)
    return standing.shifted(-back * depth, up=-down * depth, pitch=(0.6 - abs(slope) / 2) * depth)


def _squat(sim: Simulation, action: Posture, depth: float, name: str) -> None:
    deepest = (sim.robot.height - sim.robot.lowest) / depth
    height = sim.robot.height - depth * _extension(sim, action, deepest)
    _lower_to(sim, action, action.height_override or height, name)


def _lower_to(sim: Simulation, action: Posture, height: float, name: str) -> None:
    drop = sim.robot.height - height
    stance = upright(sim).shifted(up=-drop)
    if sim.robot.biped and drop > 0:
        # The ankles bend only so far, so the hips go back, and the chest and arms forward.
        arms = {f"{side}_shoulder_pitch": 0.2 - 4 * drop for side in ("left", "right")}
        stance = stance.shifted(pitch=-2.0 * drop).with_joints(sim, arms)
    take(sim, stance, 0.6 + 2 * abs(drop), action.speed)
    sim.hold(name)


def _reach(sim: Simulation, action: Gesture, angles: dict[str, float], seconds: float) -> None:
    stance = upright(sim).with_joints(sim, angles)
    take(sim, stance, seconds, action.speed)
    if np.abs(measure(sim).upper - stance.upper).max() > 0.25:
        raise Stopped("blocked", "something is in the way of its arm")


def _expect_foot(sim: Simulation, stance: Stance, foot: int) -> None:
    if math.dist(measure(sim).feet[foot], stance.feet[foot]) > 0.09:
        raise Stopped("blocked", "something is in the way of its leg")
