"""Cadenza's `arm()` over the `cadenza-arm` driver."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from forkenv import InputError, InvalidAction
from forkenv.kit import Invalid, brief, load_plugin, structure, unstructure
from forkenv_cadenza.manipulator.actions import ACTIONS
from forkenv_cadenza.scene import Scene

Point = float | Sequence[float]
Action = dict[str, Any]


class Arm:
    """Its methods describe actions, which `run` carries out, and which `Env.step` takes too.

    A place is three numbers, or one sequence of them. `options` are those of the driver.
    """

    def __init__(
        self,
        xml_path: str | os.PathLike[str] | None = None,
        *,
        scene: Scene | None = None,
        **options: Any,
    ) -> None:
        self._options = options | ({"scene": unstructure(scene)} if scene else {})
        if xml_path:
            self._options["xml_path"] = os.path.abspath(xml_path)
        self.results: list[dict[str, Any]] = []
        """For each action of the last `run`: `ok`, `reason`, `error` and `elapsed_s`."""
        self.observation: dict[str, Any] = {}
        """The structured observation at the end of the last `run`."""

    def home(self, *, speed: float = 1.0) -> Action:
        return {"type": "home", "speed": speed}

    def open_gripper(self, *, speed: float = 1.0) -> Action:
        return {"type": "open_gripper", "speed": speed}

    def close_gripper(self, *, speed: float = 1.0) -> Action:
        return {"type": "close_gripper", "speed": speed}

    def move_to(self, *place: Point, **fields: float) -> Action:
        return _at("move_to", place, fields)

    def pick(self, *place: Point, **fields: float | dict[str, float]) -> Action:
        return _at("pick", place, fields)

    def place(self, *place: Point, **fields: float | dict[str, float]) -> Action:
        return _at("place", place, fields)

    def actions(self) -> list[str]:
        return list(ACTIONS)

    def run(
        self,
        sequence: Iterable[Action | str],
        *,
        headless: bool = False,
        verbose: bool = False,
        realtime: bool = True,
        camera: bool = True,
    ) -> Self:
        """Do the actions in a new world. One that fails does not stop the rest; see `results`.

        `verbose` prints how each ended. The SDK's `realtime` and `camera` change nothing here.
        """
        actions = [_parse(action) for action in sequence]
        try:
            options = self._options | {"headless": headless}
            driver: Any = structure(options, load_plugin("drivers", "cadenza-arm"))
        except Invalid as error:
            raise InputError(f"invalid arm: {error}") from None
        with contextlib.closing(driver):
            driver.preflight()
            driver.reset()
            outcomes = map(driver.act, actions)
            self.results = [{"ok": one.ok, "error": one.error, **one.info} for one in outcomes]
            self.observation = driver.observe(("structured",))["structured"]
        if verbose:
            for action, result in zip(actions, self.results, strict=True):
                print(f"{action}: {result['error'] or 'ok'}")
        return self


def arm(**options: Any) -> Arm:
    """An `Arm`, as Cadenza's SDK spells it."""
    return Arm(**options)


def _at(name: str, place: tuple[Any, ...], fields: dict[str, Any]) -> Action:
    numbers = tuple(place[0]) if len(place) == 1 and isinstance(place[0], Iterable) else place
    if len(numbers) not in (0, 3):
        raise InvalidAction(f"{name} takes x, y and z, not {brief(place)}")
    return {"type": name, **dict(zip("xyz", map(float, numbers), strict=False)), **fields}


def _parse(action: Action | str) -> Any:
    fields = dict(action) if isinstance(action, dict) else {"type": action}
    name = fields.pop("type", None)
    if not isinstance(name, str) or name not in ACTIONS:
        raise InvalidAction(f"the arm cannot {brief(name)}. It can: {', '.join(ACTIONS)}.")
    try:
        return structure(fields, ACTIONS[name])
    except Invalid as error:
        raise InvalidAction(f"invalid {name}: {error}") from None
