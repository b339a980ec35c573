"""What stands in the world beside the robot. Lengths are metres, and sizes are half-extents."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self, TypeVar

import attrs

from forkenv import Between, InputError
from forkenv.kit import Invalid, Size, structure

Coordinate = Annotated[float, Between(-1000, 1000)]
Length = Annotated[float, Between(0.001, 1000)]
Channel = Annotated[float, Between(0, 1)]
Vector = tuple[Coordinate, Coordinate, Coordinate]
Colour = tuple[Channel, Channel, Channel, Channel]
Posture = Literal["standing", "sitting", "crouching", "lying", "left_hand_up", "right_hand_up"]
Numbers = Iterable[float]
T = TypeVar("T")


@attrs.frozen
class Box:
    """A box, centred on `position`. Unless `fixed`, it falls and can be pushed."""

    position: Vector
    size: tuple[Length, Length, Length]
    fixed: bool = True
    rgba: Colour = (0.8, 0.35, 0.2, 1.0)


@attrs.frozen
class Slope:
    """A box tilted about `axis`. By default a positive angle rises ahead of the robot."""

    position: Vector
    size: tuple[Length, Length, Length]
    angle_deg: float
    axis: Vector = (0.0, 1.0, 0.0)
    fixed: bool = True
    rgba: Colour = (0.45, 0.55, 0.7, 1.0)

    def __attrs_post_init__(self) -> None:
        if not any(self.axis):
            raise ValueError("axis must not be zero")


@attrs.frozen
class Sphere:
    """A ball, centred on `position`."""

    position: Vector
    radius: Length
    fixed: bool = True
    rgba: Colour = (0.9, 0.75, 0.2, 1.0)


@attrs.frozen
class Waypoint:
    """A disc on the ground plan, at [x, y], that a mission's robot must pass over."""

    position: tuple[Coordinate, Coordinate]
    radius: Length = 0.25


@attrs.frozen
class Goal:
    """A disc on the ground plan, at [x, y], that a mission's robot must stop in."""

    position: tuple[Coordinate, Coordinate]
    radius: Length = 0.25
    waypoints: tuple[Waypoint, ...] = ()
    """To be passed first, in this order."""
    ends_episode: bool = True
    """If false, the robot may go on acting once it is there."""
    posture: Posture | None = None
    """The one that it must have there. By default, any in which it is at rest."""
    instruction: str = ""
    """What the agent is told while this is the goal."""


@attrs.frozen
class ObjectGoal:
    """A ball of space in which the arm must leave a loose object's centre, at rest."""

    position: Vector
    object: Annotated[int, Between(0)] = 0
    radius: Length = 0.02
    ends_episode: bool = True
    instruction: str = ""


@attrs.frozen
class Chase:
    """A camera that follows the robot. An azimuth of 180 degrees is straight behind it."""

    size: Size = (640, 480)
    distance: Length | None = None
    elevation: Annotated[float, Between(-90, 90)] = -25.0
    azimuth: float = 215.0


@attrs.define
class Scene:
    """Boxes, slopes and spheres. Each `add_` method returns the scene, so calls chain."""

    boxes: tuple[Box, ...] = ()
    slopes: tuple[Slope, ...] = ()
    spheres: tuple[Sphere, ...] = ()

    @property
    def shapes(self) -> list[Box | Slope | Sphere]:
        return [*self.boxes, *self.slopes, *self.spheres]

    def add_box(
        self, position: Numbers, size: Numbers, *, fixed: bool = True, rgba: Numbers | None = None
    ) -> Self:
        self.boxes += (_checked(Box, position=position, size=size, fixed=fixed, rgba=rgba),)
        return self

    def add_slope(
        self,
        position: Numbers,
        size: Numbers,
        angle_deg: float,
        *,
        axis: Numbers | None = None,
        fixed: bool = True,
        rgba: Numbers | None = None,
    ) -> Self:
        tilt = {"angle_deg": angle_deg, "axis": axis}
        self.slopes += (
            _checked(Slope, position=position, size=size, fixed=fixed, rgba=rgba, **tilt),
        )
        return self

    def add_sphere(
        self, position: Numbers, radius: float, *, fixed: bool = True, rgba: Numbers | None = None
    ) -> Self:
        self.spheres += (
            _checked(Sphere, position=position, radius=radius, fixed=fixed, rgba=rgba),
        )
        return self

    def clear(self) -> Self:
        self.boxes = self.slopes = self.spheres = ()
        return self


def _checked(shape: type[T], **fields: Any) -> T:
    given = {
        name: list(value) if isinstance(value, Iterable) else value
        for name, value in fields.items()
        if value is not None
    }
    try:
        return structure(given, shape)
    except Invalid as error:
        raise InputError(f"invalid {shape.__name__.lower()}: {error}") from None
