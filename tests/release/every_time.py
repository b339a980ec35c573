"""Play each desktop application's known solution many times, with default options.

Each round starts from a reset and ends with Enter in a dialog, after which the verifier reads the
saved file. The exit status is 1 if any round failed.
"""

import argparse
import contextlib
import os
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

from forkenv import ForkenvError, spawn
from forkenv.kit import positive, table
from support.desktops import NAMES, application, editor_in_a_vm, solve

ROWS = [f"{place}-{name}" for place in ("x11", "gvisor") for name in NAMES] + ["qemu-editor"]
HEADER = ("where", "application", "passed", "quiet steps", "median step", "load", "took")


def environment(place, name):
    if place == "qemu":
        return editor_in_a_vm()
    if place == "gvisor":
        return application(name, machine="gvisor", restore="native")
    return application(name)


def play(row, rounds):
    """Returns how many rounds passed, and the row's cells."""
    place, name = row.split("-")
    outcomes, loads, started = [], [], time.monotonic()
    with environment(place, name) as env:
        for number in range(1, rounds + 1):
            try:
                outcomes.append(solve(env))
                said = "passed" if outcomes[-1].passed else "FAILED"
                said += f" ({', '.join(outcomes[-1].settlings)})"
            except ForkenvError as error:
                said = f"FAILED: {error}"
            loads.append(os.getloadavg()[0])
            print(f"{row} {number}: {said}", file=sys.stderr, flush=True)
    passed = sum(outcome.passed for outcome in outcomes)
    settlings = [word for outcome in outcomes for word in outcome.settlings]
    seconds = [step for outcome in outcomes for step in outcome.step_seconds]
    return passed, (
        place,
        name,
        f"{passed} of {rounds}",
        f"{settlings.count('quiet')} of {len(settlings)}",
        f"{statistics.median(seconds):.2f} s" if seconds else "",
        f"{statistics.median(loads):.1f}",
        f"{time.monotonic() - started:.0f} s",
    )


@contextlib.contextmanager
def every_core_busy():
    hogs = [spawn([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: {' '.join(ROWS)}")
    parser.add_argument("--rounds", type=positive(int), default=30)
    parser.add_argument(
        "--load",
        choices=["idle", "busy"],
        default="idle",
        help="busy keeps a program spinning on every core; idle adds nothing",
    )
    parser.add_argument("--jobs", type=positive(int), default=1, help="rows to play side by side")
    arguments = parser.parse_args()
    rows, rounds = arguments.rows or ROWS, arguments.rounds
    if unknown := set(rows) - set(ROWS):
        parser.error(f"there is no row {min(unknown)}; choose from {', '.join(ROWS)}")
    load = every_core_busy() if arguments.load == "busy" else contextlib.nullcontext()
    with load, ProcessPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(play, rows, [rounds] * len(rows)))
    print(table([HEADER, *(cells for _, cells in results)]))
    print(f"Load is the median of the one-minute load average, on {os.cpu_count()} cores.")
    return 0 if all(passed == rounds for passed, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
