"""What a world came to just after it was saved, if that differs from what its step recorded.

A desktop program may still have a timer pending when its step returns, such as one that updates a
status bar. That timer fires in a restored world too, perhaps before the proof has looked. So the
original is watched until it rests, while the agent thinks, and a proof accepts either snapshot.
"""

from __future__ import annotations

import json
from pathlib import Path

from forkenv.contract.frame import Frame
from forkenv.contract.records import Snapshot
from forkenv.contract.values import SCREENS, Covered
from forkenv.plumbing.codec import PLAIN
from forkenv.proof.comparison import Comparison
from forkenv.world.live import LiveWorld

_FILE = "at-rest.json"


def watch(world: LiveWorld, recorded: Snapshot, checkpoint: Path) -> None:
    later = world.snapshot(world.wait_for_rest(patient=True))
    if not (later.is_at_rest and Comparison.of(recorded, later, world.volatile()).differs):
        return
    observation = dict(later.observation)
    for name in observation.keys() & SCREENS:
        (checkpoint / f"at-rest-{name}.png").write_bytes(observation[name].png())
        observation[name] = None
    plain = [observation, later.state, later.covered.regions, later.covered.blanked]
    (checkpoint / _FILE).write_text(json.dumps(PLAIN.encode(plain)))


def read(checkpoint: Path) -> Snapshot | None:
    if not (checkpoint / _FILE).exists():
        return None
    plain = json.loads((checkpoint / _FILE).read_text())
    observation, state, regions, blanked = PLAIN.decode(plain)
    for name in observation.keys() & SCREENS:
        observation[name] = Frame.from_png((checkpoint / f"at-rest-{name}.png").read_bytes())
    return Snapshot(observation, state, covered=Covered(tuple(map(tuple, regions)), blanked))
