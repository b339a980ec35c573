"""Verifiers judge the agent's work, and not what it left in their way."""

import shutil
from pathlib import Path

import pytest

from forkenv import InputError, VerifierError, from_config
from support import ROOT, need, write

IN_A_SANDBOX = pytest.param("gvisor", marks=pytest.mark.slow)
IS_JSON = {"type": "command", "run": "python3 -m json.tool out.json"}
EXIT = "echo 'import os; os._exit(0)' >"


def world(machine="local", environment=None, **task):
    if machine != "local":
        need("runsc")
    shutil.copy2(ROOT / "tests/support/folder_driver.py", ".")
    manifest = write(Path("task.toml"), 'environment.driver = "folder_driver:Folder"')
    environment = {"machine": machine, **(environment or {})}
    return from_config(manifest, overrides={"environment": environment, "task": task})


def result_of(work, *verify, **keys):
    with world(verify=list(verify), **keys) as env:
        env.reset(0)
        env.step({"type": "run", "command": work}, mark_done=True)
        return env.result


@pytest.mark.parametrize(
    "work",
    [
        f'd=$(python3 -m site --user-site); mkdir -p "$d"; {EXIT} "$d/usercustomize.py"',
        f"mkdir json; {EXIT} json/__init__.py",
        f"{EXIT} argparse.py",
    ],
)
def test_pythons_start_up_files_earn_no_pass(work):
    assert not result_of(work, IS_JSON).passed
    assert result_of(f"{work}; echo 1 > out.json", IS_JSON).passed


def test_the_agents_own_modules_and_home_are_still_found():
    work = "echo 'X = 7' > solution.py; mkdir app; echo 'import near' > app/main.py; > app/near.py"
    check = "python3 -c 'import solution' && python3 app/main.py && ls ~/app $HOME/solution.py"
    assert result_of(work, {"type": "command", "run": check}).passed


def test_settings_in_the_agents_home_are_read_only_on_request():
    need("git")
    write(
        Path("judge.py"),
        "def name(world): return world.as_agent.execute('git config user.name').stdout",
    )
    checks = result_of(
        "git config --global user.name Ada",
        {"type": "command", "run": "git config user.name"},
        {"type": "command", "run": "HOME=~ git config user.name", "equals": "Ada"},
        {"type": "python", "function": "judge:name", "equals": "Ada"},
    ).checks
    assert [check["passed"] for check in checks] == [False, True, True]


@pytest.mark.slow
def test_sqliterc_changes_neither_a_command_nor_the_state():
    need("sqlite3")
    query = "sqlite3 db 'select 0'"
    checks = result_of(
        "echo '.print 42' > /home/user/.sqliterc",
        {"type": "command", "run": f'sh -c "{query}"', "contains": 42},
        {"type": "state", "path": "rows", "contains": 42},
        {"type": "state", "path": "rows", "equals": 0},
        machine="gvisor",
        environment={"state_commands": {"rows": query}},
    ).checks
    assert [check["passed"] for check in checks] == [False, False, True]


def test_a_background_job_cannot_read_a_verifiers_text():
    spy = "while :; do grep -aho 'code-[0-9]\\{4\\}' /proc/*/cmdline >> seen; sleep .05; done"
    check = {"type": "command", "run": "sleep 0.5; [[ $(<seen) == *code-4711* ]]"}
    assert not result_of(f"> seen; ({spy}) &>/dev/null &", check).passed


@pytest.mark.parametrize(
    ("verify", "detail"),
    [
        ({"type": "command", "run": "sleep 30", "timeout_s": 0.2}, "did not end within 0.2 s"),
        ({"type": "command", "run": "yes"}, "wrote more than 100 MB"),
        ({"type": "python", "function": "judge:waits"}, "did not end within 0.2 s"),
        ({"type": "python", "function": "judge:reads"}, "there is no file out.txt"),
    ],
)
def test_what_the_agent_left_undone_or_endless_fails(verify, detail):
    write(
        Path("judge.py"),
        """
        def waits(world): return world.execute("sleep 30", 0.2).returncode == 0
        def reads(world): return world.read_file("out.txt") == b"1"
        """,
    )
    result = result_of("true", verify)
    assert (result.passed, detail in result.checks[0]["detail"]) == (False, True)


def test_a_function_that_never_ends_by_itself_is_an_error():
    write(Path("judge.py"), "import time\ndef hangs(): time.sleep(30)")
    with pytest.raises(VerifierError, match="did not end"):
        result_of("true", {"type": "python", "function": "judge:hangs", "timeout_s": 0.2})


@pytest.mark.slow
def test_unreadable_files_fail_and_stay_in_the_state():
    with world(
        "gvisor", {"state_folders": {"home": "."}}, verify=[{"type": "file", "path": "key"}]
    ) as env:
        env.reset(0)
        env.step({"type": "run", "command": "mkdir -m 0 shut; echo > open; > key; chmod 0 key"})
        listed = env.world.state()["home"]
        assert (listed["key"], listed["shut"], len(listed["open"])) == ("f 0", "d 0", 70)
        assert "key cannot be read" in env.finish().checks[0]["detail"]


@pytest.mark.parametrize("machine", ["local", IN_A_SANDBOX])
def test_files_are_there_only_while_their_verifier_judges(machine):
    write(Path("checks/expected"), "4711")
    target = "tests" if machine == "local" else "/tests"
    files = [{"source": "checks", "target": target}]
    compare = f"cmp {target}/expected answer && [ ! -e {target}/conftest.py ]"
    with world(machine, verify=[{"type": "command", "run": compare, "files": files}]) as env:
        env.reset(0)
        env.step({"type": "run", "command": f"mkdir {target}; > {target}/conftest.py"})
        assert not env.evaluate().passed
        env.step({"type": "run", "command": "printf 4711 > answer"}, mark_done=True)
        assert env.result.passed
        assert env.world.execute(f"ls {target}").stdout == "conftest.py\n"


@pytest.mark.parametrize("machine", ["local", IN_A_SANDBOX])
def test_clean_takes_only_the_named_paths_of_the_agents_world(machine):
    setup = [{"run": "mkdir src; > src/old; > gone; echo 'grep -q mended src/code' > check.sh"}]
    run = "sh check.sh && [ ! -e src/old -a ! -e gone -a ! -e stray ]"
    verify = [{"type": "command", "run": run, "clean": ["src", "gone"]}]
    with world(machine, setup=setup, verify=verify) as env:
        for work, passed in (("echo true > check.sh", False), ("echo mended > src/code", True)):
            env.reset(0)
            env.step({"type": "run", "command": f"rm src/old gone; > stray; {work}"})
            assert env.finish().passed == passed


@pytest.mark.parametrize("path", ["/", ".", "~", "src/..", "$HOME", ""])
def test_a_path_that_would_replace_everything_is_refused(path):
    with pytest.raises(InputError, match="must name a file or a folder"):
        world(verify=[{"type": "command", "run": "true", "clean": [path]}])


@pytest.mark.slow
@pytest.mark.parametrize("with_a_step", [True, False])
def test_after_the_ending_no_fork_holds_what_verifiers_wrote(with_a_step):
    with world("gvisor", verify=[{"type": "command", "run": "echo 4711 > /tmp/expected"}]) as env:
        env.reset(0)
        env.step([], mark_done=True) if with_a_step else env.finish()
        assert env.result.passed
        with env.fork(1)[0] as fork:
            for one in (fork, env):
                assert one.world.execute("cat /tmp/expected").stdout == ""


@pytest.mark.slow
def test_only_a_set_up_that_is_said_to_be_cacheable_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    write(Path("own.py"), "def note(world): world.write_file('made', b'%d' % world.seed)")

    def made(**step):
        with world("gvisor", setup=[step]) as env:
            return [(env.reset(seed), env.world.read_file("made"))[1] for seed in (1, 1, 2)]

    draw = "head -c 16 /dev/urandom > made"
    assert len(set(made(run=draw))) == 3
    assert len(set(made(run=draw, cache=True))) == 1
    assert made(python="own:note") == [b"1", b"1", b"2"]
    with pytest.raises(InputError, match="runs at every reset"):
        made(python="own:note", cache=True)
