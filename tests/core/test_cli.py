import json

import pytest

from forkenv import load_run
from forkenv.cli import forkenv
from support import EXAMPLES, write

MARKET = str(EXAMPLES / "memory/market.toml")


@pytest.fixture
def cli(capsys):
    def cli(*words):
        status = forkenv(words)
        return status, *capsys.readouterr()

    return cli


def test_run_prints_one_object(cli, tmp_path):
    status, out, _ = cli("run", MARKET, "--json", "--out", "here", "--seed", "5")
    reply = json.loads(out)
    expected = {"passed": True, "reward": 1, "steps": 4, "measures": {"coins_left": 4}}
    assert (status, {key: reply[key] for key in expected}) == (0, expected)
    assert (reply["run_dir"], load_run("here").seed) == (str(tmp_path / "here"), 5)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["run", MARKET, "--set", "task.max_steps=2"], 1, "failed: reward 0 at step 2 (max_steps)"),
        (["run", "nowhere.toml"], 2, "no such file"),
        (["run", MARKET, "--set", "task.id=bare"], 2, "text needs quotes"),
        (["run", MARKET, "--agent", "randon"], 2, 'Did you mean "random"'),
        (
            ["run", MARKET, "--agent", "random", "--agent-option", "step=1"],
            2,
            'Did you mean "steps"',
        ),
        (["run", MARKET, "--agent", "mine:broken"], 3, "ZeroDivisionError"),
        (["resume", "."], 2, "not a run folder"),
        (["rnu"], 2, 'Did you mean "run"'),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_exit_statuses(cli, tmp_path, words, status, message):
    write(tmp_path / "mine.py", "def broken(observation): 1 / 0")
    got, out, err = cli(*words)
    assert (got, message in out + err, "Traceback" in err) == (status, True, False)


def test_a_hand_off_to_a_function_that_prints(cli, tmp_path):
    write(
        tmp_path / "mine.py",
        """
        def finish(observation, briefing):
            print("thinking after", len(briefing.history), "turns")
            return None if observation["structured"]["paid"] else {"type": "pay"}
        """,
    )
    cli("run", MARKET, "--out", "a")
    words = "resume a --before pay --history --agent mine:finish --out b --json"
    status, out, err = cli(*words.split())
    assert (status, json.loads(out)["steps"], "after 4 turns" in err) == (0, 4, True)
    status, out, _ = cli("show", "b")
    assert status == 0
    assert f"{load_run('a').id} (../a) at step 3" in out
    assert json.loads(cli("show", "b", "--step", "4")[1])["state"]["paid"] is True


def test_show_passes_no_control_codes_to_the_terminal(cli, make):
    env = make(task={"instruction": "\x1b]0;title\x07"})
    env.reset()
    assert "\x1b" not in cli("show", str(env.run_dir))[1]
