"""What goes into a `GymAdapter`, and what comes out."""

from __future__ import annotations

from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from forkenv.kit import observation_image


@attrs.frozen
class ActionCall:
    """A named action and its parameters. A field left at 0 takes the action's usual value."""

    action_name: str
    speed: float = 1.0
    extension: float = 1.0
    repeat: int = 1
    distance_m: float = 0.0
    rotation_rad: float = 0.0
    duration_s: float = 0.0
    speed_override: float = 0.0
    height_override: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        """The same action as a manifest writes it, and as `Env.step` takes it."""
        given = attrs.asdict(self, filter=lambda field, value: value != field.default)
        if self.action_name == "wait" and "duration_s" in given:
            given["seconds"] = given.pop("duration_s")
        return {"type": given.pop("action_name"), **given}


@attrs.frozen(eq=False)
class Observation:
    """The robot's senses after a reset or a step. Its arrays are its own, and never change."""

    pos: NDArray[np.float64]
    rpy: NDArray[np.float64]
    body_height: float
    qpos: NDArray[np.float64]
    qvel: NDArray[np.float64]
    foot_contacts: tuple[bool, ...]
    terrain_ahead: dict[str, Any]
    obstacles_ahead: dict[str, Any]
    posture: str
    goal: dict[str, Any] | None = None
    camera: NDArray[np.uint8] | None = attrs.field(default=None, repr=False)
    depth: NDArray[np.float32] | None = attrs.field(default=None, repr=False)
    chase: NDArray[np.uint8] | None = attrs.field(default=None, repr=False)

    @classmethod
    def of(cls, observation: dict[str, Any]) -> Observation:
        """From an environment's observation."""
        fields = dict(observation["structured"])
        fields |= {name: np.array(fields[name]) for name in ("pos", "rpy", "qpos", "qvel")}
        fields["foot_contacts"] = tuple(fields["foot_contacts"])
        if "screen" in observation:
            fields["chase"] = np.array(observation_image(observation))
        return cls(**fields, camera=observation.get("camera"), depth=observation.get("depth"))

    def to_dict(self) -> dict[str, Any]:
        """Every attribute as plain values, which JSON can hold. Arrays become lists."""
        fields = attrs.asdict(self).items()
        plain = {name: v.tolist() if isinstance(v, np.ndarray) else v for name, v in fields}
        return plain | {"foot_contacts": list(self.foot_contacts)}
