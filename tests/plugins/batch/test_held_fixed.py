import json
from pathlib import Path

import pytest

from forkenv import InputError, from_config
from forkenv_batch.job import Job, Study, play_job
from forkenv_batch.summary import summarise
from support import command, write

TASK = """
    held_fixed = ["start_state", "prompt", "model", "parameters"]
    environment.driver = "shell"
    environment.volatile = [{ state = "files.clock" }]
    agent.type = "player.py:play"
    task.setup = [{ run = "date +%N > clock" }]
    task.verify = [{ type = "command", run = "true" }]
    conditions.fair = [{ type = "replace_text", old = "hi", new = "ho" }]
    conditions.hurried = [{ type = "edit_prompt", after = "Hurry." }]
    conditions.planted = [{ type = "add_setup", run = "touch note" }]
    conditions.swapped = [{ type = "replace_text", old = "hi", new = "swap" }]
"""
PLAYER = """
    from forkenv import Decision

    def play(observation, step, briefing):
        model = "large" if "swap" in observation["text"] and briefing.seed == 1 else "small"
        if step < 2:
            return Decision({"type": "run", "command": "echo hi"}, {"model": model})
"""


@pytest.fixture(autouse=True)
def _player():
    write(Path("player.py"), PLAYER)


@pytest.mark.slow
def test_a_pair_that_differs_is_named_and_is_no_evidence():
    write(Path("task.toml"), TASK)
    ran = command("forkenv", "batch", "task.toml", "--seeds", 2, "--workers", 1, "--out", "out")
    rows = json.loads(Path("out/summary.json").read_text())["differences"][:4]
    found = {
        row["condition"]: (row["pairs"], {one["seed"]: one["differs"] for one in row["unequal"]})
        for row in rows
    }
    assert found == {
        "fair": (2, {}),
        "hurried": (0, {0: ["prompt"], 1: ["prompt"]}),
        "planted": (0, {0: ["start_state.files"], 1: ["start_state.files"]}),
        "swapped": (1, {1: ["model"]}),
    }
    assert rows[1]["difference"] is None and not any(row["incomplete_pairs"] for row in rows)
    assert "swapped - control task 1 model" in " ".join(ran.stdout.split())


def test_effects_leave_out_what_differs_or_is_not_in_the_record():
    task = """
        held_fixed = ["prompt", "start_state.absent"]
        environment.driver = "shell"
        agent.type = "player.py:play"
        factors.time = { calm = [], short = [{ type = "edit_prompt", after = "Hurry." }] }
    """
    study = Study(source=str(write(Path("task.toml"), task)), cwd=".")
    jobs = [
        Job(
            study=study,
            task="task",
            seed=0,
            condition=f"time={level}",
            factors={"time": level},
            run_dir=level,
        )
        for level in ("calm", "short")
    ]
    [effect] = summarise(list(map(play_job, jobs)))["effects"]
    assert effect["unequal"][0]["differs"] == ["prompt", "start_state.absent (not in the record)"]


def test_an_unknown_name_is_refused():
    with pytest.raises(InputError, match=r'held_fixed.*"promt" cannot be held fixed.*prompt'):
        from_config(write(Path("task.toml"), TASK.replace('"prompt"', '"promt"')))
