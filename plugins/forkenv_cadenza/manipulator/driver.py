"""The `cadenza-arm` driver."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import attrs

from forkenv import ActionResult, DriverError, InputError, Verdict, hookimpl
from forkenv.actions import Wait
from forkenv_cadenza.base_driver import RobotDriver
from forkenv_cadenza.manipulator import motion
from forkenv_cadenza.manipulator.actions import ACTIONS, Action
from forkenv_cadenza.manipulator.model import JOINTS, build_model
from forkenv_cadenza.manipulator.simulation import ArmSimulation
from forkenv_cadenza.phases import Phases
from forkenv_cadenza.physics.base import Stopped
from forkenv_cadenza.physics.disturbances import Disturb
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.scene import Box, ObjectGoal, Scene

TABLE = Box((0.55, 0.0, 0.2), (0.35, 0.55, 0.2), rgba=(0.62, 0.5, 0.36, 1.0))
_CUBE = Box((0.5, 0.0, 0.43), (0.03, 0.03, 0.03), fixed=False)


@attrs.define(eq=False, kw_only=True)
class CadenzaArm(RobotDriver):
    """A six-axis arm at the origin, beside a table. Only its fingers' friction holds things."""

    xml_path: Path | None = None
    scene: Scene | None = None
    table: bool | None = None
    """Without `xml_path`, the default is the table with a cube on it."""
    goal: ObjectGoal | None = None
    phases: tuple[ObjectGoal, ...] = ()

    _sim: ArmSimulation = attrs.field(init=False)
    _phases: Phases[ObjectGoal] = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        self._phases = Phases.of(self.goal, self.phases)
        if self.xml_path is None:
            self._require_objects(sum(not shape.fixed for shape in self._whole_scene().shapes))
        elif not self.xml_path.is_file():
            raise ValueError(f"xml_path: there is no file {self.xml_path}")

    @property
    def simulation(self) -> ArmSimulation:
        return self._sim

    @hookimpl
    def actions(self) -> dict[str, type]:
        return ACTIONS | {"wait": Wait, "disturb": Disturb}

    @hookimpl
    def act(self, action: Action | Wait | Disturb) -> ActionResult:
        sim, began, stopped = self._sim, self._sim.ticks, None
        if isinstance(action, Disturb):
            sim.disturbances.start(action, sim.ticks)
            sim.refresh()
            return ActionResult()
        sim.allow(self.max_action_seconds)
        try:
            motion.perform(sim, action)
        except Stopped as error:
            stopped = error
        sim.refresh()
        while self._phases.has_more and self._is_met(self._phases.current):
            self._phases.done += 1
        goals = self._phases.goals
        return ActionResult(
            ok=stopped is None,
            error=str(stopped) if stopped else None,
            info={
                "reason": stopped.reason if stopped else None,
                "elapsed_s": round((sim.ticks - began) * TICK_S, 2),
            },
            terminated=bool(goals and goals[-1].ends_episode and self._achieved() == len(goals)),
        )

    @hookimpl
    def state(self) -> dict[str, Any]:
        sim = self._sim
        return self._sense() | {
            "time_s": round(sim.ticks * TICK_S, 2),
            "qpos": sim.data.qpos.tolist(),
            "qvel": sim.data.qvel.tolist(),
            "joint_targets": sim.data.ctrl.tolist(),
            "aim": list(sim.aim),
            **sim.disturbances.save(),
        }

    @hookimpl
    def evaluate(self) -> Verdict:
        if not self._phases.goals:
            raise DriverError('a verifier of type "driver" needs environment.options.goal')
        goal = self._phases.current
        where = f"object {goal.object} is {self._distance_to(goal):.3f} m from its goal"
        return self._phases.verdict(self._achieved(), where)

    @hookimpl
    def checkpoint(self) -> dict[str, Any]:
        return self._sim.save() | {"phases_done": self._phases.done}

    def _build(self) -> None:
        model = build_model(self._whole_scene(), self._phases.goals, self.xml_path)
        self._sim = ArmSimulation(model)
        try:
            self._require_objects(len(self._sim.objects()))
        except ValueError as error:
            raise InputError(f"{self.xml_path}: {error}") from None

    def _whole_scene(self) -> Scene:
        is_ours = self.xml_path is None
        scene = self.scene or Scene(boxes=(_CUBE,) if is_ours else ())
        has_table = is_ours if self.table is None else self.table
        return attrs.evolve(scene, boxes=(*scene.boxes, TABLE)) if has_table else scene

    def _require_objects(self, loose: int) -> None:
        for goal in self._phases.goals:
            if goal.object >= loose:
                raise ValueError(
                    f"a goal names object {goal.object}, but the scene has {loose} with"
                    " fixed = false or a free joint, and they are counted from 0"
                )

    def _load(self, checkpoint: dict[str, Any]) -> None:
        self._sim.load(checkpoint)
        self._phases.done = checkpoint.get("phases_done", 0)

    def _sense(self) -> dict[str, Any]:
        sim = self._sim
        sensed = {
            "gripper": {"pos": sim.gripper.tolist(), "opening_m": sim.opening, "holds": sim.held},
            "joints": sim.data.qpos[JOINTS].tolist(),
            "objects": sim.objects(),
        }
        if self._phases.goals:
            goal = self._phases.current
            way = {"object": goal.object, "distance_m": self._distance_to(goal)}
            sensed["goal"] = way | self._phases.progress()
        return sensed

    def _achieved(self) -> int:
        """How many phases count now. One is undone if its object is left there, and then moved."""
        reached = self._phases.goals[: self._phases.done + 1]
        return sum(
            any(later.object == goal.object for later in reached[index + 1 :]) or self._is_met(goal)
            for index, goal in enumerate(reached)
        )

    def _is_met(self, goal: ObjectGoal) -> bool:
        sim, number = self._sim, goal.object
        lies_free = sim.held != number and sim.is_supported(number) and sim.is_at_rest(number)
        return lies_free and self._distance_to(goal) <= goal.radius

    def _distance_to(self, goal: ObjectGoal) -> float:
        return math.dist(self._sim.position_of(goal.object), goal.position)
