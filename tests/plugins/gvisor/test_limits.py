"""An agent cannot easily end its driver. If it ends its sandbox all the same, it has failed."""

import shlex

import pytest

from forkenv import DriverError, load_run, play
from support.sandboxes import DRAW, box

pytestmark = pytest.mark.slow

FILL = """
import fcntl, os, socket, time
held = []
for _ in range(600):
    {}
    os.set_blocking(end, False)
    os.write(end, bytes(1 << 20))
time.sleep(30)
"""
PIPES = FILL.format("end = os.pipe()[1]; fcntl.fcntl(end, fcntl.F_SETPIPE_SZ, 1 << 20)")
SOCKETS = FILL.format(
    "held += socket.socketpair(); end = held[-1].fileno();"
    " held[-1].setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)"
)


def run(command):
    return {"type": "run", "command": command}


def test_cleaning_up_spares_the_driver_and_still_ends_other_programs(tmp_path):
    careless = ["kill -9 $PPID", "kill -STOP $PPID", "kill -9 -1", "killall -9 forkenv-driver"]
    careless += ["pkill python", "pkill -9 -f 'pytho[n]'", "killall python python3"]
    with box(tmp_path, record=False) as env:
        env.reset(0)
        env.restore(env.checkpoint())
        env.step([run(command) for command in careless])
        stray = "python3 -c 'import time; time.sleep(60)' & sleep 1; pkill python; wait $!"
        assert env.world.execute(stray).returncode == 128 + 15
        env.step([DRAW, DRAW])
        assert env.finish().passed


@pytest.mark.parametrize(
    ("action", "detail"),
    [
        (run("kill -USR1 $PPID"), "ended the driver with SIGUSR1"),
        ({"type": "draw", "megabytes": 2000}, "more than memory_mb = 200"),
        (run(f"python3 -c {shlex.quote(PIPES)}"), "more than memory_mb = 200"),
        (run(f"python3 -c {shlex.quote(SOCKETS)}"), "more than memory_mb = 200"),
        (run("for _ in $(seq 60); do sleep 30 & done; wait"), "more than max_processes = 30"),
    ],
    ids=["signal", "memory", "pipes", "sockets", "processes"],
)
def test_an_agent_that_ends_its_sandbox_has_failed(tmp_path, action, detail):
    machine = {"memory_mb": 200, "max_processes": 30, "cache_start": False}
    with box(tmp_path, machine=machine, task={"actions": [DRAW, action, DRAW]}) as env:
        result = play(env)
    assert (result.reason, result.passed, result.error) == ("broke_world", False, None)
    assert detail in result.detail
    assert load_run(env.run_dir).problems() == []


def test_a_limit_that_is_passed_before_the_agent_acts_is_an_error(tmp_path):
    with box(tmp_path, machine={"memory_mb": 200, "cache_start": False}) as env:
        env.reset(0)
        with pytest.raises(DriverError, match="memory_mb = 200"):
            env.world.execute("head -c 500M /dev/zero > /tmp/large; sleep 30")
