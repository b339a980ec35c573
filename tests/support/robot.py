"""Scenes and measurements that the robots' tests and their benchmark share."""

import math
import random

from forkenv_cadenza import ActionCall, Scene, arm

ROBOTS = ("go1", "g1")
TOLERANCE = {"go1": 0.05, "g1": 0.08}
STEP_HEIGHT = {"go1": 0.06, "g1": 0.04}
DIRECTIONS = {
    "walk_forward": (1, 0, 0),
    "trot_forward": (1, 0, 0),
    "crawl_forward": (1, 0, 0),
    "pace_forward": (1, 0, 0),
    "bound_forward": (1, 0, 0),
    "walk_backward": (-1, 0, 0),
    "side_step_left": (0, 1, 0),
    "side_step_right": (0, -1, 0),
    "turn_left": (0, 0, 1),
    "turn_right": (0, 0, -1),
    "precision_turn_left": (0, 0, 1),
    "precision_turn_right": (0, 0, -1),
}


def going(name, amount, **fields):
    return ActionCall(
        name, **{"rotation_rad" if "turn" in name else "distance_m": amount}, **fields
    )


def yaw_of(observation):
    w, x, y, z = observation.qpos[3:7]
    return math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def miss(call, before, after):
    """The metres and radians from where `call` should have ended, judged from `qpos` alone."""
    amount = (call.distance_m or call.rotation_rad) * call.repeat
    forward, left, turn = (amount * part for part in DIRECTIONS[call.action_name])
    yaw = yaw_of(before)
    x = before.qpos[0] - forward * math.cos(yaw) + left * math.sin(yaw)
    y = before.qpos[1] - forward * math.sin(yaw) - left * math.cos(yaw)
    turned_wrong = math.remainder(yaw_of(after) - yaw - turn, math.tau)
    return math.dist((x, y), after.qpos[:2]), abs(turned_wrong)


def upright(observation):
    return max(abs(observation.rpy[:2])) < 0.25 and all(observation.foot_contacts)


def platform(ahead, height):
    return Scene().add_box((-ahead - 2, 0, height / 2), (2, 1.5, height / 2))


def ramp(ahead, length=1.5, degrees=12):
    """A ramp from the floor up to a platform. Returns it, the distance to its top, and its rise."""
    angle, thickness = math.radians(degrees), 0.05
    run, rise = length * math.cos(angle), length * math.sin(angle)
    x = -ahead - run / 2 - thickness * math.sin(angle)
    centre = (x, 0, rise / 2 - thickness * math.cos(angle))
    scene = platform(ahead + run, rise).add_slope(centre, (length / 2, 1.5, thickness), degrees)
    return scene, ahead + run, rise


def pick_and_place(seed):
    """Move a box or a ball between two random places on the table. Returns how far off it lies."""
    dice, scene = random.Random(seed), Scene()

    def somewhere():
        return dice.uniform(0.3, 0.65), dice.uniform(-0.35, 0.35)

    start, end = somewhere(), somewhere()
    size = [dice.uniform(0.012, 0.035) for _ in range(3)]
    z = 0.4 + size[2]
    if seed % 5:
        scene.add_slope((*start, z), size, dice.uniform(-180, 180), axis=(0, 0, 1), fixed=False)
    else:
        scene.add_sphere((*start, z), size[2], fixed=False)
    seen = [coordinate + dice.uniform(-0.005, 0.005) for coordinate in (*start, z)]
    robot = arm(scene=scene)
    robot.run([robot.pick(seen), robot.place(*end, z), robot.home()], headless=True)
    return math.dist(robot.observation["objects"][0]["pos"], (*end, z))
