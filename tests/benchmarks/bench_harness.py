"""What saving each call adds for an installed agent whose model takes 5 s.

Each agent of examples/harness plays its ten commands against a loopback model, once with every
call saved and once with nothing recorded. A call is the time from one request to the next, and the
figure is the difference of the medians, as a share of the model's time. It needs `make agents`.
"""

import itertools
import statistics
import tempfile
import time

from forkenv import from_config, list_tasks, play
from support import EXAMPLES
from support.bench import Report, ms
from support.three_apis import three_apis

MODEL_S = 5


def call_s(task, **recording):
    asked_at = []

    def count(results):
        asked_at.append(time.perf_counter())
        time.sleep(MODEL_S)
        return f"echo {len(results) + 1} >> log" if len(results) < 10 else None

    with three_apis(count) as server:
        overrides = {"agent": {"base_url": server.url}}
        with from_config(EXAMPLES / "harness", task, overrides, **recording) as env:
            assert play(env).passed
    return statistics.median(b - a for a, b in itertools.pairwise(asked_at))


if __name__ == "__main__":
    report = Report("Installed agents")
    for task in list_tasks(EXAMPLES / "harness"):
        with tempfile.TemporaryDirectory() as out:
            saved, unsaved = call_s(task, out=out), call_s(task, record=False)
        added = (saved - unsaved) / MODEL_S
        report.add(f"{task}: what a save adds", added, ms(saved, unsaved), at_most=0.1)
    report.print()
