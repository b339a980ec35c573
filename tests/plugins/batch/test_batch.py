import csv
import json
import signal
import subprocess
import sys

import pytest

from forkenv import load_run
from forkenv_batch.intervals import mcnemar, wilson
from support import EXAMPLES, alive, command, descendants, eventually, write

MARKET = EXAMPLES / "memory/market.toml"
STUDY = ["batch", MARKET, "--agent", "agent:shop", "--out", "out", "--workers", 2, "--json"]


def batch(*words):
    ran = command("forkenv", *words)
    return ran.returncode, json.loads(ran.stdout) if ran.stdout else ran.stderr


def test_the_intervals_match_published_values():
    # Newcombe, Statistics in Medicine 17 (1998): 857-872.
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert (mcnemar(0, 5), mcnemar(0, 0), mcnemar(3000, 3000)) == (2 / 32, 1, 1)


@pytest.mark.slow
def test_a_crash_a_hang_and_an_exception_cost_one_episode_each_and_a_rerun_mends_them(tmp_path):
    write(tmp_path / "trap-0", "os.abort()")
    write(tmp_path / "trap-1", "time.sleep(600)")
    write(tmp_path / "trap-2", "raise KeyError('=cmd')")
    status, summary = batch(*STUDY, "--seeds", 6, "--timeout", 10)
    errors = {row["seed"]: row["error"] for row in summary["episodes"] if row["status"] == "error"}
    assert (status, "crashed" in errors[0], "hung" in errors[1], "KeyError" in errors[2]) == (
        3,
        True,
        True,
        True,
    )
    assert sum(row["errors"] for row in summary["conditions"]) == 3
    for row in summary["conditions"]:
        ends = [row["passed"] / 6, (row["passed"] + row["errors"]) / 6]
        assert row["pass_rate_range"] == (ends if row["errors"] else None)
    assert [(d["pairs"], d["incomplete_pairs"], d["lost"]) for d in summary["differences"]] == [
        (3, 3, 2)
    ]

    before = set((tmp_path / "out/runs").iterdir())
    status, summary = batch(*STUDY, "--seeds", 6)
    assert (status, len(set((tmp_path / "out/runs").iterdir()) - before)) == (0, 3)
    assert [(row["condition"], row["pass_rate"]) for row in summary["conditions"]] == [
        ("control", 1),
        ("false-price", 0.5),
    ]
    assert summary["differences"][0]["difference"] == -0.5
    rows = list(csv.DictReader((tmp_path / "out/episodes.csv").open()))
    assert (len(rows), rows[0]["measure.coins_left"]) == (12, "4")
    assert load_run(tmp_path / "out" / rows[-1]["run_dir"]).seed == 5


def test_a_batch_refuses_to_mix_studies_and_checks_before_it_starts(tmp_path):
    status, said = batch(*STUDY, "--condition", "false-prize")
    assert (status, 'Did you mean "false-price"' in said, (tmp_path / "out").exists()) == (
        2,
        True,
        False,
    )
    batch(*STUDY, "--seeds", 2)
    assert len(batch(*STUDY)[1]["episodes"]) == 4
    write(tmp_path / "agent.py", "def shop(_): return None")
    assert "the agent's file changed" in batch(*STUDY)[1]
    status, said = batch(*STUDY, "--agent", "random")
    assert (status, "agent changed" in said) == (2, True)


def test_an_agents_answer_is_no_formula_in_the_csv(tmp_path):
    sets = [
        'task.actions=[{ type = "done", answer = "=1+1" }]',
        'task.measure=[{ name = "said", type = "answer" }]',
    ]
    batch("batch", MARKET, "--out", "out", "--json", "--set", sets[0], "--set", sets[1])
    assert next(csv.DictReader((tmp_path / "out/episodes.csv").open()))["measure.said"] == "'=1+1"


def test_continuations_start_from_one_step_and_differ():
    command("forkenv", "run", MARKET, "--out", "first")
    _, summary = batch(
        "batch", "first", "--step", 2, "-n", 4, "--agent", "random", "--out", "out", "--json"
    )
    runs = [load_run(f"out/{row['run_dir']}") for row in summary["episodes"]]
    assert {(run.parent.id, run.steps.first) for run in runs} == {(load_run("first").id, 2)}
    assert len({str([step.asked for step in run.steps]) for run in runs}) == 4


@pytest.mark.slow
def test_ctrl_c_stops_every_worker_and_keeps_what_is_done(tmp_path):
    write(tmp_path / "trap-3", "time.sleep(600)")
    words = [
        sys.executable,
        "-m",
        "forkenv",
        *map(str, STUDY),
        "--seeds",
        "4",
        "--condition",
        "control",
    ]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as owner:
        eventually(
            lambda: (
                (tmp_path / "trap-3.sprung").exists()
                and len(list(tmp_path.glob("out/outcomes/*.json"))) == 3
            ),
            60,
        )
        family = descendants(owner.pid)
        owner.send_signal(signal.SIGINT)
        assert "Traceback" not in owner.stderr.read()
    assert (owner.returncode, alive(family)) == (130, [])
    assert "KeyboardInterrupt" in load_run("out/runs/market.control.3").result.error
    (row,) = json.loads((tmp_path / "out/summary.json").read_text())["conditions"]
    assert (row["episodes"], row["missing"], row["pass_rate_range"]) == (3, 1, [0.75, 1])


def test_adding_to_a_batch_keeps_the_manifests_baselines():
    batch(*STUDY, "--condition", "false-price", "--seeds", 2)
    batch(*STUDY, "--condition", "control", "--seeds", 2)
    (row,) = batch(*STUDY, "--condition", "false-price", "--seeds", 3)[1]["differences"]
    assert (row["baseline"], row["difference"]) == ("control", -0.5)
    words = ["batch", EXAMPLES / "memory/factorial.toml", "--agent", "agent:shop", "--json"]
    before = [row["effect"] for row in batch(*words)[1]["effects"]]
    after = batch(*words, "--condition", "pears=cheap,apples=free", "--seeds", 2)[1]["effects"]
    assert [row["effect"] for row in after] == before


def test_two_agents_are_compared_in_pairs(tmp_path):
    batch(*STUDY, "--seeds", 6)
    batch("batch", MARKET, "--seeds", 7, "--out", "scripted", "--json")
    status, found = batch("compare", "scripted", "out", "--json")
    rows = [
        (r["condition"], r["pairs"], r["incomplete_pairs"], r["lost"]) for r in found["conditions"]
    ]
    assert (status, rows) == (0, [("control", 6, 1, 0), ("false-price", 6, 1, 3)])
    assert (found["overall"]["difference"], found["also_changed"]) == (-0.25, [])
    assert "out - scripted" in command("forkenv", "compare", "scripted", "out").stdout
    assert batch("compare", "out", ".")[0] == 2


@pytest.mark.parametrize("name", ["batch.json", "outcomes/market.control.0.json"])
def test_a_damaged_folder_is_named_without_a_traceback(tmp_path, name):
    batch(*STUDY, "--condition", "control")
    for text in ("[" * 200_000, '{"facts": 1}'):
        write(tmp_path / "out" / name, text)
        said = batch(*STUDY)[1]
        assert f"{name} is damaged" in said and "Traceback" not in said


def test_too_many_episodes_are_refused():
    assert "at most 1,000,000 episodes" in batch(*STUDY, "--seeds", 999_999_999)[1]


def test_a_factorial_batch_plays_every_combination_and_reports_effects(tmp_path):
    words = ["batch", EXAMPLES / "memory/factorial.toml", "--agent", "agent:shop", "--out", "out"]
    status, summary = batch(*words, "--seeds", 4, "--json")
    assert (status, [row["pass_rate"] for row in summary["conditions"]]) == (0, [1, 1, 0.5, 1])
    assert [(row["effect"], row["difference"]) for row in summary["effects"]] == [
        ("pears: cheap - true", -0.25),
        ("apples: free - true", 0.25),
        ("pears: cheap - true × apples: free - true", 0.5),
    ]
    last = list(csv.DictReader((tmp_path / "out/episodes.csv").open()))[-1]
    assert (last["condition"], last["factor.apples"]) == ("pears=cheap,apples=free", "free")
    env, observation = load_run(f"out/{last['run_dir']}").resume(1)
    env.close()
    assert observation["structured"]["prices"] == {"apple": 0, "pear": 1}


def test_what_an_agent_prints_or_calls_usage_spoils_nothing(tmp_path):
    source = """
        import os
        from forkenv import AgentError, Decision

        os.system("echo loading")

        def agent(_, step):
            print("thinking")
            if step == 2:
                raise AgentError("gave up", notes={"usage": {"cost": 0.25}})
            return Decision([], {"usage": [{"cost": 0.5, "tier": "free"}, "none"][step]})
    """
    write(tmp_path / "loud.py", source)
    _, summary = batch("batch", MARKET, "--agent", "loud:agent", "--json")
    assert [row["tokens"] for row in summary["episodes"]] == [{"cost": 0.75}] * 2


def test_an_agents_own_failure_counts_and_is_never_played_again(tmp_path):
    source = """
        from forkenv import Forfeit

        def shop(observation, briefing, step):
            if briefing.seed == 1:
                return {"type": "fly"}
            if briefing.seed == 2:
                raise Forfeit("No.", reason="refusal", notes={"usage": {"cost": 2}})
            return briefing.solution[step] if step < len(briefing.solution) else None
    """
    write(tmp_path / "agent.py", source)
    for _ in range(2):
        status, summary = batch(*STUDY, "--condition", "control", "--seeds", 4)
        (row,) = summary["conditions"]
        assert (status, row["pass_rate"], row["pass_rate_range"]) == (0, 0.5, None)
        assert len(list((tmp_path / "out/runs").iterdir())) == 4
    refused = summary["episodes"][2]
    assert (refused["reason"], refused["forfeit"], refused["tokens"]) == (
        "refusal",
        "No.",
        {"cost": 2},
    )
