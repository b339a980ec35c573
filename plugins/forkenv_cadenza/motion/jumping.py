"""Jumping: dip, straighten the legs fast, and let the walking policy catch the landing."""

from __future__ import annotations

import math

import attrs

from forkenv_cadenza.actions import Gesture
from forkenv_cadenza.motion.postures import take
from forkenv_cadenza.motion.stance import solve, upright
from forkenv_cadenza.motion.walking import halt
from forkenv_cadenza.physics.base import Stopped
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.simulation import Simulation

_SHORTEST_FLIGHT_TICKS = 4


@attrs.frozen
class _Launch:
    dip: float
    stretch: float
    lean: float
    speed: float
    most_extension: float


_LAUNCHES = {
    "go1": _Launch(dip=0.12, stretch=0.07, lean=0.025, speed=1.9, most_extension=1.8),
    "g1": _Launch(dip=0.115, stretch=0.015, lean=-0.008, speed=1.5, most_extension=1.2),
}


def jump(sim: Simulation, action: Gesture) -> None:
    launch, standing = _LAUNCHES[sim.robot.name], upright(sim)
    take(sim, standing.shifted(up=-launch.dip), 0.5, action.speed)
    sim.hold("jumping")
    speed = launch.speed * math.sqrt(
        sim.within("extension", action.extension, 0.5, launch.most_extension)
    )
    travel = launch.dip + launch.stretch
    ticks = round(2 * travel / speed / TICK_S)
    for tick in range(1, ticks + 1):
        up = travel * (tick / ticks) ** 2 - launch.dip
        sim.data.ctrl[:] = solve(sim, standing.shifted(launch.lean, up=up))
        sim.tick()
    landing = solve(sim, standing.shifted(up=-0.03))
    flight = 0
    for tick in range(100):
        sim.data.ctrl += 0.3 * (landing - sim.data.ctrl)
        sim.tick()
        if sim.footing() == [None] * len(sim.feet):
            flight += 1
        elif flight or tick > 5:
            break
    halt(sim)
    if flight < _SHORTEST_FLIGHT_TICKS:
        raise Stopped("blocked", "it did not get off the ground")
