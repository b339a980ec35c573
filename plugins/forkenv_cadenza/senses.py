"""What the robot knows of itself and of what lies ahead, as plain values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from forkenv_cadenza.physics.simulation import Simulation

_PROBE_DISTANCES_M = (0.15, 0.25, 0.35, 0.5)
_RANGE_M = 1.5
_RAY_GAP_M = 0.05


def sense(sim: Simulation) -> dict[str, Any]:
    position = sim.data.qpos[:3].tolist()
    ground = _ground_under_feet(sim)
    return {
        "pos": position,
        "rpy": sim.rpy.tolist(),
        "body_height": position[2],
        "qpos": sim.data.qpos.tolist(),
        "qvel": sim.data.qvel.tolist(),
        "foot_contacts": [contact is not None for contact in sim.footing()],
        "terrain_ahead": _terrain_ahead(sim, ground),
        "obstacles_ahead": _obstacles_ahead(sim, ground),
        "posture": sim.posture,
    }


def _ground_under_feet(sim: Simulation) -> float:
    feet = sim.data.geom_xpos[sim.feet].tolist()
    under = [sim.terrain.ground(x, y, z + 0.02) for x, y, z in feet]
    return min((z for z in under if z is not None), default=min(z for _, _, z in feet))


def _terrain_ahead(sim: Simulation, here: float) -> dict[str, Any]:
    """The highest surface across the robot's track, at each distance from its base."""
    ahead = []
    for distance in _PROBE_DISTANCES_M:
        spots = [sim.pose.moved(distance, left) for left in (-0.12, 0.0, 0.12)]
        heights = [sim.terrain.surface(x, y, here + sim.robot.top) for x, y, _ in spots]
        ahead.append(max((z for z in heights if z is not None), default=None))
    return {
        "ground_z_here": here,
        "ground_z_ahead": ahead,
        "max_step_up": max([0.0, *(z - here for z in ahead if z is not None)]),
        "probe_dists": list(_PROBE_DISTANCES_M),
    }


def _obstacles_ahead(sim: Simulation, ground: float) -> dict[str, Any]:
    """How far the robot's front is from anything between its step height and its top."""
    robot = sim.robot
    along = (-math.cos(sim.pose.yaw), -math.sin(sim.pose.yaw), 0.0)
    heights = np.arange(ground + robot.step_up, ground + robot.top, _RAY_GAP_M).tolist()
    found = {}
    for side, left in (("center", 0.0), ("left", 0.15), ("right", -0.15)):
        x, y, _ = sim.pose.moved(left=left)
        nearest = min(sim.terrain.ray((x, y, z), along) for z in heights) - robot.reach[0]
        if nearest <= _RANGE_M:
            found[side] = max(0.0, nearest)
    # Rounded, so that a wall straight ahead counts as in the centre.
    side = min(
        found, key=lambda side: round(found[side] - min(found.values()), 2), default="center"
    )
    return {
        **{f"{side}_m": found.get(side) for side in ("left", "center", "right")},
        "min_m": min(found.values(), default=None),
        "side": side,
        "max_range_m": _RANGE_M,
    }
