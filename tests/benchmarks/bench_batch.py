"""`forkenv batch`, timed as whole commands, start-up included.

A CPU-bound episode is the market task with an agent that computes for about 0.1 s a turn. The
ceiling beside it is the same sum in one bare Python process and in two, which shows what the
machine's second core is worth.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from support import EXAMPLES, command, write
from support.bench import Report, timed

THINK = "sum(n * n for n in range(2_000_000))"
numbers = itertools.count()


def batch(seeds, workers, *more):
    words = ["batch", EXAMPLES / "memory/market.toml", "--condition", "control", "--seeds", seeds]
    words += ["--workers", workers, "--out", f"out-{next(numbers)}", *more]
    return timed(lambda: command("forkenv", *words).check_returncode())


def bare(processes):
    words = [sys.executable, "-c", f"for _ in range({40 // processes}): {THINK}"]
    return timed(
        lambda: [child.wait() for child in [subprocess.Popen(words) for _ in range(processes)]]
    )


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    write(
        Path("slow.py"),
        f"def agent(_, step, briefing): {THINK}; return briefing.solution[step : step + 1] or None",
    )
    report = Report("Batches")
    slow = "--agent", "slow:agent"
    speedup = statistics.median(batch(40, 1, *slow) / batch(40, 2, *slow) for _ in range(3))
    report.add(
        "2 workers, times faster than 1", speedup, f"ceiling {bare(1) / bare(2):.2f}", at_least=1.7
    )
    small, large = batch(100, 2), batch(1000, 2)
    report.add(
        "time for 1,000 episodes / for 100",
        large / small,
        f"{large:.1f} s vs {small:.1f} s",
        at_most=10,
    )
    report.print()
