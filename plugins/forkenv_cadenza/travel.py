"""Actions that go somewhere: how far and how fast, whether the way is free, and if it arrived."""

from __future__ import annotations

import attrs

from forkenv_cadenza.actions import Locomotion
from forkenv_cadenza.policy import TICK_S
from forkenv_cadenza.pose import Offset
from forkenv_cadenza.postures import rise
from forkenv_cadenza.robots import Robot
from forkenv_cadenza.simulation import Simulation, Stopped
from forkenv_cadenza.stance import upright
from forkenv_cadenza.stepping import TURN_RADIUS_M, Pattern, Tread, step_to
from forkenv_cadenza.walking import Gait, walk

_SWING_M = 0.06  # About how high the policies lift a foot.
_HIGHEST_CLIMB_M = 0.125
_STEP_SEARCH_M = 1.5
_PAST_EDGE_M = 0.3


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
        speed = min((self._asked_speed(action) or self.usual_speed) * action.speed, self.top_speed)
        if self.pattern and not action.height_override:
            action = attrs.evolve(action, height_override=self.pattern.height)
        # Under a low ceiling, one crawl must follow another without getting up.
        if not (self.pattern and action.height_override and sim.posture == "crouching"):
            rise(sim)
        robot = self._as_it_moves(sim.robot, action)
        amount = self._amount(sim, robot, action, speed)
        in_time = speed * (sim.deadline - sim.ticks) * TICK_S + 1
        way = sim.terrain.survey(robot, sim.pose, self.direction.scaled(min(amount, in_time)))
        path = self.direction.scaled(min(amount, way.clear))
        goal, ground = sim.pose.moved(*path), upright(sim).centre[2] if self.climbs else 0
        if any(path):
            self._go(sim, path, action, speed)
        if way.clear < amount:
            raise Stopped("blocked", f"the way is blocked after {way.clear:.2f} m")
        if not sim.pose.to(goal).within(robot.tolerance, robot.tolerance):
            raise Stopped("blocked", "it could not stand where it was sent")
        if self.climbs and upright(sim).centre[2] < ground + 0.015:
            raise Stopped("blocked", "it ended no higher than it began")

    def _asked_speed(self, action: Locomotion) -> float | None:
        if action.amount and action.duration_s:
            return action.amount / action.duration_s
        return action.speed_override

    def _as_it_moves(self, robot: Robot, action: Locomotion) -> Robot:
        lower = robot.height - (action.height_override or robot.height)
        step_up = _HIGHEST_CLIMB_M if self.climbs else robot.step_up
        return attrs.evolve(robot, top=robot.top - lower, step_up=step_up)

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
            found = f"it finds {len(steps)} steps ahead that it can climb"
            raise Stopped("blocked", f"{found} (within {ahead.forward} m, up to {robot.step_up} m)")
        return steps[action.repeat - 1] + _PAST_EDGE_M

    def _go(self, sim: Simulation, path: Offset, action: Locomotion, speed: float) -> None:
        height = action.height_override or sim.robot.height
        extension = min(max(action.extension, 0.7), 2.0)
        if self.pattern is None:
            gait = Gait(speed, sim.robot.height - height, _SWING_M * (extension - 1))
            if sim.robot.biped:
                gait = attrs.evolve(gait, lift=max(gait.lift, -0.005) * 0.7)
            walk(sim, path, gait)
        else:
            speed *= TURN_RADIUS_M if path.turn else 1
            tread = Tread(height, speed, 0.04 * extension, self.pattern)
            step_to(sim, sim.pose.moved(*path), tread)
