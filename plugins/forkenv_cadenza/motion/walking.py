"""Walking to a pose: the policy follows a point that we move along the path, and then stops."""

from __future__ import annotations

import contextlib
import math

import attrs

from forkenv_cadenza.motion.stance import OffBalance, balance, momentum, square_up, upright
from forkenv_cadenza.motion.steering import Steering
from forkenv_cadenza.motion.stepping import Tread, step_to
from forkenv_cadenza.physics.base import Stopped
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.pose import Offset, Pose
from forkenv_cadenza.physics.simulation import Simulation

_STILL = Offset()
_LEASH_M, _LEASH_RAD = 0.25, 0.4
_PATIENCE_TICKS = 100
_SAFE_BALANCE_M = 0.04
_NEAR_ENOUGH_M = 0.04
_TRIES = 3


@attrs.frozen
class Gait:
    speed: float
    """Metres a second, or radians a second in a turn."""
    turning: bool
    height: float
    lift: float
    """How much higher than the policy would, to lift each foot."""


def walk(sim: Simulation, goal: Pose, gait: Gait) -> None:
    """Go straight or turn on the spot, and stand."""
    path = sim.pose.to(goal)
    steering = Steering(sim, path, gait.lift)
    if not _follow(sim, steering, path, gait):
        halt(sim)
        raise Stopped("blocked", "something holds it back")
    if sim.robot.biped:
        for _ in range(_TRIES):
            _halt_biped(sim, steering, goal)
            if sim.pose.to(goal).within(0.06, 0.06):
                return
    else:
        _halt_quadruped(sim, goal, min(gait.height, sim.robot.height))


def halt(sim: Simulation) -> None:
    """Come to a stand, wherever that is."""
    if sim.robot.biped:
        _halt_biped(sim, Steering(sim, _STILL), None)
    else:
        _halt_quadruped(sim, None, sim.robot.height)


def _follow(sim: Simulation, steering: Steering, path: Offset, gait: Gait) -> bool:
    """Whether the robot kept up. The point waits for it, but not for ever."""
    sim.hold("walking")
    start, length = sim.pose, abs(path.turn) if gait.turning else path.distance
    forward, left, turn = unit = path.scaled(1 / max(length, 0.01))
    acceleration = (0.7 if sim.robot.biped else 2.0) * (2 if gait.turning else 1)
    # A biped's knees give a little more as they bend.
    lower = (sim.robot.height - gait.height) * (0.7 if sim.robot.biped else 1)
    gone = speed = 0.0
    waited, seconds = 0, steering.ticks * TICK_S
    while gone < length:
        braking = math.sqrt(acceleration * (length - gone)) + 0.05
        speed = min(gait.speed, speed + acceleration * seconds, braking)
        point = start.moved(forward * gone, left * gone, turn * gone)
        if steering.toward(point, unit.scaled(speed), lower).within(_LEASH_M, _LEASH_RAD):
            gone, waited = gone + speed * seconds, max(0, waited - 10 * steering.ticks)
        else:
            waited += steering.ticks
        if waited > _PATIENCE_TICKS:
            return False
    return True


def _halt_quadruped(sim: Simulation, goal: Pose | None, height: float) -> None:
    """The policy stands when told to. It ignores small commands, so last steps are scripted."""
    sim.hold("walking")
    for _ in range(20):
        for _ in range(4):
            sim.policy.drive(_STILL, sim.robot.height - height)
            sim.tick()
        if math.hypot(*momentum(sim)) < 0.1 and None not in sim.footing():
            break
    square_up(sim, goal, height)
    if goal and not sim.pose.to(goal).within(0.03, 0.03):
        step_to(sim, goal, Tread(height))


def _halt_biped(sim: Simulation, steering: Steering, goal: Pose | None) -> None:
    """The policy never stands. It marches until its feet land well, and a script takes over."""
    spot, began = goal or sim.pose, sim.ticks
    while True:
        sim.hold("walking")
        steering.toward(spot, _STILL)
        if not sim.policy.between_steps or None in sim.footing() or balance(sim) < _SAFE_BALANCE_M:
            continue
        square = upright(sim)
        error = Pose(square.centre[0], square.centre[1], square.rpy[2]).to(spot)
        # The longer it takes, the less we ask.
        near_enough = _NEAR_ENOUGH_M * max(1.0, ((sim.ticks - began) * TICK_S + 1) / 3)
        if goal is None or error.within(near_enough, 3 * near_enough):
            with contextlib.suppress(OffBalance):
                square_up(sim, goal, sim.robot.height)
                return
