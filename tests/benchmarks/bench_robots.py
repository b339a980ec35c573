"""How well and how fast the robots move.

Error and falls: one chain of seeded random actions on flat ground, each ending at a stand. Nine in
ten walk, side-step or turn, and the rest are drawn from the robot's postures. An error is the
distance from the commanded pose, worked out here from `qpos`.

Ramp and step: the start is a random distance away. A trial passes if the action says ok, and the
robot stands upright on top.

Rate: simulated time per CPU second of whole `GymAdapter.step` calls, observation included, over
that of bare `mj_step` on the same model. The bare side replays the joint targets of a recorded
walk, with only the `mj_step` calls timed, so it meets the same contacts. The two take turns.

Restore is timed against one of those bare steps.

Camera: ours, with the trip to its process, against `mujoco.Renderer` on the same GL. Both give
colours and depths of the same scene, with the same floor and roundness, and with no shadows,
reflections or antialiasing. A second row, with no target, gives what those three would cost.
"""

import argparse
import copy
import os
import random
import statistics
import time

os.environ.setdefault("MUJOCO_GL", "osmesa")

import mujoco
import numpy as np

from forkenv_cadenza import ActionCall, GymAdapter
from forkenv_cadenza.driver import Cadenza
from support.bench import Report, compare, ms
from support.robot import ROBOTS, STEP_HEIGHT, TOLERANCE, going, miss, platform, ramp, upright

MOVES = {
    "walk_forward": 1.5,
    "walk_backward": 1.0,
    "side_step_left": 0.5,
    "side_step_right": 0.5,
    "turn_left": 3.1,
    "turn_right": 3.1,
}
POSTURES = {
    "go1": ("stand", "stand_up", "sit", "lie_down", "jump"),
    "g1": ("stand", "stand_up", "sit", "crouch", "lift_left_hand", "lift_right_hand"),
}
TARGETS = {"go1": (0, 95, 0.5), "g1": (5, 90, 0.65)}


def random_move(dice):
    name = dice.choice(list(MOVES))
    return going(name, dice.uniform(0.1, MOVES[name]))


def chain(robot, count, dice):
    errors, falls, failures = [], 0, 0
    with GymAdapter(robot, headless=True) as env:
        before = env.reset()
        for _ in range(count):
            moves = dice.random() < 0.9
            call = random_move(dice) if moves else ActionCall(dice.choice(POSTURES[robot]))
            after, info = env.step(call)
            failures += not info["ok"]
            if moves:
                errors.append(miss(call, before, after))
            if info["reason"] == "fell":
                falls, after = falls + 1, env.reset()
            before = after
    return np.percentile(errors, 95, axis=0), falls, failures


def climbs(robot, scene, distance, rise):
    with GymAdapter(robot, headless=True, scene=scene) as env:
        start = env.reset()
        end, info = env.step(going("walk_forward", distance + 0.6))
    return info["ok"] and upright(end) and abs(end.pos[2] - start.pos[2] - rise) < 0.02


def bare_stepper(robot):
    """A function that gives the CPU seconds of one bare `mj_step`, and the step's length."""
    driver = Cadenza(robot=robot)
    driver.reset()
    sim, targets = driver._sim, []
    sim.hold("walking")
    start = sim.save()
    for _ in range(200):
        sim.policy.drive((0.5, 0, 0))
        targets.append(sim.data.ctrl.copy())
        sim.tick()
    substeps = round(0.02 / sim.model.opt.timestep)

    def seconds():
        sim.load(start)
        spent = 0
        for target in targets:
            sim.data.ctrl[:] = target
            began = time.thread_time()
            mujoco.mj_step(sim.model, sim.data, substeps)
            spent += time.thread_time() - began
        return spent / len(targets) / substeps

    return seconds, sim.model.opt.timestep


def speed(robot, dice):
    """The rate against bare stepping, real time's multiple, and a restore in bare steps."""
    bare, timestep = bare_stepper(robot)
    driver = Cadenza(robot=robot)
    driver.reset()
    point = driver.checkpoint()
    ours = theirs = simulated = 0
    restores = []
    with GymAdapter(robot, headless=True) as env:
        env.reset()
        for _ in range(40):
            call, began = random_move(dice), time.thread_time()
            elapsed = env.step(call)[1]["elapsed_s"]
            ours += time.thread_time() - began
            step = bare()
            theirs, simulated = theirs + step * elapsed / timestep, simulated + elapsed
            began = time.thread_time()
            for _ in range(50):
                driver.restore(point)
            restores.append((time.thread_time() - began) / 50 / step)
    return theirs / ours, simulated / ours, statistics.median(restores)


def camera(robot):
    driver = Cadenza(robot=robot, scene=ramp(1.0)[0], render_camera=True)
    driver.reset()
    sim = driver.simulation
    alike = copy.copy(sim.model)
    alike.vis.quality.shadowsize = alike.vis.quality.offsamples = 0
    alike.vis.quality.numslices, alike.vis.quality.numstacks = 16, 8
    alike.geom("floor").size = (1000, 1000, 250)
    timings = []
    for model in (alike, sim.model):
        with mujoco.Renderer(model, 224, 224) as renderer:
            for effect in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
                renderer.scene.flags[effect] = model is not alike

            def colours_and_depths():
                renderer.update_scene(sim.data, "forward")
                renderer.disable_depth_rendering()
                renderer.render()
                renderer.enable_depth_rendering()
                renderer.render()

            def ours():
                driver.observe(("camera", "depth"))

            timings.append(compare(ours, colours_and_depths, rounds=10))
    driver.close()
    return timings


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=1000)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for robot in ROBOTS:
        dice, report = random.Random(options.seed), Report(f"Robot {robot}")
        most_falls, least_percent, least_rate = TARGETS[robot]
        (metres, radians), falls, failures = chain(robot, options.actions, dice)
        report.add("error at the 95th percentile, m", metres, at_most=TOLERANCE[robot])
        report.add("error at the 95th percentile, rad", radians, at_most=TOLERANCE[robot])
        detail = f"{failures} not ok"
        report.add(f"falls in {options.actions} actions", falls, detail, at_most=most_falls)
        starts, height = [dice.uniform(0.5, 1) for _ in range(options.trials)], STEP_HEIGHT[robot]
        for name, courses in {
            "a 12 degree ramp": [ramp(ahead) for ahead in starts],
            f"a {height * 100:.0f} cm step": [(platform(x, height), x, height) for x in starts],
        }.items():
            passed = 100 * statistics.fmean(climbs(robot, *course) for course in courses)
            report.add(f"{name}, %", passed, f"{len(courses)} trials", at_least=least_percent)
        rate, real_time, restore = speed(robot, dice)
        detail = f"{real_time:.0f} times real time"
        report.add("rate / bare mj_step", rate, detail, at_least=least_rate)
        report.add("restore, in physics steps", restore, at_most=10)
        (ratio, *alike), (to_default, *default) = camera(robot)
        report.add("camera / mujoco.Renderer drawing the same", ratio, ms(*alike), at_most=1)
        report.add("camera / its default, which has shadows", to_default, ms(*default))
        report.print()


if __name__ == "__main__":
    main()
