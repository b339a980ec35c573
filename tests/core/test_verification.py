import datetime

import pytest

from forkenv import InputError, SetupError, VerifierError, load_run, play
from forkenv.planning.expectation import Expectation
from forkenv.plumbing.codec import PLAIN
from support import write
from support.counter import add


def state(path, **comparison):
    return {"type": "state", "path": path, **comparison}


@pytest.mark.parametrize(
    ("verify", "passed", "score"),
    [
        ([], None, None),
        ([state("value", equals=2), state("said", matches="^hel+o$")], True, 1),
        ([state("value", equals=2), state("said", contains="bye")], False, 0),
        ([state("value", equals="2")], False, 0),
        ([state("value", at_least=1, at_most=2)], True, 1),
        ([state("", contains={"value": 2})], True, 1),
        ([state("no.such.path", equals=2)], False, 0),
        ([{"type": "answer", "equals": "two"}], True, 1),
        ([{"type": "driver"}], False, 2 / 3),
        ([{"type": "driver", "at_least": 0.5}], True, 1),
        ([{"type": "python", "function": "judge:near", "args": {"goal": 2}}], True, 1),
        ([{"type": "python", "function": "judge.py:half"}], False, 0.5),
    ],
    ids=str,
)
def test_verdicts(make, tmp_path, verify, passed, score):
    write(
        tmp_path / "judge.py",
        "def near(state, goal, answer): return state['value'] == goal and answer == 'two'\n"
        "def half(): return 0.5",
    )
    env = make(task={"verify": verify})
    env.reset()
    _, reward, _, info = env.step(
        [add(2), {"type": "say", "text": "hello"}, {"type": "done", "answer": "two"}]
    )
    assert (info["verifier"]["passed"], info["verifier"]["score"]) == (passed, score)
    assert reward == (score or 0)


@pytest.mark.parametrize(
    ("comparison", "right", "wrong"),
    [
        ({"equals": 42}, ["42", " 42.0\n", "4.2e1"], ["420", "4_2", "forty-two", ""]),
        ({"equals": 2**60 + 1}, [str(2**60 + 1)], [str(2**60)]),
        ({"equals": True}, ["true", "True"], ["1", "false"]),
        ({"equals": [1, "a"]}, ['[1, "a"]'], ["[1]", "[" * 50_000]),
        ({"equals": datetime.date(2030, 1, 2)}, ["2030-01-02"], ["2030-02-01", "soon"]),
        ({"contains": 42}, ["It is 42.", "(42)"], ["420", "1.42", "-42", "x42"]),
        ({"contains": {"a": 1}}, ['{"a": 1, "b": 2}'], ['{"a": 2}', "a"]),
        ({"at_least": 5}, ["5", "7.5"], ["inf", "1e999", "nan", "4"]),
    ],
    ids=str,
)
def test_text_is_read_as_the_type_that_is_expected(make, comparison, right, wrong):
    env = make(task={"verify": [{"type": "answer", **comparison}]}, record=False)
    for answer in right + wrong:
        env.reset()
        env.step({"type": "done", "answer": answer})
        assert env.result.passed == (answer in right), answer


def test_a_dense_reward_is_the_score_after_each_step(make):
    env = make(task={"reward": "dense", "verify": [{"type": "driver"}]})
    env.reset()
    rewards = [env.step(add(), mark_done=last)[1] for last in (False, False, True)]
    assert rewards == [step.reward for step in load_run(env.run_dir).steps][1:] == [1 / 3, 2 / 3, 1]


def test_measures_are_kept(make):
    measures = [{"name": "value", **state("value")}, {"name": "absent", **state("nothing")}]
    env = make(task={"measure": measures})
    play(env)
    assert load_run(env.run_dir).result.measures == {"value": 3, "absent": None}


@pytest.mark.parametrize("body", ["return 1 / 0", "return None", "return 'yes'"])
def test_a_broken_verifier_is_an_error_and_its_step_is_kept(make, tmp_path, body):
    write(tmp_path / "judge.py", f"def judge(): {body}")
    env = make(task={"verify": [{"type": "python", "function": "judge:judge"}]})
    env.reset()
    with pytest.raises(VerifierError):
        env.step(add(), mark_done=True)
    run = load_run(env.run_dir)
    assert (run.steps[1].state["value"], run.result.reason, run.result.score) == (1, "error", None)


def test_verifiers_run_once(make, tmp_path):
    write(tmp_path / "judge.py", "calls = []\ndef judge(): calls.append(1); return len(calls)")
    env = make(task={"measure": [{"name": "calls", "type": "python", "function": "judge:judge"}]})
    assert play(env).measures == env.finish().measures == {"calls": 1}


def test_a_function_that_could_never_be_called_is_refused_at_once(make, tmp_path):
    write(tmp_path / "judge.py", "def judge(stat): ...")
    with pytest.raises(InputError, match='takes "stat"; it may take state'):
        make(task={"verify": [{"type": "python", "function": "judge:judge"}]})


def test_python_set_up_runs_after_reset_and_a_failure_is_an_error(make, tmp_path):
    write(
        tmp_path / "prepare.py",
        "def fill(world, by): world.play({'type': 'add', 'amount': 6 // by})",
    )
    assert make(task={"setup": [{"python": "prepare:fill", "args": {"by": 2}}]}).reset()[
        "structured"
    ] == {"value": 3}
    with pytest.raises(SetupError, match=r"task.setup\[0\].*ZeroDivisionError"):
        make(task={"setup": [{"python": "prepare:fill", "args": {"by": 0}}]}).reset()


@pytest.mark.parametrize("wrap", [str, lambda text: ["same"] * 30 + [text]])
def test_a_failed_check_shows_long_values_where_they_differ(wrap):
    wanted, found = (wrap("alike " * 50 + word + " more" * 50) for word in ("apple", "pear"))
    detail = Expectation(equals=wanted).judge(found, "refused", PLAIN).detail
    assert ("alike apple" in detail, "alike pear" in detail, len(detail) < 300) == (True,) * 3
