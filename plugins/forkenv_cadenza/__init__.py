"""Unitree's Go1 and G1 in MuJoCo: the `cadenza` driver, and Cadenza's Gym-style API over it."""

from forkenv_cadenza.adapter import CustomEnv, GymAdapter, RobotCheckpoint
from forkenv_cadenza.scene import Scene
from forkenv_cadenza.values import ActionCall, Observation

__all__ = ["ActionCall", "CustomEnv", "GymAdapter", "Observation", "RobotCheckpoint", "Scene"]
