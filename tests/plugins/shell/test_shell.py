import contextlib
from pathlib import Path

import pytest

from forkenv import InputError, InvalidAction, from_config, load_run, play
from support import EXAMPLES, alive, command, descendants, eventually, need, processes_with, write
from support.sandboxes import proofs_of_every_step

MACHINES = ["local", pytest.param("gvisor", marks=pytest.mark.slow)]


def opened(machine="local", **options):
    if machine != "local":
        need("runsc")
    environment = {"driver": "shell", "machine": machine, "options": options}
    manifest = write(Path("task.toml"), "")
    return from_config(manifest, overrides={"environment": environment}, record=False)


class Person:
    def __init__(self, env):
        self.env = env

    def run(self, text, **more):
        seen = self.env.step({"type": "run", "command": text, **more})[0]
        self.ending = seen["structured"]
        return seen["text"], self.ending["exit_status"]


@pytest.fixture(params=MACHINES)
def person(request):
    with opened(request.param, max_output_bytes=1000) as env:
        env.reset(0)
        yield Person(env)


def test_output_status_folder_variables_and_jobs(person):
    run = person.run
    assert run("echo out; echo err >&2; (exit 3)") == ("out\nerr\n", 3)
    assert run("echo $?") == ("3\n", 0)
    run("mkdir 'a b'; cd 'a b'; plain=1; export told='x y'; declare -a list=(p q); f() { echo f; }")
    run("sleep 300 &")
    seen = run("echo ${PWD##*/} $plain ${list[1]} $(sh -c 'echo $told') $(f); kill %1; wait $!")
    assert (seen[0].splitlines()[0], seen[1]) == ("a b 1 q x y f", 143)
    assert run("cat <<'END'\nit's $5 é\nEND") == ("it's $5 é\n", 0)
    assert person.env.world.state()["folder"] == "a b"


def test_each_mishap_costs_one_step(person):
    run = person.run
    run("mkdir here; cd here; kept=1; (while sleep 0.05; do echo >> ticks; done) & job=$!")
    for text, status in [
        ("sleep 300 | cat", 124),
        ("while :; do :; done", 124),
        ("trap '' USR1 TERM; while :; do :; done", 124),
        ("read -p 'Name? ' name", 1),
        ("exit 7", 7),
        ("set -e; false; echo no", 1),
        ("kill -9 $$", 137),
        ("exec true", 0),
        ("echo 'open", 2),
        ("break; continue", 0),
        ("exec >/dev/null 2>&1 <&-", 0),
    ]:
        assert run(text, timeout_s=1 if status == 124 else 60)[1] == status, text
        assert run("echo ${PWD##*/} $kept; kill -0 $job") == ("here 1\n", 0), text
    assert run("pgrep -x sleep -a | grep -c 300")[0] == "0\n"
    assert run("printf 'a\\377\\0b'") == ("a\ufffd\0b", 0)
    text, _ = run("seq 100000")
    assert (text[:4], text[-7:], person.ending["bytes_left_out"]) == ("1\n2\n", "100000\n", 587895)
    assert (run("yes", timeout_s=0.5)[1], run("echo next")[0]) == (124, "next\n")


def test_a_step_shows_all_of_its_commands_and_a_wait_shows_the_jobs():
    with opened() as env:
        env.reset(0)
        both = [{"type": "run", "command": text} for text in ("echo a; false", "echo b")]
        seen, _, _, info = env.step(both)
        statuses = [result["exit_status"] for result in info["action_results"]]
        assert (seen["text"], statuses) == ("a\nb\n", [1, 0])
        job = "(until [ -e go ]; do sleep 0.01; done; seq 50000; > done) &"
        env.step({"type": "run", "command": job})
        env.world.execute("> go; until [ -e done ]; do sleep 0.01; done")
        assert env.step({"type": "wait", "seconds": 0})[0]["text"].count("\n") == 50000
        with pytest.raises(InvalidAction, match="NUL"):
            env.step({"type": "run", "command": "echo \0"})


def test_locally_it_reaches_no_other_process_and_leaves_none(monkeypatch):
    monkeypatch.setenv("OUR_KEY", "ours")
    with opened() as env:
        env.reset(0)
        run = Person(env).run
        assert run("pgrep -c python; echo $OUR_KEY")[0] == "0\n\n"
        run('setsid sleep 98765 & rm -rf "$PWD"; exit')
        assert run("echo ok > file; cat file") == ("ok\n", 0)
    eventually(lambda: not processes_with("sleep 98765"))
    with pytest.raises(InputError, match="would be one of this computer"):
        opened(folder="/app")


@pytest.mark.slow
def test_forks_part_ways_with_the_same_jobs_and_variables():
    with opened("gvisor", folder="/app") as env:
        env.reset(0)
        Person(env).run("secret=$RANDOM; (until [ -s in ]; do sleep 0.1; done; cp in got) &")
        said = []
        for word, fork in zip("ab", env.fork(2), strict=True):
            with fork:
                assert fork.proof.level == "verified"
                said.append(Person(fork).run(f"echo {word} > in; wait; cat /app/got; echo $secret"))
    assert [text[0] for text, _ in said] == ["a", "b"]
    assert said[0][0][1:] == said[1][0][1:]


@pytest.mark.slow
def test_the_example_is_solved_and_resumes_at_every_step():
    need("runsc")
    with from_config(EXAMPLES / "shell") as env:
        assert play(env).passed
    assert [step.observation["text"] for step in load_run(env.run_dir).steps][2::2] == [
        "4\n",
        "10\n",
    ]
    assert proofs_of_every_step(env.run_dir) == ["verified"] * 5


@pytest.mark.slow
def test_it_passes_the_check():
    replaying = ["--machine", "local", "--set", 'environment.restore="replay"']
    ran = command("integrate", "check", EXAMPLES / "shell", *replaying)
    assert ran.returncode == 0, ran.stdout + ran.stderr


@pytest.mark.slow
def test_forks_beyond_max_live_are_parked_and_come_back_as_they_were():
    def kernels():
        return sum("runsc-sandbox" in one.cmdline()[:1] for one in alive(descendants()))

    with opened({"type": "gvisor", "max_live": 2}) as env, contextlib.ExitStack() as closing:
        env.reset(0)
        forks = [closing.enter_context(fork) for fork in env.fork(3)]
        for number, fork in enumerate(forks):
            Person(fork).run(f"mine={number}; sleep 300 &")
        said = [Person(one).run("echo $mine; jobs | wc -l")[0] for one in (env, *forks)]
        assert (said, kernels()) == (["\n0\n", "0\n1\n", "1\n1\n", "2\n1\n"], 2)


def test_a_shell_that_warns_as_it_starts_still_runs_commands():
    with opened(variables={"LC_ALL": "xx_XX.UTF-8"}) as env:
        env.reset(0)
        assert Person(env).run("echo fine; (exit 3)") == ("fine\n", 3)
