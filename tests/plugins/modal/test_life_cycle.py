"""Starting, caching set-up, and ending the sandbox however a run ends."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

from forkenv import DriverError, RequirementError, SetupError, load_run, spawn
from forkenv_modal import image
from support import CYCLES, EXAMPLES, alive, command, eventually, write

pytestmark = [pytest.mark.slow, pytest.mark.loopback_only]

ASKED = {"cache_setup": True}
STAMP = {"run": "cat /proc/sys/kernel/random/uuid > stamp", "cache": True}


@pytest.mark.thorough
def test_the_example_passes_the_check(cloud):
    checked = command("integrate", "check", EXAMPLES / "modal", "--restore-points", "2")
    assert checked.returncode == 0, checked.stdout + checked.stderr
    assert "pass     restore_new_process" in checked.stdout
    assert not cloud.running()


def test_set_up_that_only_writes_files_is_cached_until_its_snapshot_expires(make, cloud):
    def stamp():
        with make([STAMP], launch=[], cache_setup=True) as env:
            env.reset()
            assert "snapshot_restore" not in env.capabilities
            assert not env.world.execute("test ! -e episode && touch episode").returncode
            return env.world.read_file("stamp")

    first = stamp()
    assert stamp() == first
    cloud.expire_snapshots()
    assert stamp() != first
    assert (len(cloud.snapshots), cloud.snapshot_life_s) == (1, 24 * 3600)


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ({"run": "sleep 1000 &", "cache": True}, ASKED),
        ({"run": "setxkbmap de", "cache": True}, ASKED),
        ({"run": "true"}, ASKED),
        ({"run": "echo ${env:API_TOKEN} > token", "cache": True}, ASKED),
        (STAMP, ASKED | {"env": {"TOKEN": "${env:API_TOKEN}"}}),
        (STAMP, {}),
    ],
)
def test_other_set_up_is_not_cached(make, cloud, step, options, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "a-secret-value")
    before = list(cloud.snapshots)
    with make([STAMP, step], launch=[], **options) as env:
        env.reset()
    assert cloud.snapshots == before


def test_a_snapshot_that_fails_does_not_stop_the_reset(make, cloud, monkeypatch, caplog):
    monkeypatch.setattr(cloud, "failing", {"TaskSnapshotFilesystem"})
    with make([{"run": "echo kept > file", "cache": True}], launch=[], **ASKED) as env:
        env.reset()
        assert env.world.read_file("file") == b"kept\n"
    assert "could not be cached" in caplog.text


def test_a_long_build_is_announced(make, monkeypatch, caplog):
    monkeypatch.setattr(image, "FIRST_NOTICE_S", 0)
    with make(launch=[]) as env:
        env.reset()
    assert "Modal is building the image" in caplog.text


def test_options_reach_modal(make, cloud, tmp_path):
    mounts = [{"source": str(write(tmp_path / "data.txt", "42")), "target": "data.txt"}]
    machine = {"cpu": 2, "memory_mb": 512, "network": True, "lifetime_s": 900}
    with make(apt=["gimp"], build=["echo built"], mounts=mounts, launch=[], **machine) as env:
        env.reset()
        assert env.world.read_file("data.txt") == b"42"
        assert env._plan.restore == "off"  # Replay could repeat what it did on the network.
    asked = cloud.sandboxes[-1].definition
    assert (asked.resources.milli_cpu, asked.resources.memory_mb) == (2000, 512)
    assert (asked.timeout_secs, asked.runtime) == (900, "gvisor")
    assert not asked.HasField("outbound_policy")
    assert "RUN echo built" in cloud.build_commands
    assert any(line.endswith(" gimp") for line in cloud.build_commands)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"setup": [{"run": "echo no >&2; exit 4"}]}, SetupError, "exit status 4: no"),
        ({"launch": ["no-such-program"]}, DriverError, "no-such-program"),
    ],
)
def test_a_failed_start_ends_the_sandbox(make, cloud, arguments, error, message):
    with pytest.raises(error, match=message):
        make(**arguments).reset()
    assert cloud.sandboxes[-1].terminated


def test_a_failure_of_modal_after_creating_the_sandbox_ends_it(make, cloud, monkeypatch):
    monkeypatch.setattr(cloud, "failing", {"SandboxGetTunnelsV2"})
    with pytest.raises(DriverError, match=r"Modal failed: .*told to fail"):
        make().reset()
    assert cloud.sandboxes[-1].terminated


def test_a_daemon_that_cannot_start_is_quoted(make, cloud, tmp_path):
    broken = write(tmp_path / "daemon.py", "raise SystemExit('no desktop today')")
    mounts = [{"source": str(broken), "target": "/opt/forkenv/__main__.py"}]
    with pytest.raises(DriverError, match=r"ended with status 1\. no desktop today"):
        make(mounts=mounts).reset()


def test_a_tunnel_with_an_untrusted_certificate_is_refused(make, cloud, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(DriverError, match="certificate verify failed"):
        make().reset()
    assert not cloud.running()


def test_a_sandbox_killed_in_a_step_is_a_driver_error_and_the_record_opens(make, cloud):
    with make(record=True) as env:
        env.reset()
        env.step({"type": "type", "text": "a"})
        threading.Timer(0.1, cloud.sandboxes[-1].terminate).start()
        with pytest.raises(DriverError, match=r"the sandbox sb-\d+ ended with status 137"):
            env.step([{"type": "wait", "seconds": 1}, {"type": "type", "text": "b" * 50_000}])
    run = load_run(env.run_dir)
    assert (len(run.steps), run.result.reason) == (2, "error")


def test_an_agent_that_ends_the_x_server_is_judged_and_cannot_end_the_daemon(make):
    with make() as env:
        env.reset()
        line = "pkill -f '^python /opt'; pkill -f ' -IS .*/code$'; touch survived\n"
        env.step({"type": "type", "text": line}, settle=True)
        assert env.world.read_file("survived") == b""
        assert env.step({"type": "type", "text": "pkill Xvfb\n"}, settle=True)[2]
        assert env.finish().reason == "broke_world"


def test_an_unreachable_sandbox_is_given_up_and_ended(make, cloud):
    with make(reconnect_timeout_s=0.3, launch=[]) as env:
        env.reset()
        cloud.sandboxes[-1].wire.close()
        with pytest.raises(DriverError, match=r"could not be reached for 0\.3 s"):
            env.step({"type": "type", "text": "a"})
    assert cloud.sandboxes[-1].terminated


def test_the_end_of_its_lifetime_is_named(make, cloud):
    with make(launch=[]) as env:
        env.reset()
        cloud.sandboxes[-1].deadline = time.monotonic()
        eventually(lambda: not cloud.running())
        with pytest.raises(DriverError, match="reached lifetime_s = 3600"):
            env.step({"type": "type", "text": "a"})


@pytest.mark.parametrize(("ending", "status"), [(signal.SIGKILL, 0), (signal.SIGINT, "terminated")])
def test_the_sandbox_does_not_outlive_us(cloud, manifest, ending, status):
    script = f"""if True:
        import signal, forkenv
        signal.signal(signal.SIGINT, signal.default_int_handler)
        options = {{"environment": {{"options": {{"idle_timeout_s": 2}}}}}}
        with forkenv.from_config({str(manifest)!r}, None, options) as env:
            env.reset()
            print(flush=True)
            env.step({{"type": "wait", "seconds": 600}})
        """
    owner = spawn([sys.executable, "-c", script], stdout=subprocess.PIPE)
    assert owner.stdout.readline()
    sandbox = cloud.sandboxes[-1]
    inside = sandbox.processes()
    owner.send_signal(ending)
    eventually(lambda: sandbox.status is not None and not alive(inside), 30)
    assert sandbox.status == status
    owner.stop()


def test_starting_and_closing_leaks_nothing(cloud, manifest):
    script = f"""if True:
        import os, tempfile, threading, forkenv
        options = {{"environment": {{"options": {{"vnc": True, "launch": []}}}}}}
        for _ in range({CYCLES}):
            with forkenv.from_config({str(manifest)!r}, None, options, record=False) as env:
                env.reset()
            threads = [t for t in threading.enumerate() if not t.name.startswith("asyncio_")]
            for thread in threads:
                if "keepalive" in thread.name or "recv_events" in thread.name:
                    thread.join(5)
            held = os.listdir("/proc/self/fd"), os.listdir(tempfile.gettempdir())
            print(sum(thread.is_alive() for thread in threads), *map(len, held))
        """
    os.mkdir("tmp")
    variables = os.environ | {"TMPDIR": os.path.abspath("tmp")}
    counts = subprocess.check_output([sys.executable, "-c", script], env=variables).splitlines()
    assert counts[1] == counts[-1]
    assert not cloud.running()


def test_missing_credentials_are_one_line(cloud, manifest):
    variables = {k: v for k, v in os.environ.items() if not k.startswith("MODAL_TOKEN")}
    ran = command("forkenv", "run", manifest, env=variables)
    assert ran.returncode == 2
    (line,) = ran.stderr.splitlines()
    assert "Modal has no credentials: run `modal token new`" in line


def test_refused_credentials_say_how_to_log_in(make, cloud, monkeypatch):
    monkeypatch.setattr(cloud, "secret", "another")
    with pytest.raises(RequirementError, match="refused the credentials: run `modal token new`"):
        make().reset()
