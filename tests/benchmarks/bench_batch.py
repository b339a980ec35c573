"""`forkenv batch`, timed as whole commands, start-up included.

A CPU-bound episode is the market task with an agent that computes for about 0.1 s a turn. The
ceiling beside it is the same sum in one bare Python process and in two, which shows what the
machine's second core is worth.

What the batch itself costs is shown on episodes that take almost no time. The peer is the script
that one would write instead: a `multiprocessing.Pool` that plays and records the same episodes,
with no retries, time limits, summary or CSV.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from support import EXAMPLES, command, write
from support.bench import Report, compare, ms, timed

THINK = "sum(n * n for n in range(2_000_000))"
POOL = f"""
import multiprocessing
from forkenv import from_config, play

def episode(seed):
    with from_config({str(EXAMPLES / "memory/market.toml")!r}, out=f"{{folder}}/{{seed}}") as env:
        env.reset(seed)
        return play(env).passed

with multiprocessing.Pool(2) as pool:
    assert len(pool.map(episode, range(1000))) == 1000
"""
numbers = itertools.count()


def batch(seeds, workers, *more):
    words = ["batch", EXAMPLES / "memory/market.toml", "--condition", "control", "--seeds", seeds]
    words += ["--workers", workers, "--out", f"out-{next(numbers)}", *more]
    return timed(lambda: command("forkenv", *words).check_returncode())


def plain_pool():
    script = f"folder = 'out-{next(numbers)}'{POOL}"
    return timed(lambda: subprocess.run([sys.executable, "-c", script], check=True))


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
    ratio, *costs = compare(lambda: batch(1000, 2), plain_pool, 3)
    report.add("1,000 short episodes / a plain Pool", ratio, ms(*costs))
    report.print()
