"""`forkenv open` in a real pseudo-terminal, whose screen is read as a person would read it."""

import contextlib
import fcntl
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import pyghostty
import pytest

from forkenv import InvalidAction, from_config, load_run, play
from forkenv_recorder.console.keys import actions_for
from support import EXAMPLES, ROOT, command, need, write
from support.three_apis import three_apis

pytestmark = pytest.mark.slow
AGENT = """
    import json, os, urllib.request
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
    open("before", "w").write("written before the call")
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    os.rename("hint", "log") if os.path.exists("hint") else None
"""


class Keyboard:
    def __init__(self, terminal, process):
        self.terminal, self.process = terminal, process
        self.screen = pyghostty.Terminal(100, 40, scrollback=0)

    def sees(self, words, times=1):
        deadline = time.monotonic() + 120
        while (text := self.screen.text()).count(words) < times:
            assert time.monotonic() < deadline, text
            if select.select([self.terminal], [], [], 0.1)[0]:
                self.screen.feed(os.read(self.terminal, 1 << 16))
            else:
                assert self.process.poll() is None, text
        return text

    def types(self, keys, until, times=1):
        os.write(self.terminal, keys.encode())
        return self.sees(until, times)

    def leaves(self, keys):
        self.types(keys, "run: ")
        assert self.process.wait(60) == 0


@contextlib.contextmanager
def opened(*arguments):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
    settings = termios.tcgetattr(theirs)
    words = ["setsid", "--ctty", sys.executable, "-m", "forkenv", "open", *map(str, arguments)]
    variables = {k: v for k, v in os.environ.items() if k not in ("LINES", "COLUMNS")}
    process = subprocess.Popen(words, stdin=theirs, stdout=theirs, stderr=theirs, env=variables)
    try:
        yield Keyboard(ours, process)
        assert termios.tcgetattr(ours) == settings
    finally:
        process.kill()
        process.wait()
        os.close(ours)
        os.close(theirs)


def newest_branch():
    return load_run(max(Path("run").glob("branches/**/run.json"), key=os.path.getmtime).parent)


def test_a_person_mends_a_run_that_ran_out_of_steps_and_an_agent_goes_on():
    need("runsc")
    with from_config(EXAMPLES / "shell", None, {"task": {"max_steps": 2}}, out="run") as env:
        assert (play(env).reason, env.result.passed) == ("max_steps", False)
    with opened("run", "--set", "task.max_steps=9") as person:
        assert "restored, verified" in person.sees("step 2 $")
        person.types("for n in $(cat numbers); do\n", "\n>")
        seen = person.types("printf '<%s>\\033[2J' $n; done; false\n", "step 3 $")
        assert "<4>\\x1b[2J\n[exit status 1]" in seen
        for attempt, pause in enumerate((2, 10, 40), 2):  # Too early, it only drops the line.
            person.types("rm total.sh; sleep 600\n", "sleep 600")
            time.sleep(pause)
            if "Restoring the step before that." in person.types("\x03", "step 3 $", attempt):
                break
        assert "Restoring the step before that.\nstep 3 $" in person.screen.text()
        person.types("rm numbers\n", "step 4 $")
        person.types(":back\n:chek\n", 'Did you mean ":check"')
        person.types("sed -i 's/sum = /sum += /' total.sh\n:check\n", "The verifiers pass.")
        person.sees("found '42'\nstep 4 $")  # Readline loses a Ctrl-D typed ahead of its prompt.
        person.leaves("\x04")
    branch = newest_branch()
    assert (branch.result.reason, branch.steps[-1].notes) == ("closed", {"agent": "person"})
    assert [turn.step for turn in branch.history()] == [0, 1, 2, 3, 4]
    resumed = command("forkenv", "resume", branch.path)
    assert (resumed.returncode, "restored, verified" in resumed.stdout) == (0, True)
    piped = command("forkenv", "open", "run", input="sh total.sh numbers\r\n:done\n")
    assert "step 2 $ sh total.sh numbers\n4\n" in piped.stdout.replace("\\r", "")
    assert "failed: reward 0 at step 3 (done)" in piped.stdout


def test_a_terminal_is_mirrored_in_the_middle_of_an_editor():
    need("runsc", "nano")
    with from_config(ROOT / "contrib_drivers/terminal/examples/edit.toml", out="run") as env:
        env.reset(0)
        env.step({"type": "type", "text": "nano todo.txt\n"})
        env.step({"type": "type", "text": "Water the "})
    with opened("run") as person:
        assert "Water the" in person.sees("step 2 | Ctrl-]")
        assert person.screen.cursor == (10, 1)
        person.types("fernx\x7fé\x1b[Ds", "Water the fernsé")
        person.types("\x0f", "Write")
        person.types("\r", "Wrote 1 line")
        person.types("\x18", "~ $")
        person.types("\x1d", "Enter alone goes back")
        person.leaves("leave\n")
    env, _ = newest_branch().resume()
    with env:
        assert env.proof.level == "verified"
        assert env.world.read_file("todo.txt").decode() == "Water the fernsé\n"


def test_a_shell_beside_an_installed_agent_is_for_people_only():
    need("runsc")
    write(Path("agent.py"), AGENT)
    with three_apis(lambda done: None) as server:
        manifest = f"""
            environment.driver = "harness"
            environment.machine = "gvisor"
            environment.options.command = "python3 agent.py"
            task.setup = [{{ copy = "agent.py", to = "agent.py" }}]
            task.verify = [{{ type = "file", path = "log" }}]
            agent.base_url = "{server.url}"
        """
        with from_config(write(Path("task.toml"), manifest), out="run") as env:
            env.reset(0)
            with pytest.raises(InvalidAction):
                env.step({"type": "run", "command": "touch log"})
            assert play(env).passed is False
        ended = command("forkenv", "open", "run", input="cat before\n")
        assert "nothing is recorded" in ended.stdout and "before the call" in ended.stdout
        with opened("run", "--step", 0) as person:
            person.sees("step 0 $")
            person.types("cat before; ! touch hint\n", "the call\n[exit status 1]\nstep 1 $")
            person.leaves(":leave\n")
        branch = newest_branch()
        assert command("forkenv", "resume", branch.path).returncode == 0
    assert command("forkenv", "export", newest_branch().path, "--out", "a.json").returncode == 0


def test_any_other_world_takes_actions_as_json():
    manifest = """
        environment.driver = "memory-structured"
        environment.options.state = { n = 0 }
        environment.options.actions.up.effects = [{ add = "n", value = 1 }]
        task = { max_steps = 1, verify = [{ type = "state", path = "n", equals = 2 }] }
    """
    with from_config(write(Path("task.toml"), manifest), out="run") as env:
        env.reset(0)
        env.step({"type": "up"})
    said = command("forkenv", "open", "run", input='{"type\ndown\n:back x\nup\n').stdout
    for words in ("an action is JSON", 'no action "down"', "not a number", "passed: reward 1"):
        assert words in said


def test_keys():
    typed = "a é\r\x1b[1;5C\x1bOA\x1b[3~\x1b[15;2~\x1bb\x03\x1b[200~\x1b[<0;1;1M\x1b\x1b"
    assert [action.get("keys") or action["text"] for action in actions_for(typed)] == [
        *("a é", "enter", "ctrl+right", "up", "delete", "shift+f5", "alt+b", "ctrl+c"),
        *("escape", "escape"),
    ]
