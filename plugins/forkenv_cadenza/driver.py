"""The `cadenza` driver: a Unitree Go1 or G1 in MuJoCo."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import attrs

from forkenv import (
    ActionResult,
    DriverError,
    RequirementError,
    Verdict,
    hookimpl,
)
from forkenv.actions import Wait
from forkenv_cadenza.actions import Gesture
from forkenv_cadenza.base_driver import RobotDriver
from forkenv_cadenza.mission import Mission
from forkenv_cadenza.motion import skills
from forkenv_cadenza.phases import Phases
from forkenv_cadenza.physics.assets import load_assets
from forkenv_cadenza.physics.disturbances import Disturb
from forkenv_cadenza.physics.model import build_model
from forkenv_cadenza.physics.network import Network
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.robots import ROBOTS, RobotName
from forkenv_cadenza.physics.simulation import Simulation
from forkenv_cadenza.scene import Goal, Scene
from forkenv_cadenza.senses import sense

log = logging.getLogger(__name__)


@attrs.define(eq=False)
class Cadenza(RobotDriver):
    """A legged robot that moves only by its motors, in a scene of boxes, slopes and spheres."""

    robot: RobotName = "go1"
    scene: Scene = attrs.field(factory=Scene)
    goal: Goal | None = None
    phases: tuple[Goal, ...] = attrs.field(default=(), kw_only=True)
    xml_path: Path | None = None
    assets: Path | None = None

    _sim: Simulation = attrs.field(init=False)
    _mission: Mission | None = attrs.field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        Phases.of(self.goal, self.phases)

    @property
    def simulation(self) -> Simulation:
        return self._sim

    @hookimpl
    def actions(self) -> dict[str, type]:
        own = {name: skill.action for name, skill in skills.SKILLS[self.robot].items()}
        return own | {"wait": Wait, "disturb": Disturb}

    @hookimpl
    def preflight(self) -> None:
        if self.xml_path and not self.xml_path.is_file():
            raise RequirementError(f"xml_path: there is no file {self.xml_path}")
        if self.assets:
            load_assets(self.robot, self.assets)
        super().preflight()

    @hookimpl
    def validate(self, action: Gesture | Wait | Disturb) -> None:
        if isinstance(action, Gesture):
            skills.check(ROBOTS[self.robot], action)

    @hookimpl
    def act(self, action: Gesture | Wait | Disturb) -> ActionResult:
        sim = self._sim
        if isinstance(action, Disturb):
            sim.disturbances.start(action, sim.ticks)
            sim.refresh()
            return ActionResult()
        before, began = sim.pose, sim.ticks
        stopped = skills.perform(sim, action, self.max_action_seconds)
        if self._mission:
            self._mission.move_on()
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
            **sim.disturbances.save(),
        }

    @hookimpl
    def evaluate(self) -> Verdict:
        if self._mission:
            return self._mission.verdict()
        if self._sim.posture == "fallen":
            return Verdict(False, detail="the robot fell")
        raise DriverError('a verifier of type "driver" needs environment.options.goal')

    @hookimpl
    def checkpoint(self) -> dict[str, Any]:
        return self._sim.save() | (self._mission.save() if self._mission else {})

    def _build(self) -> None:
        robot, assets = ROBOTS[self.robot], load_assets(self.robot, self.assets)
        phases = Phases.of(self.goal, self.phases)
        model = build_model(robot, assets.mjcf, self.xml_path, self.scene, phases.goals)
        self._sim = Simulation(robot, model, Network(assets.onnx))
        skills.take_the_start(self._sim)
        self._mission = Mission(phases, self._sim) if phases.goals else None

    def _load(self, checkpoint: dict[str, Any]) -> None:
        self._sim.load(checkpoint)
        if self._mission:
            self._mission.load(checkpoint)

    def _sense(self) -> dict[str, Any]:
        return sense(self._sim) | self._progress()

    def _progress(self) -> dict[str, Any]:
        return {"goal": self._mission.progress()} if self._mission else {}
