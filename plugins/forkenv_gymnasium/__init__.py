"""Any manifest as a `gymnasium.Env`. Importing this registers the id "forkenv/Task-v0"."""

import gymnasium

from forkenv_gymnasium import shared_memory
from forkenv_gymnasium.env import GymnasiumEnv

gymnasium.register("forkenv/Task-v0", "forkenv_gymnasium:GymnasiumEnv")
shared_memory.register()

__all__ = ["GymnasiumEnv"]
