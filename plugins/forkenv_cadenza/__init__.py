"""Unitree's Go1 and G1 and a six-axis arm in MuJoCo, with the API of Cadenza's SDK."""

from forkenv_cadenza.adapter import CustomEnv, GymAdapter, RobotCheckpoint
from forkenv_cadenza.manipulator.adapter import Arm, arm
from forkenv_cadenza.scene import Scene
from forkenv_cadenza.values import ActionCall, Observation

__all__ = [
    "ActionCall",
    "Arm",
    "CustomEnv",
    "GymAdapter",
    "Observation",
    "RobotCheckpoint",
    "Scene",
    "arm",
]
