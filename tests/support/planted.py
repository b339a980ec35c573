"""Runs with one irreversible mistake, and an agent that slips now and then, for `forkenv blame`."""

import random

from forkenv import from_config, load_run
from support import write

LEDGE = """
[environment]
driver = "memory-structured"

[environment.options]
state = { at = 0, has_key = true, tiredness = 0 }

[environment.options.actions.walk]
effects = [{ add = "at", value = 1 }]

[environment.options.actions.drop_key]
effects = [{ set = "has_key", value = false }, { add = "at", value = 1 }]

[environment.options.actions.sprint]
effects = [{ add = "at", value = 1 }, { add = "tiredness", value = 40 }]

[environment.options.actions.trip]
effects = [{ add = "at", value = 1 }, { add = "tiredness", value = 5 }]

[task]
id = "ledge"
instruction = "Carry the key 12 paces."
max_steps = 40
verify = [
    { type = "state", path = "has_key", equals = true },
    { type = "state", path = "at", equals = 12 },
]
measure = [{ name = "tiredness", type = "state", path = "tiredness" }]
"""
PACES = 12


def noisy(observation, briefing, step):
    """It drops the key at one pace in twenty, and forgets the last pace one time in five."""
    dice = random.Random(f"{briefing.seed} {step}").random()
    at = observation["structured"]["at"]
    if at >= PACES or (at == PACES - 1 and dice > 0.8):
        return None
    if dice < 0.05:
        return {"type": "drop_key"}
    return {"type": "trip" if dice < 0.4 else "walk"}


def record(folder, mistake_at=None, mistake="drop_key", seed=0):
    """A run that stops one pace short, and so fails even without a mistake."""
    with from_config(write(folder / "ledge.toml", LEDGE), out=folder / "run") as env:
        env.reset(seed)
        for step in range(1, PACES):
            env.step({"type": mistake if step == mistake_at else "walk"}, notes={"text": str(step)})
        env.finish()
    return load_run(env.run_dir)
