"""Cadenza's two loops over the `cadenza` driver: `GymAdapter`, and `CustomEnv` for missions."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

import attrs

from forkenv import (
    Checkpoint,
    DriverError,
    InputError,
    InvalidAction,
    NotResumable,
    NotRunning,
    from_config,
)
from forkenv.kit import Invalid, brief, load_plugin, structure, unstructure
from forkenv_cadenza.scene import Numbers, Scene
from forkenv_cadenza.values import ActionCall, Observation

if TYPE_CHECKING:
    from forkenv_cadenza.driver import Cadenza

PathLike = str | os.PathLike[str]


@attrs.frozen(eq=False)
class RobotCheckpoint:
    """What `GymAdapter.checkpoint` returns. It holds the scene too."""

    step: int
    _world: tuple[str, PathLike | None]
    _scene: Scene
    _saved: dict[str, Any] = attrs.field(repr=False)
    _state: dict[str, Any] = attrs.field(repr=False)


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
        chase_camera: Mapping[str, Any] | None = None,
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
            "chase_camera": chase_camera,
        }
        self._world = robot, xml_path
        self._driver = self._new_driver(self.scene)
        self._steps: int | None = None

    def add_box(
        self, position: Numbers, size: Numbers, *, fixed: bool = True, rgba: Numbers | None = None
    ) -> Self:
        """Add a box. Like every change to the scene, it shows at the next `reset`."""
        self.scene.add_box(position, size, fixed=fixed, rgba=rgba)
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
        """Add a box tilted about `axis`. By default a positive angle rises ahead of the robot."""
        self.scene.add_slope(position, size, angle_deg, axis=axis, fixed=fixed, rgba=rgba)
        return self

    def add_sphere(
        self, position: Numbers, radius: float, *, fixed: bool = True, rgba: Numbers | None = None
    ) -> Self:
        """Add a ball."""
        self.scene.add_sphere(position, radius, fixed=fixed, rgba=rgba)
        return self

    def clear_scene(self) -> None:
        self.scene.clear()

    @property
    def is_open(self) -> bool:
        """True from `reset` until `close`, or until the viewer's window is closed."""
        return self._driver.is_open

    def reset(self) -> Observation:
        with self._closing_on_failure():
            self._use_scene(self.scene)
            self._driver.reset()
            self._steps = 0
            return self._observe()

    def step(self, call: ActionCall) -> tuple[Observation, dict[str, Any]]:
        """Do one action. `info["ok"]` is true only if it happened; else see `info["reason"]`."""
        action = self._parse(call)
        if self._steps is None:
            raise NotRunning("call reset first")
        with self._closing_on_failure():
            result = self._driver.act(action)
            observation = self._observe()
        self._steps += 1
        info = {"action": call.action_name, "step": self._steps, "ok": result.ok}
        return observation, info | {"error": result.error, **result.info}

    def checkpoint(self) -> RobotCheckpoint:
        """Save the robot and its world as they are now."""
        if self._steps is None:
            raise NotRunning("call reset first")
        driver = self._driver
        saved, state = driver.checkpoint(), driver.state()
        return RobotCheckpoint(self._steps, self._world, copy.copy(driver.scene), saved, state)

    def restore(self, checkpoint: RobotCheckpoint) -> Observation:
        """Go back to a checkpoint, of this adapter or of another with the same robot."""
        if not isinstance(checkpoint, RobotCheckpoint):
            raise InputError(f"restore takes what checkpoint() returned, not {brief(checkpoint)}")
        if checkpoint._world != self._world:
            raise NotResumable("this checkpoint is of another robot, or of another xml_path")
        with self._closing_on_failure():
            self._use_scene(checkpoint._scene)
            self._driver.restore(checkpoint._saved)
            if self._driver.state() != checkpoint._state:
                raise DriverError("the restored robot differs from the saved one")
            self._steps = checkpoint.step
            return self._observe()

    def fork(self, n: int = 2) -> list[Self]:
        """`n` new adapters at this step, each with a world of its own. The caller closes them."""
        if not isinstance(n, int) or n < 1:
            raise InputError(f"fork needs at least 1 copy, not {n!r}")
        checkpoint, forks = self.checkpoint(), []
        with contextlib.ExitStack() as on_failure:
            for _ in range(n):
                fork = copy.copy(self)
                fork.scene, fork._driver = (
                    copy.copy(self.scene),
                    self._new_driver(self._driver.scene),
                )
                on_failure.enter_context(fork).restore(checkpoint)
                forks.append(fork)
            on_failure.pop_all()
        return forks

    def close(self) -> None:
        """Safe twice. A later `reset` starts again."""
        self._steps = None
        self._driver.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextlib.contextmanager
    def _closing_on_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _use_scene(self, scene: Scene) -> None:
        if scene != self._driver.scene:
            self._driver.close()
            self._driver = self._new_driver(scene)
        self._driver.preflight()

    def _new_driver(self, scene: Scene) -> Cadenza:
        options = self._options | {"scene": unstructure(scene)}
        try:
            driver: Cadenza = structure(options, load_plugin("drivers", "cadenza"))
        except Invalid as error:
            raise InputError(f"invalid GymAdapter: {error}") from None
        return driver

    def _observe(self) -> Observation:
        seen = self._driver.observe(self._driver.traits().observe or ())
        if "screen" in seen:
            seen["screen"] = {"image": seen["screen"]}
        return Observation.of(seen)

    def _parse(self, call: ActionCall) -> Any:
        if not isinstance(call, ActionCall):
            raise InvalidAction(f"step takes an ActionCall, not {brief(call)}")
        fields, known = call.to_dict(), self._driver.actions()
        del known["disturb"]  # It is for interventions.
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

    `env` is the environment beneath, which has the task, the proof and the run's folder.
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

    def checkpoint(self) -> Checkpoint:
        return self.env.checkpoint()

    def restore(self, checkpoint: Checkpoint) -> Observation:
        return Observation.of(self.env.restore(checkpoint))

    def fork(self, n: int = 2) -> list[Self]:
        """`n` new missions at this step. The caller closes them."""
        forks = []
        for env in self.env.fork(n):
            forks.append(copy.copy(self))
            forks[-1].env = env
        return forks

    def close(self) -> None:
        self.env.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self.env.__exit__(*failure)
