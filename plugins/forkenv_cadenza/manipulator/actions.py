"""The arm's actions, under the names of Cadenza's SDK."""

from __future__ import annotations

import math
from typing import Annotated

import attrs

from forkenv import Between
from forkenv_cadenza.scene import Coordinate

Angle = Annotated[float, Between(-math.pi, math.pi)]
Speed = Annotated[float, Between(0.1, 8)]


@attrs.frozen(kw_only=True)
class Motion:
    speed: Speed = 1.0


@attrs.frozen(kw_only=True)
class Home(Motion):
    """Go back to the pose that the arm started in."""


@attrs.frozen(kw_only=True)
class OpenGripper(Motion):
    """Open the fingers, to 0.1 m."""


@attrs.frozen(kw_only=True)
class CloseGripper(Motion):
    """Close the fingers on whatever is between them."""


@attrs.frozen(kw_only=True)
class MoveTo(Motion):
    """Move the point between the fingers to x, y, z. With no angles, the gripper points down."""

    x: Coordinate
    y: Coordinate
    z: Coordinate
    roll: Angle = 0.0
    pitch: Angle = 0.0
    yaw: Angle = 0.0


@attrs.frozen
class PickSpeeds:
    approach: Speed = 1.0
    descend: Speed = 1.0
    grasp: Speed = 1.0
    lift: Speed = 1.0


@attrs.frozen
class PlaceSpeeds:
    carry: Speed = 1.0
    lower: Speed = 1.0
    release: Speed = 1.0
    retract: Speed = 1.0


@attrs.frozen(kw_only=True)
class Pick:
    """From above, grasp the object whose centre is at x, y, z, and lift it."""

    speed: Speed | PickSpeeds = 1.0
    x: Coordinate
    y: Coordinate
    z: Coordinate
    yaw: Angle | None = None


@attrs.frozen(kw_only=True)
class Place:
    """From above, set the held object down with its centre at x, y, z, and let go."""

    speed: Speed | PlaceSpeeds = 1.0
    x: Coordinate
    y: Coordinate
    z: Coordinate
    yaw: Angle | None = None


Action = Motion | Pick | Place
ACTIONS: dict[str, type] = {
    "home": Home,
    "move_to": MoveTo,
    "open_gripper": OpenGripper,
    "close_gripper": CloseGripper,
    "pick": Pick,
    "place": Place,
}
