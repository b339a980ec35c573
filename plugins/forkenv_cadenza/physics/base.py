"""What every robot's simulation has: MuJoCo's state, a clock of control ticks, and disturbances."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable
from typing import Any, Literal

import mujoco
import numpy as np
from numpy.typing import NDArray

from forkenv import DriverError
from forkenv_cadenza.physics.disturbances import Disturbances
from forkenv_cadenza.physics.policy import TICK_S

Array = NDArray[np.float64]
Reason = Literal["fell", "blocked", "timeout", "unreachable", "missed", "dropped"]

_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


class Stopped(Exception):
    """An action ended without having happened."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class BaseSimulation(abc.ABC):
    """Pushes and loads act on the body that `carrier` names."""

    def __init__(self, model: Any, carrier: str) -> None:
        self.model, self.data = model, mujoco.MjData(model)
        self.disturbances = Disturbances(model, self.data, model.body(carrier).id)
        self.ticks = 0
        self.deadline = math.inf
        self.watchers: list[Callable[[], None]] = []
        """Each is called after every tick."""
        self._substeps = round(TICK_S / model.opt.timestep)

    @property
    @abc.abstractmethod
    def focus(self) -> list[float]:
        """The point that a camera outside looks at."""

    @property
    @abc.abstractmethod
    def heading(self) -> float:
        """The yaw from which that camera's azimuth is counted."""

    @property
    @abc.abstractmethod
    def viewing_distance(self) -> float:
        """From which the whole robot and its surroundings are in view."""

    def allow(self, seconds: float) -> None:
        """Begin an action, which may take this much simulated time."""
        self.deadline = self.ticks + math.floor(seconds / TICK_S + 1e-9)

    def refresh(self) -> None:
        """Bring contacts and sensors up to date, which a step leaves one step behind.

        Every action ends with this, so all that the next one reads follows from the saved state.
        """
        if self.data.warning.number[mujoco.mjtWarning.mjWARN_BADQACC]:
            raise DriverError("the simulation became unstable; check the scene's masses and sizes")
        mujoco.mj_forward(self.model, self.data)

    def save(self) -> dict[str, Any]:
        physics = np.empty(mujoco.mj_stateSize(self.model, _STATE))
        mujoco.mj_getState(self.model, self.data, physics, _STATE)
        return {"physics": physics, "ticks": self.ticks, **self.disturbances.save()}

    def load(self, saved: dict[str, Any]) -> None:
        mujoco.mj_setState(self.model, self.data, saved["physics"], _STATE)
        self.ticks = saved["ticks"]
        self.disturbances.load(saved)
        mujoco.mj_forward(self.model, self.data)

    def _advance(self) -> None:
        if self.ticks >= self.deadline:
            raise Stopped("timeout", "it ran out of time (max_action_seconds)")
        self.disturbances.before_tick(self.ticks)
        self._simulate_one_tick()
        self.ticks += 1

    def _simulate_one_tick(self) -> None:
        mujoco.mj_step(self.model, self.data, self._substeps)
