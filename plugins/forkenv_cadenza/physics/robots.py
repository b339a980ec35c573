"""What is particular to each robot. Points are in a link's own frame, where forward is +x."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal

import attrs

RobotName = Literal["go1", "g1"]
Point = tuple[float, float, float]


@attrs.frozen
class Capsule:
    """A collision shape for a link that the stock model draws but does not collide."""

    link: str
    radius: float
    start: Point
    end: Point


@attrs.frozen
class Robot:
    name: RobotName
    base: str
    imu: str
    feet: tuple[str, ...]
    timestep: float
    home: tuple[float, ...]
    """The joint angles that the policy acts around."""
    fold: tuple[float, ...]
    """How one leg's joints turn to draw its foot straight up, in radians a metre."""
    stiffness: tuple[float, float]
    """The joints' position and velocity gains in a scripted motion."""
    height: float
    """Of the base when standing."""
    lowest: float
    """Of the base when crouching."""
    top: float
    reach: tuple[float, float]
    """Half its length and half its width."""
    step_up: float
    step_down: float
    """The highest edge that it walks up, and down."""
    heights: tuple[float, float]
    """The lowest and highest that it can carry its base when walking."""
    tolerance: float
    """How near it must stop to where it was sent, in metres and in radians."""
    eye: tuple[str, Point, float]
    """The camera's link, its place, and how far it looks down in degrees."""
    capsules: tuple[Capsule, ...]
    radii: Mapping[str, float] = attrs.field(factory=dict)
    """New radii for stock shapes that are fatter than the robot."""
    gains: Mapping[str, float] = attrs.field(factory=dict)
    """New position gains for walking."""
    biped: bool = attrs.field(init=False)

    @biped.default
    def _has_two_feet(self) -> bool:
        return len(self.feet) == 2


GO1 = Robot(
    name="go1",
    base="trunk",
    imu="imu",
    feet=("FL", "FR", "RL", "RR"),
    timestep=0.004,
    home=(0.1, 0.9, -1.8, -0.1, 0.9, -1.8) * 2,
    fold=(0.0, 3.0, -6.0),
    stiffness=(200.0, 4.0),
    height=0.29,
    lowest=0.14,
    top=0.38,
    reach=(0.3, 0.16),
    step_up=0.075,
    step_down=0.11,
    heights=(0.2, 0.33),
    tolerance=0.05,
    eye=("trunk", (0.305, 0.0, 0.02), 10.0),
    capsules=(Capsule("trunk", 0.05, (-0.2, 0.0, 0.005), (0.25, 0.0, 0.005)),),
)

G1 = Robot(
    name="g1",
    base="pelvis",
    imu="imu_in_pelvis",
    feet=("left_foot", "right_foot"),
    timestep=0.002,
    home=(
        *(-0.312, 0.0, 0.0, 0.669, -0.363, 0.0) * 2,
        *(0.0, 0.0, 0.073),
        *(0.2, 0.2, 0.0, 0.6, 0.0, 0.0, 0.0),
        *(0.2, -0.2, 0.0, 0.6, 0.0, 0.0, 0.0),
    ),
    fold=(-3.3, 0.0, 0.0, 6.6, -3.3, 0.0),
    stiffness=(900.0, 40.0),
    height=0.755,
    lowest=0.4,
    top=1.32,
    reach=(0.2, 0.26),
    step_up=0.055,
    step_down=0.08,
    heights=(0.68, 0.77),
    tolerance=0.08,
    eye=("torso_link", (0.085, 0.0, 0.4), 25.0),
    capsules=(
        Capsule("pelvis", 0.075, (0.0, -0.04, -0.07), (0.0, 0.04, -0.07)),
        Capsule("torso_link", 0.08, (0.0, -0.035, 0.08), (0.0, -0.035, 0.22)),
        Capsule("torso_link", 0.08, (0.0, 0.035, 0.08), (0.0, 0.035, 0.22)),
        Capsule("torso_link", 0.065, (0.01, 0.0, 0.36), (0.01, 0.0, 0.41)),
        *(
            Capsule(f"{side}_{link}_link", 0.035, start, end)
            for side in ("left", "right")
            for link, start, end in (
                ("shoulder_yaw", (0.0, 0.0, 0.1), (0.01, 0.0, -0.08)),
                ("elbow", (0.0, 0.0, -0.01), (0.18, 0.0, -0.01)),
                ("knee", (0.02, 0.0, -0.25), (0.0, 0.0, -0.29)),
                ("hip_yaw", (-0.02, 0.0, -0.05), (-0.07, 0.0, -0.17)),
            )
        ),
    ),
    radii={"left_shin": 0.04, "right_shin": 0.04},
    # At the stock gain of 20 the toes drag: it drifts forward, barely turns right, and trips.
    gains={"left_ankle_pitch_joint": 60.0, "right_ankle_pitch_joint": 60.0},
)

ROBOTS: dict[str, Robot] = {"go1": GO1, "g1": G1}
