"""A restore changes nothing that a program can see."""

import datetime
import time

import pytest

from forkenv import RestoreDiverged, from_config, load_run
from forkenv_gvisor.runtime.clock import CannotSetClock, Clock
from support import write
from support.sandboxes import DRAW, box

pytestmark = pytest.mark.slow

CLOCKS = (
    "python3 -c 'import time; print(time.time(), time.monotonic())'; cut -d' ' -f1 /proc/uptime"
)
HOUR = 3600
# Two sockets are polled side by side, and then the second is closed.
POLLER = """
import select, socket
poller, pairs = select.epoll(), []
listener = socket.create_server(("127.0.0.1", 0))
for _ in range(2):
    client = socket.create_connection(listener.getsockname())
    pairs.append((listener.accept()[0], client))
    poller.register(pairs[-1][0], select.EPOLLIN)
for served, client in pairs:
    client.send(b"x")
    select.select([served], [], [])
    served.recv(1)
poller.poll(0)
poller.unregister(pairs[1][0])
for end in pairs[1]:
    end.close()
open("ready", "w").close()
open("go").read()
before = poller.poll(0)
pairs[0][1].send(b"x")
print(len(before), [one == pairs[0][0].fileno() for one, _ in poller.poll(30)])
"""


def clocks(env):
    return [float(word) for word in env.world.execute(CLOCKS).stdout.split()]


@pytest.mark.parametrize(
    "start_time",
    [pytest.param("2020-02-03T04:05:06Z", marks=pytest.mark.thorough), "2040-02-03T04:05:06+02:00"],
)
def test_clocks_begin_at_the_start_time_and_go_on_from_each_save(tmp_path, start_time, caplog):
    start = datetime.datetime.fromisoformat(start_time).timestamp()
    with box(tmp_path, machine={"start_time": start_time}) as env:
        env.reset(0)
        env.reset(0)  # From the cache.
        env.world.execute("sleep 1.2")  # By now gVisor has measured the processor's rate.
        before = clocks(env)
        env.step(DRAW)
    with load_run(env.run_dir).resume(1, record=False)[0] as env:
        after = clocks(env)
    for at_start, earlier, later in zip((start, 0, 0), before, after, strict=True):
        assert at_start < earlier < later < at_start + HOUR
    assert "clocks" not in caplog.text


def test_a_clock_that_jumps_is_named(tmp_path, monkeypatch, caplog):
    def refuse(*_):
        raise CannotSetClock("this test says so")

    with box(tmp_path, machine={"start_time": "2020-02-03"}, record=False) as env:
        env.reset(0)
        point = env.checkpoint()
        monkeypatch.setattr(Clock, "shift", lambda *_: None)
        env.restore(point)
        assert "clocks have jumped by" in caplog.text
        monkeypatch.setattr(Clock, "shift", refuse)
        env.restore(point)
        assert "jump to the present time, since this test says so" in caplog.text
        assert abs(clocks(env)[0] - time.time()) < HOUR


@pytest.mark.parametrize(
    ("machine", "day"),
    [("", "2026-01-05"), pytest.param("2031-07-08", "2031-07-08", marks=pytest.mark.thorough)],
)
def test_a_browser_and_its_sandbox_agree_on_the_date(tmp_path, machine, day):
    write(tmp_path / "site/index.html", "<script>document.write(new Date().toISOString())</script>")
    table = {"type": "gvisor", "cache_start": False} | ({"start_time": machine} if machine else {})
    manifest = write(tmp_path / "task.toml", '[environment]\ndriver = "playwright"')
    overrides = {"environment": {"machine": table, "options": {"serve": "site"}}}
    with from_config(manifest, overrides=overrides, record=False) as env:
        assert day in env.reset(0)["accessibility"]
        assert env.world.execute("date +%F").stdout == f"{day}\n"


def test_a_closed_socket_sends_no_event_and_an_open_one_still_does(tmp_path):
    with box(tmp_path, record=False) as env:
        env.reset(0)
        env.world.write_file("poller.py", POLLER.encode())
        env.world.execute(
            "mkfifo go; python3 poller.py > seen 2>&1 & until [ -e ready ]; do sleep 0.1; done"
        )
        env.restore(env.checkpoint())
        seen = env.world.execute("echo > go; until [ -s seen ]; do sleep 0.1; done; cat seen")
        assert seen.stdout == "0 [True]\n"


def test_a_process_that_crashes_in_a_restore_is_named_and_no_other(tmp_path, monkeypatch):
    """The restore's fault here is a jump of the clock, which wakes three sleepers."""
    until_all_woke = "while [ $(date +%Y) != 2020 ] && pgrep -f '[n]ap' > /dev/null; do :; done"
    more = f'[environment.state_commands]\nwait = "{until_all_woke}"'
    with box(tmp_path, more, machine={"start_time": "2020-02-03"}, record=False) as env:
        env.reset(0)
        for afterwards in ("true", "kill -SEGV $$", "sh -c 'kill -SEGV $$'; true"):
            env.world.write_file("nap", f"sleep 9999; {afterwards}".encode())
            env.world.execute("cp nap nap$$; bash nap$$ &> /dev/null & sleep 0.3")
        point = env.checkpoint()
        monkeypatch.setattr(Clock, "shift", lambda *_: None)
        with pytest.raises(
            RestoreDiverged, match=r"0: bash \(process \d+, SIGSEGV\) crashed in it$"
        ):
            env.restore(point)
