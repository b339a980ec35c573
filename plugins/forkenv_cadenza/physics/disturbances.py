"""Pushes, loads and changed friction. The robot's controller is told of none of them."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

import attrs
import numpy as np

from forkenv import Between
from forkenv_cadenza.physics.model import UNSENSED
from forkenv_cadenza.physics.policy import TICK_S

Newtons = Annotated[float, Between(-5000, 5000)]
Force = tuple[Newtons, Newtons, Newtons]
Duration = Annotated[float, Between(TICK_S, 3600)]
Delay = Annotated[float, Between(0, 3600)]
# MuJoCo takes the larger of two surfaces' coefficients, and the robots' own are 0.01.
Coefficient = Annotated[float, Between(0.01, 5)]
Kilograms = Annotated[float, Between(0, 200)]


@attrs.frozen(kw_only=True)
class Disturb:
    """Start a push, or set the friction or the load. It takes no time."""

    for_agents: ClassVar[bool] = False

    force: Force | None = None
    seconds: Duration = 0.2
    delay_s: Delay = 0.0
    friction: Coefficient | None = None
    payload_kg: Kilograms | None = None


class Disturbances:
    def __init__(self, model: Any, data: Any, carrier: int) -> None:
        self._model, self._data, self._carrier = model, data, carrier
        self._pushes: list[tuple[int, int, list[float]]] = []
        """Each with the tick at which it starts, and that at which it has ended."""
        self._friction: float | None = None
        self._payload_kg = 0.0
        self._bearers = [carrier]
        while self._bearers[-1]:
            self._bearers.append(int(model.body_parentid[self._bearers[-1]]))
        self._usual_mass = float(model.body_mass[carrier])
        self._usual_subtree_masses = model.body_subtreemass[self._bearers].copy()
        self._surfaces = np.flatnonzero(model.geom_group != UNSENSED)
        self._usual_friction = model.geom_friction[self._surfaces, 0].copy()

    def start(self, change: Disturb, tick: int) -> None:
        if change.force:
            first = tick + round(change.delay_s / TICK_S)
            self._pushes.append((first, first + round(change.seconds / TICK_S), [*change.force]))
        if change.friction is not None:
            self._friction = change.friction
        if change.payload_kg is not None:
            self._payload_kg = change.payload_kg
        self._change_the_model()

    def before_tick(self, tick: int) -> None:
        if self._pushes:
            forces = [force for first, end, force in self._pushes if first <= tick < end]
            self._data.xfrc_applied[self._carrier, :3] = np.sum(forces, axis=0)
            self._pushes = [push for push in self._pushes if tick < push[1]]

    def save(self) -> dict[str, Any]:
        """Nothing for a calm world, whose state is therefore as it has always been recorded."""
        if not (self._pushes or self._friction or self._payload_kg):
            return {}
        pushes = [[first, end, list(force)] for first, end, force in self._pushes]
        now = {"pushes": pushes, "friction": self._friction, "payload_kg": self._payload_kg}
        return {"disturbances": now}

    def load(self, saved: dict[str, Any]) -> None:
        now = saved.get("disturbances", {})
        self._pushes = [(first, end, list(force)) for first, end, force in now.get("pushes", ())]
        self._friction, self._payload_kg = now.get("friction"), now.get("payload_kg", 0.0)
        self._change_the_model()

    def _change_the_model(self) -> None:
        model = self._model
        model.geom_friction[self._surfaces, 0] = self._friction or self._usual_friction
        model.body_mass[self._carrier] = self._usual_mass + self._payload_kg
        model.body_subtreemass[self._bearers] = self._usual_subtree_masses + self._payload_kg
