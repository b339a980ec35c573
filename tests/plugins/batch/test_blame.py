import collections
import json
import random
import signal
import statistics
import subprocess
import sys

import pytest

from forkenv import from_config, load_run, play
from forkenv_batch.blame.search import Search
from forkenv_batch.blame.sign_test import SignTest
from support import EXAMPLES, alive, command, descendants, eventually, write
from support.planted import record

NOISY = "support.planted:noisy"


def blame(*words, agent=NOISY):
    ran = command("forkenv", "blame", "run", "--agent", agent, "--out", "out", "--json", *words)
    return ran.returncode, json.loads(ran.stdout) if ran.stdout else ran.stderr


def simulate(rate_at, seed, last=12, errors=0.0):
    """The finding and its cost, where an episode is a coin with each step's rate."""
    dice, played = random.Random(seed), []

    def episodes(steps):
        played.extend(steps)
        return [None if dice.random() < errors else dice.random() < rate_at(s) for s in steps]

    return Search(range(last + 1), episodes, budget=50 * last // 2).run(), len(played)


@pytest.mark.parametrize(
    ("before", "after", "errors"),
    [
        (lambda step: 0.4, 0, 0),
        (lambda step: 0.9 ** (13 - step), 0, 0),
        (lambda step: 0.8, 0.15, 0),
        (lambda step: 0.6, 0, 0.2),
    ],
    ids=["level", "rising", "recoverable", "errors"],
)
def test_a_planted_fall_is_named_95_times_in_100(before, after, errors):
    right, costs = 0, []
    for seed in range(100):
        mistake = seed % 12 + 1
        finding, cost = simulate(
            lambda step, m=mistake: before(step) if step < m else after, seed, errors=errors
        )
        right += finding.reason == "fall" and finding.between == (mistake - 1, mistake)
        costs.append(cost)
    assert right >= 95
    assert max(costs) <= 50 * 12 / 2 and statistics.fmean(costs) < 100


@pytest.mark.parametrize("rate_at", [lambda _: 0.5, lambda _: 0.1, lambda step: 0.2 + step / 20])
def test_without_a_fall_at_most_5_in_100_are_blamed(rate_at):
    assert sum(simulate(rate_at, seed)[0].reason == "fall" for seed in range(100)) <= 5


def test_trials_keep_their_error_rate_though_each_pair_is_looked_at():
    dice, fooled = random.Random(0), 0
    for _ in range(1000):
        trials = [SignTest.numbered(number) for number in (1, 2, 3)]
        for trial in trials * 100:
            trial.bet(0.3, dice.random(), dice.random())
            if trial.is_significant:
                fooled += 1
                break
    assert 5 < fooled <= 50


def test_a_step_that_only_gives_errors_is_not_blamed_and_widens_the_answer():
    def episodes(steps):
        return [None if step == 5 else step < 6 for step in steps]

    assert Search(range(10), episodes, 200).run().between == (4, 6)
    assert Search(range(3), lambda steps: [None] * len(steps), 200).run().reason == "errors"


def test_the_command_names_the_step_with_history_and_errors_are_no_failures(tmp_path):
    record(tmp_path, mistake_at=7)
    source = """
        from support.planted import noisy

        def agent(observation, briefing, step):
            print("thinking")
            told = [turn.notes.get("text") for turn in briefing.history[1:]]
            assert told == [str(n) for n in range(1, briefing.step + 1)]
            if briefing.seed % 5 == 1:
                raise OSError("no network")
            return noisy(observation, briefing, step)
    """
    write(tmp_path / "flaky.py", source)
    status, found = blame(agent="flaky:agent")
    assert (status, found["step"], found["p_value"] <= 0.05) == (0, 7, True)
    assert found == json.loads((tmp_path / "out/blame.json").read_text()) | {
        "blame_dir": str(tmp_path / "out")
    }
    errors = {one["error"].split(": ")[-1] for one in found["episodes"] if one["error"]}
    assert errors == {"no network"}
    before, after = found["rates"][6:8]
    values = [one["value"] for one in found["episodes"] if one["step"] == 6 and not one["error"]]
    assert before["rate"] == statistics.fmean(values) and before["errors"] > 0
    assert (after["rate"], after["interval"][1] < before["rate"]) == (0, True)
    spent = collections.Counter(one["step"] for one in found["episodes"])
    assert {step for step, _ in spent.most_common(2)} == {6, 7}
    assert load_run(tmp_path / "out" / found["episodes"][3]["run_dir"]).parent.step == 3

    words = ["blame", "run", "--agent", "flaky:agent", "--out", "out"]
    assert "Step 7 lost the run" in command("forkenv", *words).stdout


def test_a_measure_takes_the_place_of_success(tmp_path):
    record(tmp_path, mistake_at=4, mistake="sprint")
    _, found = blame("--measure", "tiredness", "--lower-is-better")
    assert found["step"] == 4
    assert found["rates"][4]["interval"][0] > found["rates"][3]["interval"][1]
    assert blame()[1]["step"] is None
    status, said = blame("--measure", "tirednes")
    assert (status, 'Did you mean "tiredness"' in said) == (2, True)


@pytest.mark.slow
def test_after_ctrl_c_it_goes_on_and_plays_nothing_twice(tmp_path):
    record(tmp_path, mistake_at=3)
    source = """
        import os, time
        from support.planted import noisy

        def agent(observation, briefing, step):
            while briefing.seed >= 36 and os.path.exists("hold"):
                open("held", "w").close()
                time.sleep(0.05)
            return noisy(observation, briefing, step)
    """
    write(tmp_path / "slow.py", source)
    write(tmp_path / "hold", "")
    words = [sys.executable, "-m", "forkenv", "blame", "run", "--agent", "slow:agent", "--out=out"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as owner:
        eventually((tmp_path / "held").exists, 120)
        family = descendants(owner.pid)
        owner.send_signal(signal.SIGINT)
        assert "Traceback" not in owner.stderr.read()
    assert (owner.returncode, alive(family)) == (130, [])
    kept = {file: file.stat().st_mtime_ns for file in tmp_path.glob("out/outcomes/*.json")}
    (tmp_path / "hold").unlink()
    _, found = blame(agent="slow:agent")
    assert (found["step"], len(kept) >= 12) == (3, True)
    assert kept == {file: file.stat().st_mtime_ns for file in kept}
    assert blame("--out", "straight")[1]["rates"] == found["rates"]


@pytest.mark.slow
def test_blame_names_the_actor_whose_turn_lost_the_run():
    with from_config(EXAMPLES / "negotiation", out="run") as env:
        env.reset(0)
        for amount in (60, 135, 150):  # The buyer's second offer is more than was asked.
            env.step({"type": "offer", "amount": amount})
        assert not play(env).passed
    ran = command("forkenv", "blame", "run", "--workers", 1)
    assert "Step 3, by buyer, lost the run" in ran.stdout, ran.stdout + ran.stderr
    assert "seller: offer amount=135" in ran.stdout
