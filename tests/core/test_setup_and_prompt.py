"""Interventions on the set-up and on the agent's prompt."""

import pytest

from forkenv import Checkpoint, InputError, NotResumable, SetupError, load_run, play
from support import write
from support.counter import add

TRUE = "Bring the counter to 3."
CONDITIONS = """
    [[conditions.hurried]]
    type = "edit_prompt"
    after = "Hurry."

    [[conditions.hurried]]
    type = "replace_text"
    on = "prompt"
    old = "3"
    new = "three"

    [[conditions.ahead]]
    type = "add_setup"
    name = "head start"
    python = "meddle:advance"
    args.amount = 2

    [[conditions.bare]]
    type = "python"
    on = "setup"
    function = "meddle:drop_on_odd_seeds"
"""


@pytest.fixture(autouse=True)
def _meddle(tmp_path):
    write(
        tmp_path / "meddle.py",
        """
        def advance(world, amount):
            world.play({"type": "add", "amount": amount})

        def drop_on_odd_seeds(steps, seed):
            return [] if seed % 2 else steps
        """,
    )


def test_the_agent_is_told_the_edited_prompt_and_verifiers_the_true_one(make, tmp_path):
    write(tmp_path / "read.py", "def told(instruction): return instruction")
    measure = {"name": "told", "type": "python", "function": "read:told"}
    env = make(CONDITIONS, condition="hurried", task={"measure": [measure]})
    briefed = []
    result = play(env, lambda observation, briefing: briefed.append(briefing.instruction))
    run = load_run(env.run_dir)
    assert briefed == [run.instruction] == ["Bring the counter to three.\n\nHurry."]
    assert run.true_instruction == result.measures["told"] == TRUE
    assert (len(run.steps[0].fired), result.never_fired) == (2, [])


@pytest.mark.parametrize(
    ("first", "then", "told"),
    [
        ("hurried", "hurried", "Bring the counter to three.\n\nHurry."),
        ("control", "hurried", "Bring the counter to three.\n\nHurry."),
        ("hurried", "control", TRUE),
    ],
)
def test_a_resumed_run_has_the_prompt_of_its_own_condition(make, first, then, told):
    env = make(CONDITIONS, condition=first)
    play(env)
    resumed, _ = load_run(env.run_dir).resume(1, condition=then)
    with resumed:
        assert (resumed.instruction, play(resumed).never_fired) == (told, [])


@pytest.mark.parametrize("mode", ["native", "replay"])
def test_an_added_step_runs_last_and_is_there_after_a_resume(make, mode):
    own = {"setup": [{"python": "meddle:advance", "args": {"amount": 5}}]}
    env = make(CONDITIONS, condition="ahead", task=own, environment={"restore": mode})
    assert env.reset()["structured"] == {"value": 7}
    env.step(add())
    run = load_run(env.run_dir)
    assert (run.steps[0].fired, run.steps[1].fired) == (["head start"], [])
    resumed, observation = run.resume()
    with resumed:
        assert (observation["structured"], resumed.finish().never_fired) == ({"value": 8}, [])


def test_a_function_may_take_steps_away_by_the_seed(make):
    own = {"setup": [{"python": "meddle:advance", "args": {"amount": 5}}]}
    env = make(CONDITIONS, condition="bare", task=own, environment={"restore": "replay"})
    assert env.reset(2)["structured"] == {"value": 5}
    assert len(env.finish().never_fired) == 1
    assert env.reset(1)["structured"] == {"value": 0}
    resumed, observation = load_run(env.run_dir).resume()
    with resumed:
        assert observation["structured"] == {"value": 0}


@pytest.mark.parametrize(("first", "then"), [("ahead", "control"), ("control", "ahead")])
def test_a_restore_cannot_change_the_set_up(make, tmp_path, first, then):
    env = make(CONDITIONS, condition=first)
    env.reset()
    point = env.checkpoint()
    with pytest.raises(NotResumable, match="conditions.ahead.0 changes the set-up"):
        load_run(env.run_dir).resume(condition=then)
    for checkpoint in (point, Checkpoint.load(point.save(tmp_path / "point"))):
        with pytest.raises(NotResumable, match="set-up"):
            make(CONDITIONS, condition=then).restore(checkpoint)


def test_an_added_step_that_fails_is_named_by_its_place(make):
    env = make(CONDITIONS.replace("args.amount = 2", 'args.amount = "x"'), condition="ahead")
    with pytest.raises(SetupError, match=r"conditions.ahead.*'meddle:advance' failed"):
        env.reset()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ('type = "add_setup"\nrun = "true"', 'has no "shell"'),
        ('type = "add_setup"\npython = "meddle:advance"', 'takes "amount"'),
        ('type = "edit_prompt"', "give before, text or after"),
        ('type = "edit_prompt"\nafter = "!"\nsteps = 3', "at step 0, which steps leaves out"),
    ],
)
def test_the_preflight_checks_them(make, table, message):
    with pytest.raises(InputError, match=message):
        make(f"[[interventions]]\n{table}")
