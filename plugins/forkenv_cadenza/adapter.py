"""Cadenza's two loops over the `cadenza` driver: `GymAdapter`, and `CustomEnv` for missions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs

from forkenv import InputError, InvalidAction, NotRunning, from_config
from forkenv.kit import Invalid, brief, load_plugin, structure, unstructure
from forkenv_cadenza.scene import Scene
from forkenv_cadenza.values import ActionCall, Observation

if TYPE_CHECKING:
    from forkenv_cadenza.driver import Cadenza

PathLike = str | os.PathLike[str]


class GymAdapter:
    """A robot in a scene, stepped one `ActionCall` at a time. Nothing starts until `reset`."""

    def __init__(
        self,
        robot: str,
        *,
        xml_path: PathLike | None = None,
        scene: Scene | None = None,
        headless: bool = False,
        render_camera: bool = False,
        cam_distance: float = 0.0,
        cam_elevation: float = -15.0,
        cam_azimuth: float = 270.0,
        max_action_seconds: float = 30.0,
        assets: PathLike | None = None,
    ) -> None:
        self.robot = robot
        self.scene = Scene() if scene is None else scene
        self._options = {
            "robot": robot,
            "xml_path": xml_path,
            "headless": headless,
            "render_camera": render_camera,
            "cam_distance": cam_distance,
            "cam_elevation": cam_elevation,
            "cam_azimuth": cam_azimuth,
            "max_action_seconds": max_action_seconds,
            "assets": assets,
        }
        self._driver = self._new_driver()
        self._steps: int | None = None

    def add_box(self, *arguments: Any, **options: Any) -> Self:
        """As `Scene.add_box`. Like every change to the scene, it shows at the next `reset`."""
        self.scene.add_box(*arguments, **options)
        return self

    def add_slope(self, *arguments: Any, **options: Any) -> Self:
        """As `Scene.add_slope`."""
        self.scene.add_slope(*arguments, **options)
        return self

    def add_sphere(self, *arguments: Any, **options: Any) -> Self:
        """As `Scene.add_sphere`."""
        self.scene.add_sphere(*arguments, **options)
        return self

    def clear_scene(self) -> None:
        self.scene.clear()

    @property
    def is_open(self) -> bool:
        """True from `reset` until `close`, or until the viewer's window is closed."""
        return self._driver.is_open

    def reset(self) -> Observation:
        self._steps = None
        if self.scene != self._driver.scene:
            self._driver.close()
            self._driver = self._new_driver()
        try:
            self._driver.preflight()
            self._driver.reset()
            observation = self._observe()
        except BaseException:
            self.close()
            raise
        self._steps = 0
        return observation

    def step(self, call: ActionCall) -> tuple[Observation, dict[str, Any]]:
        """Do one action. `info["ok"]` is true only if it happened; else see `info["reason"]`."""
        action = self._parse(call)
        if self._steps is None:
            raise NotRunning("call reset first")
        try:
            result = self._driver.act(action)
            observation = self._observe()
        except BaseException:
            self.close()
            raise
        self._steps += 1
        info = {"action": call.action_name, "step": self._steps, "ok": result.ok}
        return observation, info | {"error": result.error, **result.info}

    def close(self) -> None:
        """Safe twice. A later `reset` starts again."""
        self._steps = None
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _new_driver(self) -> Cadenza:
        options = self._options | {"scene": unstructure(self.scene)}
        try:
            driver: Cadenza = structure(options, load_plugin("drivers", "cadenza"))
        except Invalid as error:
            raise InputError(f"invalid GymAdapter: {error}") from None
        return driver

    def _observe(self) -> Observation:
        return Observation.of(self._driver.observe(self._driver.traits().observe or ()))

    def _parse(self, call: ActionCall) -> Any:
        if not isinstance(call, ActionCall):
            raise InvalidAction(f"step takes an ActionCall, not {brief(call)}")
        fields, known = call.to_dict(), self._driver.actions()
        name = fields.pop("type")
        if name not in known:
            raise InvalidAction(
                f'{self.robot} cannot "{name}". It can: {", ".join(sorted(known))}.'
            )
        takes = attrs.fields_dict(known[name])
        if unused := [field for field in fields if field not in takes]:
            raise InvalidAction(f"{name} takes no {unused[0]}, only {', '.join(takes)}")
        try:
            action: Any = structure(fields, known[name])
        except Invalid as error:
            raise InvalidAction(f"invalid {name}: {error}") from None
        self._driver.validate(action)
        return action


class CustomEnv:
    """Gym's five-tuple loop over a mission. `options` are those of `forkenv.from_config`.

    `env` is the environment beneath, for checkpoints, forks and the run's folder.
    """

    def __init__(self, manifest: PathLike, task_id: str | None = None, **options: Any) -> None:
        self.env = from_config(manifest, task_id, **options)
        driver = self.env.manifest["environment"]["driver"]
        if driver != "cadenza" or "structured" not in self.env.modalities:
            raise InputError(
                f'{manifest}: CustomEnv needs driver = "cadenza", observing "structured"'
            )

    def reset(self, seed: int | None = None) -> Observation:
        return Observation.of(self.env.reset(seed))

    def step(
        self, call: ActionCall | Mapping[str, Any]
    ) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Returns (observation, reward, terminated, truncated, info).

        `info` is as `GymAdapter`'s, and at the end also holds `ending`, `verifier` and `measures`.
        """
        action = call.to_dict() if isinstance(call, ActionCall) else call
        observation, reward, done, info = self.env.step(action)
        ending = info.pop("reason", None)
        truncated = ending in ("max_steps", "timeout")
        info |= {"ending": ending, "reason": None, **info.pop("action_result")}
        return Observation.of(observation), reward, done and not truncated, truncated, info

    def close(self) -> None:
        self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self.env.__exit__(*failure)
