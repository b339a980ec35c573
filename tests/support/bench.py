"""What the benchmarks share: interleaved timing, and a table of figures beside their targets."""

import statistics
import time

from forkenv.kit import table


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def compare(ours, peer, rounds, before=lambda: None):
    """(Median of ours / peer, our median, the peer's), timed in turns so that both share the noise.

    `before` runs, untimed, ahead of each call.
    """
    pairs = []
    for index in range(rounds + 2):
        seconds = {}
        for work in (ours, peer) if index % 2 else (peer, ours):
            before()
            seconds[work] = timed(work)
        pairs.append((seconds[ours], seconds[peer]))
    warm = pairs[2:]
    return (
        statistics.median(a / b for a, b in warm),
        statistics.median(a for a, _ in warm),
        statistics.median(b for _, b in warm),
    )


def ms(*seconds):
    return " vs ".join(
        f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s" for value in seconds
    )


class Report:
    def __init__(self, title):
        self.title = title
        self.rows = [("work", "measured", "target", "", "detail")]

    def add(self, work, value, detail="", *, at_most=None, at_least=None):
        target, met = "", ""
        if at_most is not None:
            target, met = f"<= {at_most}", "met" if value <= at_most else "MISSED"
        if at_least is not None:
            target, met = f">= {at_least}", "met" if value >= at_least else "MISSED"
        self.rows.append(
            (work, f"{value:.3g}" if value < 1000 else f"{value:.0f}", target, met, detail)
        )

    def print(self):
        print(f"\n{self.title}\n{table(self.rows)}", flush=True)
