"""Actions that go somewhere: how far and how fast, whether the way is free, and if it arrived."""

from __future__ import annotations

from collections.abc import Iterator

import attrs

from forkenv_cadenza.actions import Locomotion
from forkenv_cadenza.motion.postures import rise
from forkenv_cadenza.motion.stance import upright
from forkenv_cadenza.motion.stepping import TURN_RADIUS_M, Pattern, Tread, step_to
from forkenv_cadenza.motion.walking import Gait, walk
from forkenv_cadenza.physics.base import Stopped
from forkenv_cadenza.physics.policy import TICK_S
from forkenv_cadenza.physics.pose import Offset, Pose
from forkenv_cadenza.physics.robots import Robot
from forkenv_cadenza.physics.simulation import Simulation

_POLICY_LIFT_M = 0.05
_PLANNED_LIFT_M = 0.04
_HIGHEST_CLIMB_M = 0.125
_STEP_SEARCH_M = 1.5
_ASTRIDE_M = 0.32
"""While its base is this near an edge, a quadruped has feet on both sides of it, or soon will."""


@attrs.frozen
class Course:
    """One way of moving. Amounts are metres, or radians in a turn."""

    direction: Offset
    usual_amount: float
    usual_speed: float
    top_speed: float
    pattern: Pattern | None = None
    """A planned gait, in place of the policy."""
    climbs: bool = False

    def fault(self, robot: Robot, action: Locomotion) -> str | None:
        """Why this robot could never do as asked."""
        asked = self._asked_speed(action)
        low, high = robot.heights
        if action.speed_override and action.duration_s and action.amount is not None:
            return "give only two of the distance or rotation, duration_s and speed_override"
        if asked and asked > self.top_speed:
            unit = "rad/s" if self.direction.turn else "m/s"
            return f"that needs {asked:.2f} {unit}, and its top speed is {self.top_speed} {unit}"
        if action.height_override and not low <= action.height_override <= high:
            return f"height_override must be from {low} to {high} m"
        return None

    def __call__(self, sim: Simulation, action: Locomotion) -> None:
        base_speed = self._asked_speed(action) or self.usual_speed
        speed = min(base_speed * action.speed, self.top_speed)
        sim.within("speed", action.speed, 0, self.top_speed / base_speed)
        chosen = action.height_override or (self.pattern.height if self.pattern else None)
        # Under a low ceiling, one low gait must follow another without getting up.
        if not (chosen and sim.posture == "crouching" and not sim.robot.biped):
            rise(sim)
        robot = self._as_it_moves(sim.robot, chosen or sim.robot.height)
        amount = self._amount(sim, robot, action, speed)
        in_time = speed * (sim.deadline - sim.ticks) * TICK_S + 1
        way = sim.terrain.survey(robot, sim.pose, self.direction.scaled(min(amount, in_time)))
        start, length = sim.pose, min(amount, way.clear)
        below = upright(sim).centre[2] if self.climbs else None
        extension = sim.within("extension", action.extension, 0.7, 2.0)
        for end, careful in self._stretches(sim, length, way.edges):
            goal = start.moved(*self.direction.scaled(end))
            self._go(sim, goal, careful, speed, robot.height, extension)
        if length < amount:
            raise Stopped("blocked", f"the way is blocked after {length:.2f} m")
        missed = sim.pose.to(start.moved(*self.direction.scaled(length)))
        if not missed.within(robot.tolerance, robot.tolerance):
            raise Stopped("blocked", "it could not stand where it was sent")
        if below is not None and upright(sim).centre[2] < below + 0.015:
            raise Stopped("blocked", "it ended no higher than it began")

    def _asked_speed(self, action: Locomotion) -> float | None:
        if action.amount and action.duration_s:
            return action.amount / action.duration_s
        return action.speed_override

    def _as_it_moves(self, robot: Robot, height: float) -> Robot:
        top = robot.top - robot.height + height
        step_up = _HIGHEST_CLIMB_M if self.climbs else robot.step_up
        return attrs.evolve(robot, height=height, top=top, step_up=step_up)

    def _amount(self, sim: Simulation, robot: Robot, action: Locomotion, speed: float) -> float:
        if action.amount is not None:
            return action.amount * action.repeat
        if action.duration_s:
            return speed * action.duration_s * action.repeat
        if not self.climbs:
            return self.usual_amount * action.repeat
        ahead = Offset(_STEP_SEARCH_M * min(action.repeat, 20))
        steps: list[float] = []
        for edge in sim.terrain.survey(robot, sim.pose, ahead).edges:
            if not steps or edge > steps[-1] + 0.15:  # Each lane finds the same edge.
                steps.append(edge)
        if len(steps) < action.repeat:
            limits = f"within {ahead.forward} m and up to {robot.step_up} m high"
            raise Stopped("blocked", f"it finds {len(steps) or 'no'} steps ahead, {limits}")
        return steps[action.repeat - 1] + _ASTRIDE_M

    def _stretches(
        self, sim: Simulation, length: float, edges: tuple[float, ...]
    ) -> Iterator[tuple[float, bool]]:
        """Where each part of the way ends, and whether it must be taken one foot at a time.

        The quadruped's policy is blind, and when it stubs both forefeet it goes head over heels.
        """
        if sim.robot.biped or (self.pattern and len(self.pattern.swings) == 4):
            edges = ()
        elif self.direction.turn:
            around = [Offset(0.01), Offset(-0.01), Offset(left=0.01), Offset(left=-0.01)]
            if any(sim.terrain.survey(sim.robot, sim.pose, way).edges for way in around):
                yield length, True
                return
        else:
            behind = sim.terrain.survey(sim.robot, sim.pose, self.direction.scaled(-0.01)).edges
            edges = (*(-edge for edge in behind[:1]), *edges)
        done = careful_until = 0.0
        for edge in edges:
            begins = min(edge - _ASTRIDE_M, length)
            if begins > careful_until + 0.1 or begins == length:
                if careful_until > done:
                    done = careful_until
                    yield done, True
                if begins > done:
                    done = begins
                    yield done, False
            careful_until = max(careful_until, min(edge + _ASTRIDE_M, length))
        if careful_until > done:
            done = careful_until
            yield done, True
        if length > done:
            yield length, False

    def _go(
        self, sim: Simulation, goal: Pose, careful: bool, speed: float, height: float, lift: float
    ) -> None:
        if careful:
            step_to(sim, goal, Tread(height))
        elif self.pattern:
            speed *= TURN_RADIUS_M if self.direction.turn else 1
            step_to(sim, goal, Tread(height, speed, _PLANNED_LIFT_M * lift, self.pattern))
        else:
            higher = max(_POLICY_LIFT_M * (lift - 1), -0.005 if sim.robot.biped else -0.015)
            walk(sim, goal, Gait(speed, bool(self.direction.turn), height, higher))
