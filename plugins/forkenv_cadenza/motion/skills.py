"""What each robot can do, by name, and the running of one action to its outcome.

- A trot moves diagonal legs together, as go1's slower walk does; a pace, those of each side; a
  bound, the forelegs and then the hind legs, with no flight.
- A crawl and a precision turn move one foot at a time. A crawl passes a gap of 0.31 m.
- `climb_step` takes the next step within 1.5 m, of at most 12 cm.
- g1 sits in a full squat, crouches 14 or 26 cm, jumps only a little, and keeps a lifted hand up
  until the next action. Shakes and kicks are with the right limb.

Speeds are in m/s, or rad/s for a turn:

    going            usual distance    go1 usual, top    g1 usual, top
    forward          0.5 m             0.5, 1.2          0.5, 0.85
    backward         0.5 m             0.4, 0.9          0.4, 0.6
    sideways         0.25 m            0.35, 0.55        0.2, 0.3
    turning          a quarter turn    1.0, 1.4          0.7, 0.9
    trotting         1 m               1.0, 1.4
    pace or bound    0.5 m             0.2, 0.25
    crawling         0.3 m             0.1, 0.13
    precision turn   0.2 rad           0.22, 0.28
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import attrs

from forkenv import InputError, InvalidAction
from forkenv.actions import Wait
from forkenv_cadenza.actions import Gesture, Posture, Travel, Turn
from forkenv_cadenza.motion import jumping, postures
from forkenv_cadenza.motion.stance import OffBalance, stay
from forkenv_cadenza.motion.stepping import BOUND, CRAWL, CREEP, PACE
from forkenv_cadenza.motion.travel import Course
from forkenv_cadenza.motion.walking import halt
from forkenv_cadenza.physics.base import Stopped
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.pose import Offset
from forkenv_cadenza.physics.robots import Robot
from forkenv_cadenza.physics.simulation import Simulation

Motion = Callable[[Simulation, Any], None]

_AHEAD, _BACK = Offset(forward=1), Offset(forward=-1)
_SIDES = {"left": 1, "right": -1}


@attrs.frozen
class Skill:
    action: type
    """Its own class, since a driver is given an action's value and not its name."""
    motion: Motion


def _table(*rows: tuple[str, type, Motion, str]) -> dict[str, Skill]:
    return {
        name: Skill(type(name, (base,), {"__doc__": doc, "__slots__": ()}), motion)
        for name, base, motion, doc in rows
    }


def _on_legs(
    ahead: Course, back: Course, sideways: tuple[float, float], turning: tuple[float, float]
) -> dict[str, Skill]:
    """What both robots do, at their own usual and top speeds."""
    skills = _table(
        ("stand", Posture, postures.stand, "Stand still, getting up first if need be."),
        ("stand_up", Posture, postures.stand, "Get up from sitting, crouching or lying."),
        ("walk_forward", Travel, ahead, "Walk distance_m straight ahead."),
        ("walk_backward", Travel, back, "Walk distance_m straight back."),
        ("jump", Gesture, jumping.jump, "Jump up, on the spot."),
    )
    for side, sign in _SIDES.items():
        step = Course(Offset(left=sign), 0.25, *sideways)
        turn = Course(Offset(turn=sign), math.pi / 2, *turning)
        skills |= _table(
            (f"turn_{side}", Turn, turn, f"Turn rotation_rad to the {side}, on the spot."),
            (f"side_step_{side}", Travel, step, f"Go distance_m to the {side} without turning."),
        )
    return skills


def _precision_turn(side: str) -> tuple[str, type, Motion, str]:
    course = Course(Offset(turn=_SIDES[side]), 0.2, 0.22, 0.28, CREEP)
    return f"precision_turn_{side}", Turn, course, f"Turn {side} exactly, one foot at a time."


def _lift_hand(side: str) -> tuple[str, type, Motion, str]:
    lift = partial(postures.lift_hand, side)
    return f"lift_{side}_hand", Gesture, lift, f"Raise the {side} hand, until the next action."


_TROT = Course(_AHEAD, 1.0, 1.0, 1.4)
_CRAWL = Course(_AHEAD, 0.3, 0.1, 0.13, CRAWL)
_CLIMB = Course(_AHEAD, 0.0, 0.09, 0.1, CREEP, climbs=True)
_PACE = Course(_AHEAD, 0.5, 0.2, 0.25, PACE)
_BOUND = Course(_AHEAD, 0.5, 0.2, 0.25, BOUND)
_GO1 = _on_legs(
    Course(_AHEAD, 0.5, 0.5, 1.2), Course(_BACK, 0.5, 0.4, 0.9), (0.35, 0.55), (1.0, 1.4)
) | _table(
    ("sit", Gesture, postures.sit_on_haunches, "Sit on the haunches."),
    ("lie_down", Gesture, postures.lie_down, "Lie on the belly."),
    ("trot_forward", Travel, _TROT, "Trot distance_m ahead, twice as fast as walking."),
    ("crawl_forward", Travel, _CRAWL, "Creep ahead with the body low, one foot at a time."),
    ("pace_forward", Travel, _PACE, "Go ahead with the legs of each side moving together."),
    ("bound_forward", Travel, _BOUND, "Go ahead with the forelegs together, then the hind legs."),
    ("climb_step", Travel, _CLIMB, "Go up the next step ahead, which may be too high to walk up."),
    *map(_precision_turn, _SIDES),
    ("shake_hand", Gesture, postures.shake_paw, "Sit, offer the right forefoot and shake it."),
    ("rear_up", Gesture, postures.rear_up, "Rise on the hind legs, and come down again."),
    ("rear_kick", Gesture, postures.rear_kick, "Kick backward with the right hind leg."),
)
_G1 = _on_legs(
    Course(_AHEAD, 0.5, 0.5, 0.85), Course(_BACK, 0.5, 0.4, 0.6), (0.2, 0.3), (0.7, 0.9)
) | _table(
    ("sit", Posture, postures.sit_on_heels, "Squat right down."),
    ("crouch", Posture, postures.crouch, "Bend the knees."),
    ("deep_crouch", Posture, postures.deep_crouch, "Bend the knees deeply."),
    *map(_lift_hand, _SIDES),
    ("shake_hand", Gesture, postures.shake_hand, "Offer the right hand and shake it."),
)
SKILLS: dict[str, dict[str, Skill]] = {"go1": _GO1, "g1": _G1}


def check(robot: Robot, action: Gesture) -> None:
    """Raise `InvalidAction` if this robot could never do as asked."""
    name, fault = type(action).__name__, None
    motion = SKILLS[robot.name][name].motion
    if isinstance(motion, Course) and isinstance(action, Travel | Turn):
        fault = motion.fault(robot, action)
    elif isinstance(action, Posture) and action.height_override:
        low, high = robot.lowest, robot.heights[1]
        if not low <= action.height_override <= high:
            fault = f"height_override must be from {low} to {high} m"
    if fault:
        raise InvalidAction(f"invalid {name} for {robot.name}: {fault}")


def perform(sim: Simulation, action: Gesture | Wait, seconds: float) -> Stopped | None:
    """Do an action within `seconds` of simulated time. Returns what stopped it, if anything did."""
    sim.allow(seconds)
    sim.capped = {}
    try:
        if sim.posture == "fallen":
            raise Stopped("fell", "it has fallen, and cannot get up")
        try:
            _play(sim, action)
        except OffBalance:
            halt(sim)
            raise Stopped("blocked", "it lost its balance, and had to take a step") from None
    except Stopped as stopped:
        return stopped
    finally:
        sim.refresh()
    return None


def take_the_start(sim: Simulation) -> None:
    """Let the robot find its feet before time begins, while loose objects wait where they are."""
    places, speeds = sim.data.qpos[7 + sim.model.nu :], sim.data.qvel[6 + sim.model.nu :]
    given = places.copy()

    def pin() -> None:
        places[:], speeds[:] = given, 0

    sim.watchers.append(pin)
    sim.hold("moving")
    try:
        postures.rise(sim, speed=2)
    except (Stopped, OffBalance):
        raise InputError(f"{sim.robot.name} cannot stand on what is at x = 0, y = 0") from None
    sim.watchers.remove(pin)
    sim.ticks, sim.data.time = 0, 0.0


def _play(sim: Simulation, action: Gesture | Wait) -> None:
    if isinstance(action, Wait):
        end = sim.ticks + round(action.seconds / TICK_S)
        if sim.posture in ("walking", "jumping"):
            halt(sim)
        stay(sim, (end - sim.ticks) * TICK_S)
        return
    motion = SKILLS[sim.robot.name][type(action).__name__].motion
    if isinstance(motion, Course):
        motion(sim, action)  # type: ignore[arg-type]
        return
    for _ in range(action.repeat):
        postures.rise(sim, action.speed)
        motion(sim, action)
        sim.within("speed", action.speed, 0, postures.FASTEST)
        stay(sim, action.duration_s or 0.0)
