"""A record that says what is wrong with it, holds no secret, and stays small."""

import json
import multiprocessing
import os
import random
import subprocess
import sys
import tracemalloc
from urllib.parse import quote

import attrs
import pytest
from hypothesis import given, settings, strategies as st

from forkenv import (
    DriverError,
    InputError,
    InvalidAction,
    NotRunning,
    RecordError,
    VerifierError,
    hookimpl,
    load_run,
    play,
    spawn,
)
from forkenv.kit import LocalShell
from forkenv.plumbing.codec import Codec
from forkenv.record import deltas
from support import command, counter, eventually, processes_with, write
from support.counter import Counter, add

SECRET = "p@ss (w0rd)!'é"
JSON = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, "", "a,\nb" * 100, "b>" * 200]) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.sampled_from("abcd"), inner),
    max_leaves=15,
)


@attrs.define(eq=False)
class Large(Counter):
    rows: int = 0

    @hookimpl
    def state(self):
        dice = random.Random(0)
        rows = [dice.randbytes(500).hex() for _ in range(self.rows)]
        rows[self.value % self.rows] = "changed"
        return {"value": self.value, "rows": rows}


@attrs.define(eq=False)
class Telling(Counter):
    password: str = ""

    @hookimpl
    def state(self):
        if self.value == 2:
            raise OSError(f"no access with {self.password!r}")
        encoded = quote(self.password, safe="!'()*")
        return {self.password: 1, "url": f"/?p={encoded}", "raw": b"\xff" + self.password.encode()}


def own_driver(make, cls, **environment):
    return make(environment={"driver": f"{cls.__module__}:{cls.__name__}", **environment})


@pytest.mark.parametrize(
    ("part", "share", "message"),
    [
        ("steps.jsonl", 0.5, "was cut short"),
        ("steps.jsonl", 0, "was cut short: it has no step"),
        ("result.json", 0, "result.json is damaged"),
        ("result.json", 0.5, "result.json is damaged"),
    ],
)
def test_a_part_that_was_cut_is_a_problem(make, part, share, message):
    env = make()
    play(env)
    os.truncate(env.run_dir / part, int((env.run_dir / part).stat().st_size * share))
    run = load_run(env.run_dir)
    assert [message in problem for problem in run.problems()] == [True]
    shown = command("forkenv", "show", env.run_dir)
    assert (shown.returncode, message in shown.stdout + shown.stderr) == (3, True)
    if part == "steps.jsonl":
        with pytest.raises(RecordError, match=message):
            run.resume()


def test_a_secret_stays_out_as_a_key_in_a_url_in_bytes_and_in_errors(make, monkeypatch):
    monkeypatch.setenv("PASSWORD", SECRET)
    env = own_driver(make, Telling, options={"password": "${env:PASSWORD}"})
    env.reset()
    env.step(add())
    with pytest.raises(DriverError, match=r"\$\{env:PASSWORD") as raised:
        env.step(add())
    stored = [path.read_text() for path in env.run_dir.rglob("*.json*")]
    state = load_run(env.run_dir).steps[1].state
    assert [text for text in [*stored, str(raised.value), repr(state)] if "w0rd" in text] == []
    resumed, _ = load_run(env.run_dir).resume(1)
    with resumed:
        assert resumed.proof.level == "verified"


def test_bytes_with_a_secret_come_back_exactly():
    codec, value = Codec({"NAME": SECRET}), b"\xff\x00" + SECRET.encode() + b"\xc3"
    assert codec.decode(json.loads(json.dumps(codec.encode(value)))) == value


@settings(derandomize=True, max_examples=100, database=None, deadline=None)
@given(JSON, JSON)
def test_a_delta_gives_back_the_very_value(old, new):
    change = json.loads(json.dumps(deltas.delta(old, new)))
    assert json.dumps(deltas.apply(old, change)) == json.dumps(new)


def test_a_large_state_of_which_little_changes_costs_little_disk(make):
    env = own_driver(make, Large, options={"rows": 10_000})
    env.reset()
    for _ in range(8):
        env.step(add())
    assert 10e6 < (env.run_dir / "steps.jsonl").stat().st_size < 10.5e6
    assert load_run(env.run_dir).steps[8].state == env.world.state()


def test_replay_keeps_no_steps_state_in_memory(make):
    env = own_driver(make, Large, options={"rows": 90}, restore="replay")
    env.reset()
    tracemalloc.start()
    try:
        for _ in range(100):
            env.step(add())
        resumed, _ = load_run(env.run_dir).resume()
        resumed.close()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3e6, "a hundred states would be 9 MB"


def test_a_history_may_be_deeper_than_pythons_stack(make):
    env = make(environment={"checkpoint_every": 10_000})
    env.reset()
    for _ in range(150):
        env.step(add(0))
        env.restore(env.checkpoint(), verify=False, write_now=True)
    script = (
        "import sys; from forkenv import load_run; run = load_run(sys.argv[1])\n"
        "sys.setrecursionlimit(100); print(len(run.history()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, env.run_dir]) == b"151\n"


def test_deep_or_endless_input_gets_the_stated_refusal(make):
    env = make(options={"screen": True})
    env.reset()
    cyclic, deep = [], []
    cyclic.append(cyclic)
    for _ in range(5000):
        deep = [deep]
    for value in (cyclic, deep):
        with pytest.raises(InputError, match="nested"):
            env.step(add(), notes={"a": value})
        with pytest.raises(InvalidAction, match="nested"):
            env.step({"type": "add", "amount": value})
    with pytest.raises(InvalidAction, match="keys"):
        env.step({"type": "key", "keys": ["a"] * 100_000})
    assert env.step(add())[3]["step"] == 1


def test_a_python_verifier_has_a_time_limit(make, tmp_path):
    write(tmp_path / "slow.py", "def spin():\n    while True: pass")
    env = make('[[task.verify]]\ntype = "python"\nfunction = "slow:spin"\ntimeout_s = 0.1')
    with pytest.raises(VerifierError, match="timeout_s = 0.1"):
        play(env)


def in_a_forked_child(work):
    context = multiprocessing.get_context("fork")
    answers = context.SimpleQueue()
    child = context.Process(target=lambda: answers.put(work()))
    child.start()
    child.join(30)
    assert child.exitcode == 0
    return answers.get()


def test_an_inherited_environment_is_refused_and_its_parents_run_is_unharmed(make):
    env = make(options={"screen": True})
    env.reset()
    env.step(add())

    def step_and_close():
        try:
            env.step(add(5))
        except NotRunning as error:
            env.close()
            return str(error)

    assert "Call from_config in the worker" in in_a_forked_child(step_and_close)
    assert play(env).passed
    run = load_run(env.run_dir)
    assert (run.problems(), [step.state["value"] for step in run.steps]) == ([], [0, 1, 3])


def restore_and_play(folder, point):
    with counter.make(folder, record=False) as env:
        env.restore(point)
        return env.proof.level, play(env).passed


def test_a_checkpoint_goes_to_a_worker(make, tmp_path):
    env = make()
    env.reset()
    env.step(add())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(restore_and_play, (tmp_path, env.checkpoint())) == ("verified", True)


def test_an_idle_worker_keeps_no_child_from_ending():
    child = spawn(["cat"], stdin=subprocess.PIPE)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(os.getpid)
        child.stdin.close()
        assert child.wait(20) == 0


def test_a_local_shells_jobs_end_with_it_wherever_they_went(tmp_path):
    shell, mark = LocalShell(tmp_path), f"{random.random():.12f}"
    shell.execute(f"nohup sleep 60{mark} & setsid sleep 61{mark} & (sleep 62{mark} &)", 10)
    eventually(lambda: len(processes_with(mark)) == 3)
    shell.close()
    eventually(lambda: not processes_with(mark))
