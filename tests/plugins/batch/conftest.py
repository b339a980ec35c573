import pytest

from support import write

AGENT = """
import os, pathlib, signal, time

def shop(observation, briefing, step):
    trap = pathlib.Path(f"trap-{briefing.seed}")
    if step == 1:
        try:  # Two episodes may have this seed, and only one springs the trap.
            sprung = trap.replace(trap.with_suffix(".sprung"))
        except FileNotFoundError:
            pass
        else:
            exec(sprung.read_text())
    seen = observation["structured"]
    if len(seen["basket"]) < 3:
        cheapest = min(seen["prices"], key=seen["prices"].get)
        return {"type": "buy", "item": cheapest if briefing.seed % 2 else "apple"}
    return None if seen["paid"] else {"type": "pay"}
"""


@pytest.fixture(autouse=True)
def _agent(tmp_path):
    """`agent:shop` believes prices on odd seeds, and runs the file trap-SEED once, if any."""
    write(tmp_path / "agent.py", AGENT)
