"""A quadruped's planned gaits: each foot goes to a chosen spot, and the body sways to suit.

We choose where the weight should press at each moment, always within the feet that are down. For
a body at a steady height, the path that presses there is that plan, smoothed both ways in time.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

import attrs
import numpy as np

from forkenv_cadenza.motion.stance import (
    Stance,
    ease,
    glide,
    measure,
    move,
    over,
    solve,
    square_up,
    upright,
)
from forkenv_cadenza.physics.base import Array, Stopped
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.pose import Pose
from forkenv_cadenza.physics.simulation import Simulation

_TICKS = 2
_FRAME_S = _TICKS * TICK_S
_LEAD_IN_FRAMES = 8
_FOOTPRINT = (0.19, 0.125)
_CORNERS = ((1, 1), (1, -1), (-1, 1), (-1, -1))
_EDGE_ROOM_M = 0.05
_MARGIN_M = 0.045
_STRIDE_M = 0.16
TURN_RADIUS_M = 0.45
"""A radian of turning is worth this much of a stride."""


@attrs.frozen
class Pattern:
    swings: tuple[tuple[int, ...], ...]
    """The feet that lift together, in turn: 0 and 1 are the front left and right."""
    swing_part: float
    height: float | None = None
    footprint: tuple[float, float] = _FOOTPRINT
    sway: float = 1.0
    """Below 1 the body sways less than the theory says, as a pair of swinging legs needs."""
    stride_s: float | None = None
    """A rhythm that must be kept. Speed then comes from the length of the stride."""


# Hind then fore on each side sways the body least. Pairs keep their feet close for the same end.
CREEP = Pattern(((2,), (0,), (3,), (1,)), 0.7)
CRAWL = attrs.evolve(CREEP, height=0.21)
PACE = Pattern(((0, 2), (1, 3)), 0.5, 0.25, (0.19, 0.095), 0.55, 0.56)
BOUND = Pattern(((0, 1), (2, 3)), 0.5, 0.25, (0.09, 0.125), 0.3, 0.56)


@attrs.frozen
class Tread:
    height: float
    speed: float = 0.1
    """Of the feet, in metres a second."""
    lift: float = 0.04
    pattern: Pattern = CREEP

    @property
    def stride_s(self) -> float:
        return self.pattern.stride_s or _STRIDE_M / self.speed


def step_to(sim: Simulation, goal: Pose, tread: Tread) -> None:
    """Bring the feet to stand around `goal`, and the body over them."""
    sim.hold("moving")
    stance = move(sim, measure(sim), over(sim, upright(sim), tread.height), 0.4)
    past = stance.centre[:2]
    pressing = [stance] * _LEAD_IN_FRAMES
    smoothing = 1 - math.exp(-_FRAME_S * math.sqrt(9.81 / tread.height) * tread.pattern.sway)
    path, pattern = _footprint_pose(sim).to(goal), tread.pattern
    length = max(path.distance, abs(path.turn) * TURN_RADIUS_M)
    strides = math.ceil(length / (tread.speed * tread.stride_s))
    for left in range(max(1, strides), 0, -1):
        here = _footprint_pose(sim)
        stride = here.to(goal).scaled(1 / left)
        if not stride.within(1.4 * _STRIDE_M, 1.4 * _STRIDE_M / TURN_RADIUS_M):
            raise _held_up(sim)
        target = here.moved(*stride)
        footprint = pattern.footprint if left > 1 else _FOOTPRINT
        pressing += _stride(sim, stance, target, footprint, tread)
        stance = pressing[-1]
        if left > 1:
            upcoming = list(_stride(sim, stance, target.moved(*stride), footprint, tread))
        else:
            pressing += [over(sim, stance, tread.height)] * _LEAD_IN_FRAMES
            upcoming = pressing[-1:]
        future, futures = upcoming[-1].centre[:2], []
        for frame in reversed(pressing + upcoming):
            future = future + (frame.centre[:2] - future) * smoothing
            futures.append(future)
        for frame in pressing:
            past = past + (frame.centre[:2] - past) * smoothing
            centre = np.array([*(past + futures.pop()) / 2, frame.centre[2]])
            glide(sim, solve(sim, attrs.evolve(frame, centre=centre)), _TICKS)
        # Feet roll and slip a little, so the plan goes on from where they really are.
        slip = (measure(sim).feet - stance.feet) * (1, 1, 0)
        turned = _footprint_pose(sim).yaw - over(sim, stance, 0).rpy[2]
        past, pressing = past + slip.mean(axis=0)[:2], []
        rpy, centre = stance.rpy + np.array([0, 0, turned]), stance.centre + slip.mean(axis=0)
        stance = attrs.evolve(stance, feet=stance.feet + slip, rpy=rpy, centre=centre)
        if not _footprint_pose(sim).to(target).within(0.1, 0.25):
            raise _held_up(sim)
    square_up(sim, goal, tread.height)


def is_square(sim: Simulation) -> bool:
    centre, (length, width) = _footprint_pose(sim), _FOOTPRINT
    return all(
        math.dist(centre.moved(ahead * length, left * width)[:2], foot[:2]) < 0.03
        for (ahead, left), foot in zip(_CORNERS, measure(sim).feet, strict=True)
    )


def off_foot(stance: Stance, foot: int, margin: float) -> Stance:
    """With the weight moved at least `margin` inside the triangle of the other three feet."""
    # The two neighbours span the side that the body would tip over.
    first, second = stance.feet[foot ^ 1, :2], stance.feet[foot ^ 2, :2]
    inward = np.array([first[1] - second[1], second[0] - first[0]])
    inward *= np.sign(inward @ (stance.feet[foot ^ 3, :2] - first)) / math.hypot(*inward)
    centre = stance.centre.copy()
    centre[:2] += inward * max(0.0, margin - inward @ (centre[:2] - first))
    return attrs.evolve(stance, centre=centre)


def _held_up(sim: Simulation) -> Stopped:
    move(sim, measure(sim), upright(sim), 0.5)
    return Stopped("blocked", "something is in the way of its feet")


def _footprint_pose(sim: Simulation) -> Pose:
    square = over(sim, measure(sim), 0.0)
    return Pose(float(square.centre[0]), float(square.centre[1]), float(square.rpy[2]))


def _stride(
    sim: Simulation, stance: Stance, target: Pose, footprint: tuple[float, float], tread: Tread
) -> Iterator[Stance]:
    """Frames in which each foot moves once. Their `centre` is where the weight should press."""
    swings = tread.pattern.swings
    frames = max(4, round(tread.stride_s / len(swings) / _FRAME_S))
    shifting = max(1, round(frames * (1 - tread.pattern.swing_part)))
    turn = (target.yaw - stance.rpy[2]) / len(swings)
    for swing in swings:
        feet = stance.feet.copy()
        for foot in swing:
            ahead, left = _CORNERS[foot]
            spot = target.moved(ahead * footprint[0], left * footprint[1])
            feet[foot] = _foothold(sim, spot, feet[foot, 2])
        midway = over(sim, attrs.evolve(stance, feet=(stance.feet + feet) / 2), tread.height)
        pressure = _pressure(midway, swing)
        after = over(sim, attrs.evolve(stance, feet=feet), tread.height)
        after.rpy[2] = stance.rpy[2] + turn
        for index in range(1, frames + 1):
            frame = stance.toward(after, index / frames)
            shifted = min(1.0, index / shifting)
            frame.centre[:2] = stance.centre[:2] + (pressure - stance.centre[:2]) * shifted
            part = max(0.0, (index - shifting) / (frames - shifting))
            frame.feet[:] = stance.feet
            for foot in swing:
                frame.feet[foot] = _arc(stance.feet[foot], feet[foot], tread.lift, part)
            yield frame
        stance = frame


def _pressure(stance: Stance, swing: tuple[int, ...]) -> Array:
    if len(swing) == 1:
        return off_foot(stance, swing[0], _MARGIN_M).centre[:2]
    first, second = (stance.feet[foot, :2] for foot in range(4) if foot not in swing)
    line = second - first
    return np.array(first + line * (line @ (stance.centre[:2] - first)) / (line @ line))


def _arc(start: Array, end: Array, lift: float, part: float) -> Array:
    """Where a swinging foot is. At an edge it rises before it sets off."""
    wait = 0.3 if abs(end[2] - start[2]) > 0.04 else 0.0
    point = start + (end - start) * ease((part - wait) / (1 - 1.5 * wait))
    ground, top = start[2] if part < 0.5 else end[2], max(start[2], end[2]) + lift
    point[2] = ground + (top - ground) * math.sin(math.pi / 2 * min(1, min(part, 1 - part) / 0.4))
    return point


def _foothold(sim: Simulation, usual: Pose, z: float) -> Array:
    """The usual spot, or the nearest one that is clear of an edge."""
    radius, above = sim.model.geom_size[sim.feet[0], 0], z + sim.robot.lowest + 0.01
    for nudge in (0.0, 0.02, -0.02, 0.04, -0.04, 0.06, -0.06):
        spots = [usual.moved(nudge + room) for room in (0.0, -_EDGE_ROOM_M, _EDGE_ROOM_M)]
        heights = [sim.terrain.ground(x, y, above, loose=False) for x, y, _ in spots]
        found = [height for height in heights if height is not None]
        if len(found) == len(spots) and abs(found[1] + found[2] - 2 * found[0]) < 0.015:
            return np.array([usual.moved(nudge).x, usual.moved(nudge).y, found[0] + radius])
    return np.array([usual.x, usual.y, z])
