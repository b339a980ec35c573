"""The `cadenza` driver: a Unitree Go1 or G1 in MuJoCo."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import (
    ActionResult,
    Between,
    DriverError,
    Observation,
    RequirementError,
    Traits,
    Verdict,
    hookimpl,
)
from forkenv.actions import Wait
from forkenv_cadenza.actions import Gesture
from forkenv_cadenza.mission import Mission
from forkenv_cadenza.motion import skills
from forkenv_cadenza.physics.assets import load_assets
from forkenv_cadenza.physics.model import build_model
from forkenv_cadenza.physics.network import Network
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.robots import ROBOTS, RobotName
from forkenv_cadenza.physics.simulation import Simulation
from forkenv_cadenza.rendering.display import (
    Camera,
    ChaseCamera,
    Viewer,
    offscreen_backend,
    require_display,
    usual_distance,
)
from forkenv_cadenza.scene import Chase, Goal, Scene
from forkenv_cadenza.senses import sense

log = logging.getLogger(__name__)


@attrs.define(eq=False)
class Cadenza:
    """A legged robot that moves only by its motors, in a scene of boxes, slopes and spheres."""

    robot: RobotName = "go1"
    scene: Scene = attrs.field(factory=Scene)
    goal: Goal | None = None
    xml_path: Path | None = None
    render_camera: bool = False
    max_action_seconds: Annotated[float, Between(TICK_S, 3600)] = 30.0
    headless: bool = True
    cam_distance: Annotated[float, Between(0)] = 0.0
    cam_elevation: Annotated[float, Between(-90, 90)] = -15.0
    cam_azimuth: float = 270.0
    assets: Path | None = None
    chase_camera: Chase | None = None

    _sim: Simulation = attrs.field(init=False)
    _start: dict[str, Any] | None = attrs.field(init=False, default=None)
    _camera: Camera | None = attrs.field(init=False, default=None)
    _mission: Mission | None = attrs.field(init=False, default=None)
    _chase: ChaseCamera | None = attrs.field(init=False, default=None)
    _viewer: Viewer | None = attrs.field(init=False, default=None)

    @property
    def is_open(self) -> bool:
        """Whether it has started, and neither it nor its window has been closed."""
        return self._start is not None and (self._viewer is None or self._viewer.is_open)

    @property
    def simulation(self) -> Simulation:
        return self._sim

    @hookimpl
    def capabilities(self) -> set[str]:
        always = {"structured_observation", "state_inspection", "snapshot_restore"}
        return (
            always | {"visual_observation"} if self.render_camera or self.chase_camera else always
        )

    @hookimpl
    def actions(self) -> dict[str, type]:
        own = {name: skill.action for name, skill in skills.SKILLS[self.robot].items()}
        return own | {"wait": Wait}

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
        if self.xml_path and not self.xml_path.is_file():
            raise RequirementError(f"xml_path: there is no file {self.xml_path}")
        if self.assets:
            load_assets(self.robot, self.assets)
        if self.render_camera or self.chase_camera:
            offscreen_backend()
        if not self.headless:
            require_display()

    @hookimpl
    def reset(self) -> None:
        self.restore(self._build())

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        observation: Observation = {}
        if "structured" in modalities:
            observation["structured"] = sense(self._sim) | self._progress()
        if "camera" in modalities or "depth" in modalities:
            self._camera = self._camera or Camera(self._sim)
            observation["camera"], observation["depth"] = self._camera.capture()
        if "screen" in modalities and self.chase_camera:
            self._chase = self._chase or ChaseCamera(self._sim, self.chase_camera)
            observation["screen"] = self._chase.capture(self._sim.pose.yaw)
        return observation

    @hookimpl
    def validate(self, action: Gesture | Wait) -> None:
        if not isinstance(action, Wait):
            skills.check(ROBOTS[self.robot], action)

    @hookimpl
    def act(self, action: Gesture | Wait) -> ActionResult:
        sim = self._sim
        before, began = sim.pose, sim.ticks
        stopped = skills.perform(sim, action, self.max_action_seconds)
        moved = before.to(sim.pose)
        info: dict[str, Any] = {
            "reason": stopped.reason if stopped else None,
            "moved_m": moved.distance,
            "turned_rad": moved.turn,
            "elapsed_s": round((sim.ticks - began) * TICK_S, 2),
        }
        if sim.capped:
            info["capped"] = dict(sim.capped)
            log.info(
                "%s asked too much of %s; it used %s.",
                type(action).__name__,
                self.robot,
                sim.capped,
            )
        return ActionResult(
            ok=stopped is None,
            error=str(stopped) if stopped else None,
            info=info,
            terminated=self._mission is not None and self._mission.is_over,
        )

    @hookimpl
    def state(self) -> dict[str, Any]:
        sim = self._sim
        x, y, z = sim.data.qpos[:3].tolist()
        return {
            "x": x,
            "y": y,
            "z": z,
            "yaw": float(sim.rpy[2]),
            "posture": sim.posture,
            "time_s": round(sim.ticks * TICK_S, 2),
            "qpos": sim.data.qpos.tolist(),
            "qvel": sim.data.qvel.tolist(),
            "joint_targets": sim.data.ctrl.tolist(),
            "policy": sim.policy.save(),
            **self._progress(),
        }

    @hookimpl
    def evaluate(self) -> Verdict:
        if self._sim.posture == "fallen":
            return Verdict(False, detail="the robot fell")
        if self._mission is None:
            raise DriverError('a verifier of type "driver" needs environment.options.goal')
        return self._mission.verdict()

    @hookimpl
    def checkpoint(self) -> dict[str, Any]:
        passed = self._mission.waypoints_passed if self._mission else 0
        return self._sim.save() | {"waypoints_passed": passed}

    @hookimpl
    def restore(self, checkpoint: dict[str, Any]) -> None:
        self._build()
        self._sim.load(checkpoint)
        if self._mission:
            self._mission.waypoints_passed = checkpoint.get("waypoints_passed", 0)
        if not self.headless:
            self._open_viewer()

    @hookimpl
    def close(self) -> None:
        for child in filter(None, (self._camera, self._chase, self._viewer)):
            child.close()
        self._start = self._camera = self._chase = self._viewer = None

    def _build(self) -> dict[str, Any]:
        """Build the world and stand the robot up in it, only once. Returns that start state."""
        if self._start is None:
            robot, assets = ROBOTS[self.robot], load_assets(self.robot, self.assets)
            model = build_model(robot, assets.mjcf, self.xml_path, self.scene, self.goal)
            self._sim = Simulation(robot, model, Network(assets.onnx))
            skills.take_the_start(self._sim)
            self._start = self._sim.save()
            self._mission = Mission(self.goal, self._sim) if self.goal else None
        return self._start

    def _open_viewer(self) -> None:
        sim = self._sim
        if self._viewer and not self._viewer.is_open:
            sim.watchers.remove(self._viewer.show)
            self._viewer.close()
            self._viewer = None
        if self._viewer is None:
            distance = self.cam_distance or usual_distance(sim)
            self._viewer = Viewer(sim, distance, self.cam_elevation, self.cam_azimuth)
            sim.watchers.append(self._viewer.show)
        self._viewer.show()

    def _progress(self) -> dict[str, Any]:
        return {"goal": self._mission.progress()} if self._mission else {}
