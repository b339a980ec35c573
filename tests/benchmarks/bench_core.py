"""The engine's own costs, on the in-memory drivers.

Overhead is a step's median less that of calling the driver's `act` and `observe` directly. Import
times are medians of ratios between fresh interpreters, taken in turns. A resume is timed from
`load_run` until the restored environment is closed.
"""

import gc
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from forkenv import from_config, load_run
from support import EXAMPLES, counter
from support.bench import Report, compare, ms, timed

ENDLESS = {"task": {"max_steps": None}}
TRADES = [{"type": "buy", "item": "apple"}, {"type": "put_back", "item": "apple"}]


def resident_mb():
    gc.collect()
    return psutil.Process().memory_info().rss / 2**20


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def overhead(report):
    for task, actions in (
        ("market", TRADES),
        ("signup", [{"type": "fill", "id": "none", "text": "a"}]),
    ):
        observed = {"environment": {"observe": ["structured"]}}
        with from_config(
            EXAMPLES / f"memory/{task}.toml", None, ENDLESS | observed, fast_io=True, record=False
        ) as env:
            env.reset(0)
            driver, lowered = env.world.driver, env._plan.actions.parse(actions)
            acting, looking = ([None], [("structured",)]) if task == "market" else ([], [])

            def directly(driver=driver, lowered=lowered, acting=acting, looking=looking):
                for action in lowered:
                    driver.act(action.lowered, *acting)
                    driver.observe(*looking)

            def stepping(env=env, actions=actions):
                for action in actions:
                    env.step(action)

            _, ours, bare = compare(stepping, directly, 3000)
        extra = (ours - bare) / len(actions) * 1e6
        report.add(
            f"overhead of an unrecorded step, us ({task})", extra, ms(ours, bare), at_most=100
        )


def importing(report):
    def seconds(statement):
        script = (
            f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        )
        return float(subprocess.check_output([sys.executable, "-c", script]))

    peer = "import pluggy, attrs, cattrs, tomli"
    for statement, target in (("import forkenv", 1.5), ("from forkenv import from_config", None)):
        pairs = [(seconds(statement), seconds(peer)) for _ in range(21)]
        ratio = statistics.median(ours / theirs for ours, theirs in pairs)
        medians = map(statistics.median, zip(*pairs, strict=True))
        report.add(f"{statement} / its four libraries", ratio, ms(*medians), at_most=target)


def long_runs(report):
    for steps in (100, 10_000):
        with from_config(
            EXAMPLES / "memory/notes.toml", None, ENDLESS, fast_io=True, record=True, out=str(steps)
        ) as env:
            env.reset(0)
            for step in range(steps):
                env.step({"type": "click", "x": 90, "y": 138} if step % 7 == 0 else [])
                if step == steps // 10:
                    early = resident_mb()
            growth = resident_mb() - early
    report.add("memory growth from step 1,000 to 10,000, MB", growth, at_most=2)
    report.add(
        "frames stored for 3 distinct screens", len(list(Path("10000").rglob("*.png"))), at_most=3
    )

    def resume(steps):
        return lambda: load_run(str(steps)).resume(steps * 9 // 10)[0].close()

    ratio, *costs = compare(resume(10_000), resume(100), 31)
    report.add("resume step 9,000 of 10,000 / 90 of 100", ratio, ms(*costs), at_most=2)
    opened = []
    sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
    seconds = timed(lambda: load_run("10000").steps[9000].state)
    report.add(
        "frames read to open a run", sum("frame" in name for name in opened), ms(seconds), at_most=0
    )


def cycles(report, folder):
    with counter.make(folder, fast_io=True, out="cycles") as env:
        env.reset(0)
        for cycle in range(10_000):
            with env.checkpoint() as point:
                env.restore(point)
            if cycle == 1000:
                memory, disk = resident_mb(), size_of(folder / "tmp") + size_of("cycles")
        what = "growth over 9,000 cycles of checkpoint, restore, release"
        report.add(f"memory {what}, MB", resident_mb() - memory, at_most=2)
        report.add(
            f"disk {what}, bytes", size_of(folder / "tmp") + size_of("cycles") - disk, at_most=0
        )


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.mkdir("tmp")
    tempfile.tempdir = f"{scratch}/tmp"
    report = Report("Core")
    overhead(report)
    importing(report)
    cycles(report, Path(scratch))
    long_runs(report)
    report.print()
