"""What the drivers of the legged robots and of the arm share: options, cameras and the viewer."""

from __future__ import annotations

import abc
from typing import Annotated, Any

import attrs

from forkenv import Between, Observation, Traits, hookimpl
from forkenv_cadenza.physics.base import BaseSimulation
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.rendering.display import (
    Camera,
    ChaseCamera,
    Viewer,
    offscreen_backend,
    require_display,
)
from forkenv_cadenza.scene import Chase


@attrs.define(eq=False, kw_only=True)
class RobotDriver(abc.ABC):
    render_camera: bool = False
    chase_camera: Chase | None = None
    max_action_seconds: Annotated[float, Between(TICK_S, 3600)] = 30.0
    headless: bool = True
    cam_distance: Annotated[float, Between(0)] = 0.0
    cam_elevation: Annotated[float, Between(-90, 90)] = -15.0
    cam_azimuth: float = 270.0

    _start: dict[str, Any] | None = attrs.field(init=False, default=None)
    _camera: Camera | None = attrs.field(init=False, default=None)
    _chase: ChaseCamera | None = attrs.field(init=False, default=None)
    _viewer: Viewer | None = attrs.field(init=False, default=None)

    @property
    @abc.abstractmethod
    def simulation(self) -> BaseSimulation: ...

    @abc.abstractmethod
    def _build(self) -> None:
        """Make the simulation, with the robot in its start state."""

    @abc.abstractmethod
    def _load(self, checkpoint: dict[str, Any]) -> None: ...

    @abc.abstractmethod
    def _sense(self) -> dict[str, Any]:
        """The structured observation."""

    @property
    def is_open(self) -> bool:
        """Whether it has started, and neither it nor its window has been closed."""
        return self._start is not None and (self._viewer is None or self._viewer.is_open)

    @hookimpl
    def capabilities(self) -> set[str]:
        always = {"structured_observation", "state_inspection", "snapshot_restore"}
        has_camera = self.render_camera or self.chase_camera
        return always | {"visual_observation"} if has_camera else always

    @hookimpl
    def traits(self) -> Traits:
        seen = ["structured"]
        if self.render_camera:
            seen += ["camera", "depth"]
        if self.chase_camera:
            seen.append("screen")
        return Traits(modalities=tuple(seen), observe=tuple(seen), any_thread=True)

    @hookimpl
    def preflight(self) -> None:
        if self.render_camera or self.chase_camera:
            offscreen_backend()
        if not self.headless:
            require_display()

    @hookimpl
    def reset(self) -> None:
        self.restore(self._built())

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        observation: Observation = {}
        if "structured" in modalities:
            observation["structured"] = self._sense()
        if "camera" in modalities or "depth" in modalities:
            self._camera = self._camera or Camera(self.simulation)
            observation["camera"], observation["depth"] = self._camera.capture()
        if "screen" in modalities and self.chase_camera:
            self._chase = self._chase or ChaseCamera(self.simulation, self.chase_camera)
            observation["screen"] = self._chase.capture(self.simulation.heading)
        return observation

    @hookimpl
    def restore(self, checkpoint: dict[str, Any]) -> None:
        self._built()
        self._load(checkpoint)
        if not self.headless:
            self._open_viewer()

    @hookimpl
    def close(self) -> None:
        for child in filter(None, (self._camera, self._chase, self._viewer)):
            child.close()
        self._start = self._camera = self._chase = self._viewer = None

    def _built(self) -> dict[str, Any]:
        """The start state. The world is built only once."""
        if self._start is None:
            self._build()
            self._start = self.simulation.save()
        return self._start

    def _open_viewer(self) -> None:
        sim = self.simulation
        if self._viewer and not self._viewer.is_open:
            sim.watchers.remove(self._viewer.show)
            self._viewer.close()
            self._viewer = None
        if self._viewer is None:
            distance = self.cam_distance or sim.viewing_distance
            self._viewer = Viewer(sim, distance, self.cam_elevation, self.cam_azimuth)
            sim.watchers.append(self._viewer.show)
        self._viewer.show()
