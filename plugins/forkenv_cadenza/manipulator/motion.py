"""Carrying out the arm's actions. Each checks what really happened, and raises `Stopped` if not."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable

import attrs
import numpy as np

from forkenv.actions import Wait
from forkenv_cadenza.manipulator import actions
from forkenv_cadenza.manipulator.kinematics import UPRIGHT, GripperPose, joints_for
from forkenv_cadenza.manipulator.model import FINGERS, OPENING
from forkenv_cadenza.manipulator.simulation import HOME, ArmSimulation
from forkenv_cadenza.physics.base import Array, Stopped
from forkenv_cadenza.physics.policy import TICK_S

PLACING_TOLERANCE_M = 0.02
_ARRIVAL_TOLERANCE_M = 0.005
_BLOCKED_M = 0.02
_HOVER_M, _CLEARANCE_M = 0.12, 0.002
_SPEED_M_S, _NEAR_THINGS_M_S, _FINGER_M_S = 0.35, 0.12, 0.06
_JOINT_RAD_S = 1.0
_FASTEST = 2.5
_SHORTEST_MOVE_S, _CALMING_S = 0.3, 0.2
_WAYPOINTS = 48
_LARGEST_JOINT_STEP = 0.5


def perform(sim: ArmSimulation, action: actions.Action | Wait) -> None:
    held = sim.held
    match action:
        case Wait(seconds=seconds):
            _stay(sim, seconds)
        case actions.Home():
            _travel(sim, HOME, action.speed)
        case actions.MoveTo(x=x, y=y, z=z, roll=roll, pitch=pitch, yaw=yaw):
            _move(sim, GripperPose(x, y, z, roll, pitch, yaw), action.speed)
        case actions.OpenGripper():
            _set_fingers(sim, OPENING, action.speed)
            return
        case actions.CloseGripper():
            _set_fingers(sim, 0.0, action.speed)
        case actions.Pick():
            _pick(sim, action)
        case actions.Place():
            _place(sim, action)
            return
    _require_still_held(sim, held)


def _pick(sim: ArmSimulation, action: actions.Pick) -> None:
    if sim.held is not None:
        raise Stopped("blocked", f"it holds object {sim.held}; place that first")
    approach, descend, grip, lift = _speeds(action)
    point = np.array([action.x, action.y, action.z])
    yaw = action.yaw
    if yaw is None:  # The gripper looks the same after half a turn.
        yaws = [math.remainder(one, math.pi) for one in sim.yaws_to_grasp(point)]
        yaw = min(yaws, key=abs, default=0.0)
    grasp = _pointing_down(point, yaw)
    above = _above(sim, grasp)
    _set_fingers(sim, OPENING, approach)
    _travel(sim, above, approach)
    _move(sim, grasp, descend, _NEAR_THINGS_M_S)
    if sim.fingers_touch_anything:  # Pressed on the table, they could not close.
        _move(sim, grasp._replace(z=float(sim.gripper[2]) + _CLEARANCE_M), descend)
    _set_fingers(sim, 0.0, grip)
    grasped = sim.held
    if grasped is None:
        _set_fingers(sim, OPENING, grip)
    _move(sim, above, lift, _NEAR_THINGS_M_S)
    if grasped is None:
        raise Stopped("missed", "there was no loose object between its fingers")
    _require_still_held(sim, grasped)


def _place(sim: ArmSimulation, action: actions.Place) -> None:
    if (held := sim.held) is None:
        raise Stopped("missed", "it holds nothing")
    carry, lower, release, retract = _speeds(action)
    point = np.array([action.x, action.y, action.z])
    yaw = sim.aim.yaw if action.yaw is None else action.yaw
    _travel(sim, _above(sim, _pointing_down(point, yaw)), carry)
    _require_still_held(sim, held)
    above, off_centre = sim.aim, sim.position_of(held) - np.array(sim.aim[:3])
    end = _pointing_down(point - off_centre, yaw)
    _move(sim, end, lower, _NEAR_THINGS_M_S, until=lambda: sim.is_supported(held))
    _set_fingers(sim, OPENING, release)
    _move(sim, sim.aim._replace(z=max(above.z, sim.aim.z)), retract)
    if (miss := math.dist(sim.position_of(held), point)) > PLACING_TOLERANCE_M:
        raise Stopped("missed", f"object {held} came to lie {miss:.2f} m from there")


def _speeds(action: actions.Pick | actions.Place) -> tuple[float, ...]:
    """One for each of its four parts."""
    speed = action.speed
    return (speed,) * 4 if isinstance(speed, int | float) else attrs.astuple(speed)


def _pointing_down(point: Array, yaw: float) -> GripperPose:
    x, y, z = point.tolist()
    return GripperPose(x, y, z, yaw=yaw)


def _require_still_held(sim: ArmSimulation, held: int | None) -> None:
    if held is not None and sim.held != held:
        raise Stopped("dropped", f"object {held} slipped from its fingers")


def _above(sim: ArmSimulation, pose: GripperPose) -> GripperPose:
    """Raises before the arm has moved, if either of the two is out of reach."""
    above = pose._replace(z=pose.z + _HOVER_M)
    for one in (pose, above):
        joints_for(one, UPRIGHT)
    return above


def _travel(sim: ArmSimulation, end: GripperPose, speed: float) -> None:
    """Rise before going across, so as to pass over what stands lower than the end."""
    if sim.aim.z < end.z - _BLOCKED_M:
        _move(sim, sim.aim._replace(z=end.z), speed)
    _move(sim, end, speed)


def _move(
    sim: ArmSimulation,
    end: GripperPose,
    speed: float,
    metres_a_second: float = _SPEED_M_S,
    until: Callable[[], bool] = lambda: False,
) -> None:
    """Go to `end`, or as far as it takes for `until` to hold."""
    start, path = sim.aim, _plan(sim, end)
    points = [start.toward(end, share)[:3] for share in np.linspace(0, 1, 9)]
    length = sum(itertools.starmap(math.dist, itertools.pairwise(points)))
    turning = abs(np.diff(path, axis=0)).max() * _WAYPOINTS
    seconds = max(length / metres_a_second, turning / _JOINT_RAD_S) / min(speed, _FASTEST)
    ticks = math.ceil(max(seconds, _SHORTEST_MOVE_S) / TICK_S)
    last_free, has_ended_early = (sim.aim, sim.joints), False
    for tick in range(1, ticks + 1):
        time = tick / ticks
        share = time**3 * (10 - 15 * time + 6 * time**2)  # It starts and stops without a jerk.
        aim = end if tick == ticks else start.toward(end, share)
        sim.tick(aim, joints_for(aim, path[round(share * _WAYPOINTS)]))
        lag = math.dist(sim.gripper, aim[:3])
        has_ended_early = until()
        if has_ended_early or lag > _BLOCKED_M:
            break
        if lag < _ARRIVAL_TOLERANCE_M:
            last_free = sim.aim, sim.joints
    _stay(sim, _CALMING_S)
    has_arrived = sim.aim == end and math.dist(sim.gripper, end[:3]) < _ARRIVAL_TOLERANCE_M
    if not (has_arrived or has_ended_early):
        sim.aim, sim.joints = last_free  # So that it does not go on pressing.
        _stay(sim, _CALMING_S)
        miss = math.dist(sim.gripper, end[:3])
        raise Stopped("blocked", f"something held it back, {miss:.3f} m from where it was going")


def _plan(sim: ArmSimulation, end: GripperPose) -> Array:
    """The joints' angles at even steps along the way."""
    joints_for(end, UPRIGHT)  # If the end itself is out of reach, say so.
    path = [sim.joints]
    for step in range(1, _WAYPOINTS + 1):
        path.append(joints_for(sim.aim.toward(end, step / _WAYPOINTS), path[-1]))
    if abs(np.diff(path, axis=0)).max() > _LARGEST_JOINT_STEP:
        raise Stopped("unreachable", "on the way, a joint would have to jump; go in two moves")
    return np.array(path)


def _set_fingers(sim: ArmSimulation, opening: float, speed: float) -> None:
    targets, stride = sim.data.ctrl[FINGERS], _FINGER_M_S * min(speed, _FASTEST) * TICK_S
    if targets[0] == opening / 2:
        return
    while (left := opening / 2 - targets[0]) != 0:
        targets[:] = (
            opening / 2 if abs(left) <= stride else targets[0] + math.copysign(stride, left)
        )
        sim.tick()
    _stay(sim, _CALMING_S)


def _stay(sim: ArmSimulation, seconds: float) -> None:
    for _ in range(round(seconds / TICK_S)):
        sim.tick()
