"""`forkenv view` on a batch of 5,000 episodes, timed as a whole command, start-up included.

The peer is reading the same runs with `load_run` in one process, which no page can do without.
"""

import os
import tempfile
from pathlib import Path

from forkenv import load_run
from support import EXAMPLES, command
from support.bench import Report, timed
from support.tabs import open_tab

EPISODES = int(os.environ.get("EPISODES", 5000))


def forkenv(*words):
    ran = command("forkenv", *words, timeout=None)
    assert ran.returncode < 2, ran.stderr


def read_every_step(batch):
    for folder in (batch / "runs").iterdir():
        run = load_run(folder)
        assert not run.problems() and all(step.observation and step.state for step in run.steps)


def measure(batch):
    report, page = Report(f"The viewer, {EPISODES} episodes"), batch / "view.html"
    first, again = (timed(lambda: forkenv("view", batch)) for _ in range(2))
    reading = timed(lambda: read_every_step(batch))
    shelved = sum(file.stat().st_size for file in (batch / "view_runs").iterdir())
    report.add("the page, MB", page.stat().st_size / 1e6, f"{shelved / 1e6:.1f} MB more on demand")
    report.add("writing / reading the runs", first / reading, f"{first:.1f} s vs {reading:.1f} s")
    report.add("again / reading the runs", again / reading, f"{again:.1f} s vs {reading:.1f} s")
    with open_tab("chromium", batch) as tab:
        report.add("opening in Chromium, s", timed(lambda: tab.open(page)))
    report.print()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        words = ["--agent", EXAMPLES / "shopper.py:cheapest", "--seeds", EPISODES // 2]
        forkenv("batch", EXAMPLES / "memory/market.toml", *words, "--out", Path(scratch, "batch"))
        measure(Path(scratch, "batch"))
