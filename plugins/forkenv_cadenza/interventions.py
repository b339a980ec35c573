"""Disturbances as interventions, so that one saved step can have calm and disturbed futures."""

from __future__ import annotations

import abc
import random
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import attrs

from forkenv import Between, InputError, Intervention, Moment
from forkenv_cadenza.physics.disturbances import Coefficient, Delay, Duration, Force, Kilograms


class _Physical(Intervention):
    """Puts the driver's `disturb` before the first action of each step that it is due at."""

    on = "action"

    @abc.abstractmethod
    def change(self) -> dict[str, Any]: ...

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        if "disturb" not in actions:
            raise InputError('it needs a robot: the driver "cadenza" or "cadenza-arm"')

    def apply(self, value: dict[str, Any], moment: Moment) -> Any:
        if moment.memory.get("step") == moment.step:
            return value
        moment.memory["step"] = moment.step
        return [{"type": "disturb", **self.change()}, value]


@attrs.frozen
class Push(_Physical):
    """A force in newtons, along the world's axes, on the robot's base or the arm's hand."""

    force: Force
    seconds: Duration = 0.2
    delay_s: Delay = 0.0

    def change(self) -> dict[str, Any]:
        return attrs.asdict(self)


@attrs.frozen
class Friction(_Physical):
    """From now on, every surface of the scene has this coefficient. The usual one is 1."""

    coefficient: Coefficient

    def change(self) -> dict[str, Any]:
        return {"friction": self.coefficient}


@attrs.frozen
class Payload(_Physical):
    """From now on, the robot's base or the arm's hand carries this much more."""

    kg: Kilograms

    def change(self) -> dict[str, Any]:
        return {"payload_kg": self.kg}


@attrs.frozen
class SensorNoise(Intervention):
    """Gaussian noise on what the agent is told. `std` is in each reading's own unit."""

    std: Annotated[float, Between(0, 1000)]
    fields: tuple[str, ...] = ()
    """Keys of the structured observation. By default, all that hold readings."""

    def preflight(self, actions: Mapping[str, type], observed: Collection[str]) -> None:
        if "structured" not in observed:
            raise InputError('it needs the modality "structured"')

    def apply(self, value: dict[str, Any], moment: Moment) -> None:
        readings = value["structured"]
        for name in self.fields or list(readings):
            if name not in readings:
                raise InputError(f'the observation has no "{name}", only {", ".join(readings)}')
            dice = random.Random(f"{moment.seed} {moment.step} {name}")
            readings[name] = self._noisy(readings[name], dice)

    def _noisy(self, value: Any, dice: random.Random) -> Any:
        if isinstance(value, dict):
            settings = ("probe_dists", "max_range_m")
            return {k: v if k in settings else self._noisy(v, dice) for k, v in value.items()}
        if isinstance(value, list):
            return [self._noisy(item, dice) for item in value]
        return value + dice.gauss(0, self.std) if isinstance(value, float) else value
