"""The whole `forkenv blame` command on 100 runs with a planted mistake, and on 100 without.

Run it with `make blame-trials`. Each run gives the agent other dice. The even sweep beside it is
given every advantage: the fewest episodes a step with which Fisher's exact test, corrected for the
number of steps, names the step 95 times in 100 at this agent's true rates.
"""

import contextlib
import functools
import io
import json
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path

from scipy.stats import fisher_exact

from forkenv.cli import forkenv
from support import write
from support.bench import Report
from support.planted import PACES, record

RUNS = int(os.environ.get("RUNS", 100))
LAST = PACES - 1
AGENT = """
import attrs
from support.planted import noisy

def agent(observation, briefing, step):
    return noisy(observation, attrs.evolve(briefing, seed=briefing.seed * 1000 + {}), step)
"""


def blame(number, mistake_at):
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        record(Path(scratch), mistake_at, seed=number)
        write(Path("agent.py"), AGENT.format(number))
        printed = io.StringIO()
        with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(io.StringIO()):
            forkenv(["blame", "run", "--agent", "agent.py:agent", "--workers", "1", "--json"])
    found = json.loads(printed.getvalue())
    print(f"run {number}: planted {mistake_at}, blamed {found['step']}", file=sys.stderr)
    return found["step"], len(found["episodes"])


def true_rate(step):
    """It must keep the key at every pace, and at the last one also remember to take it."""
    return 0.95 ** (LAST - step) * 0.75


@functools.cache
def p_value(before, after, n):
    return fisher_exact([[before, n - before], [after, n - after]], "greater").pvalue


def share_named_by_sweep(n, rounds=2000):
    dice, right = random.Random(0), 0
    for _ in range(rounds):
        mistake = dice.randint(1, LAST)
        rates = [true_rate(step) if step < mistake else 0 for step in range(PACES)]
        wins = [sum(dice.random() < rate for _ in range(n)) for rate in rates]
        p, step = min((p_value(wins[s - 1], wins[s], n), s) for s in range(1, PACES))
        right += step == mistake and p <= 0.05 / LAST
    return right / rounds


planted = [(number % LAST + 1, *blame(number, number % LAST + 1)) for number in range(RUNS)]
clean = [blame(RUNS + number, None) for number in range(RUNS)]
n = next(n for n in range(1, 100) if share_named_by_sweep(n) >= 0.95)
spent = [episodes for _, _, episodes in planted]

report = Report(f"Blame, on {RUNS} runs of {LAST} steps each way")
right = sum(mistake == named for mistake, named, _ in planted)
report.add("planted mistakes named, in 100", 100 * right / RUNS, at_least=95)
report.add(
    "episodes / those of the smallest even sweep that does as well",
    statistics.fmean(spent) / (n * PACES),
    f"{statistics.fmean(spent):.0f} on average, at most {max(spent)}, vs {n} x {PACES}",
    at_most=0.5,
)
false = sum(named is not None for named, _ in clean)
cost = f"{statistics.fmean(episodes for _, episodes in clean):.0f} episodes on average"
report.add("runs blamed without a mistake, in 100", 100 * false / RUNS, cost, at_most=5)
report.print()
