import contextlib
import json
import os
import random
import signal
import socket
import string
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from PIL import Image, ImageGrab
from Xlib import X
from Xlib.display import Display

from forkenv import (
    DriverError,
    RequirementError,
    RestoreDiverged,
    SetupError,
    from_config,
    load_run,
)
from support import CYCLES, EXAMPLES, alive, command, descendants, eventually, need, write

pytestmark = pytest.mark.slow

TYPEWRITER = "xterm -e 'stty raw -echo; cat > typed'"


def typed(text):
    return {"type": "type", "text": text}


def test_the_example_runs_and_resumes_from_the_command_line():
    need("Xvfb", "xterm", "bwrap")
    ran = command("forkenv", "run", EXAMPLES / "desktop", "--task", "rename", "--json")
    reply = json.loads(ran.stdout)
    assert (ran.returncode, reply["passed"]) == (0, True)
    frames = [step.observation["screen"]["image"] for step in load_run(reply["run_dir"]).steps]
    assert frames[0].size == (1024, 640) and frames[0] != frames[-1]
    resumed = json.loads(
        command("forkenv", "resume", reply["run_dir"], "--step", 4, "--json").stdout
    )
    assert (resumed["passed"], resumed["proof"]["compared"]) == (True, ["state", "screen"])


@pytest.mark.parametrize("caps_lock", [False, True])
def test_typing_is_exact(desktop, caps_lock):
    env, dice = desktop(launch=[TYPEWRITER]), random.Random(0)
    many = [chr(0x4E00 + n) for n in range(400)]  # More than there are spare keys.
    text = "".join(dice.sample([*many, *(string.printable[:95] + "éÉßñÑ¿€жЖ你🙂🎉") * 2], 500))
    if caps_lock:
        env.step({"type": "key", "keys": "capslock"})
    env.step([typed(text), typed("aé")])
    env.step({"type": "key", "keys": "b"})
    expected = text + "aé" + ("B" if caps_lock else "b")
    eventually(lambda: len(env.world.read_file("typed").decode(errors="replace")) >= len(expected))
    assert env.world.read_file("typed").decode() == expected


def test_frames_equal_an_independent_screenshot(desktop, display):
    env = desktop(display=display, launch=["xterm -geometry 70x18+9+9"])
    kept = []
    for line in ("echo one\n", "seq 200\n", "printf '\\033[41m%999s\\n'\n", "x"):
        image = env.step([{"type": "move", "x": 50, "y": 50}, typed(line)], settle=True)[0][
            "screen"
        ]["image"]
        kept.append((image, ImageGrab.grab(xdisplay=display).convert("RGB")))
    assert [ours.tobytes() == theirs.tobytes() for ours, theirs in kept] == [True] * 4
    assert len({ours.tobytes() for ours, _ in kept}) == 4
    env.close()
    assert Image.open(load_run(env.run_dir).steps[2].picture()).tobytes() == kept[1][1].tobytes()


@pytest.mark.parametrize("ending", ["reset", "close", "error"])
def test_an_attached_display_is_left_with_nothing_held(desktop, display, ending):
    env, watcher = desktop(display=display), Display(display)
    keymap = watcher.get_keyboard_mapping(8, 248)
    env.step([typed("你"), {"type": "key_down", "keys": "ctrl+q"}, {"type": "mouse_down"}])
    assert watcher.screen().root.query_pointer().mask == X.ControlMask | X.Button1Mask
    if ending == "error":
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            env.step({"type": "wait", "seconds": 60})
    else:
        getattr(env, ending)()
    assert (watcher.screen().root.query_pointer().mask, any(watcher.query_keymap())) == (0, False)
    assert [row[:2] for row in watcher.get_keyboard_mapping(8, 248)] == [row[:2] for row in keymap]
    watcher.close()


def test_the_sandbox_has_its_own_home_and_no_network_unless_asked(desktop, tmp_path, monkeypatch):
    monkeypatch.setenv("OUR_KEY", "secret")
    (tmp_path / "shared.txt").write_text("offered")
    with socket.create_server(("127.0.0.1", 0)) as ours:
        reach = f"echo > /dev/tcp/127.0.0.1/{ours.getsockname()[1]}"
        env = desktop(mounts=[{"source": "shared.txt", "target": "in.txt"}], env={"GREETING": "hi"})
        assert env.world.execute(reach).returncode != 0
        assert desktop(network=True).world.execute(reach).returncode == 0
    seen = env.world.execute(
        f"touch note; echo $HOME $GREETING $OUR_KEY $(cat in.txt); ls {tmp_path}/*"
    )
    assert (seen.stdout, seen.returncode) == ("/home/user hi offered\n", 2)
    env.reset()
    assert env.world.execute("ls").stdout == "in.txt\n"


def test_without_bubblewrap_the_option_is_named(tmp_path):
    need("Xvfb")
    fake = tmp_path / "bwrap"
    fake.write_text("#!/bin/sh\necho no user namespaces >&2; exit 1")
    fake.chmod(0o755)
    variables = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    words = "forkenv", "run", EXAMPLES / "desktop", "--task", "rename"
    ran = command(*words, env=variables)
    assert (
        ran.returncode,
        "no user namespaces" in ran.stderr,
        "sandbox = false" in ran.stderr,
    ) == (2, True, True)
    assert (
        command(*words, "--set", "environment.options.sandbox=false", env=variables).returncode == 0
    )


def test_set_up_and_verifiers_reach_inside(desktop, tmp_path):
    (tmp_path / "tools/empty").mkdir(parents=True)
    (tmp_path / "tools/say it").write_text("#!/bin/sh\necho 42")
    (tmp_path / "tools/say it").chmod(0o755)
    task = {
        "setup": [{"copy": "tools", "to": "bin"}, {"run": "sleep 600 & 'bin/say it' > out"}],
        "verify": [
            {"type": "file", "path": "out", "equals": "42"},
            {"type": "command", "run": "test -d bin/empty"},
            {"type": "command", "run": "cat out", "at_least": 43},
            {"type": "command", "run": "echo 42; false", "equals": "42"},
            {"type": "file", "path": "absent"},
        ],
    }
    assert [check["passed"] for check in desktop(task).finish().checks] == [
        True,
        True,
        False,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"task": {"setup": [{"run": "echo no >&2; exit 7"}]}}, SetupError, "exit status 7: no"),
        ({"task": {"setup": [{"run": "sleep 60", "timeout_s": 0.1}]}}, SetupError, "did not end"),
        ({"launch": ["xtrem"]}, DriverError, "'xtrem' ended with status 127.*not found"),
        (
            {"launch": ["xterm -T one"], "wait_for": ["two"], "start_timeout_s": 3},
            DriverError,
            "there are.*one",
        ),
    ],
)
def test_a_failed_start_is_an_error_and_leaves_nothing(desktop, settings, error, message):
    before = descendants()
    with pytest.raises(error, match=message):
        desktop(**settings)
    assert set(descendants()) <= set(before)


def test_replay_notices_what_it_cannot_repeat(desktop):
    environment = {
        "restore": "replay",
        "state_commands": {"note": "cat note"},
        "settle_timeout_s": 1,
    }
    env = desktop(environment=environment, launch=["xterm"])
    for line in ("echo same > note\n", "date +%N > note\n", "true\n"):
        env.step(typed(line), settle=True)
    run = load_run(env.run_dir)
    with run.resume(1)[0] as resumed:
        assert resumed.world.state() == {"note": "same"}
    with pytest.raises(RestoreDiverged, match="at step 2: state.note"):
        run.resume(3)


def test_an_unsettled_frame_is_no_evidence(desktop):
    env = desktop(environment={"restore": "replay"}, launch=["xterm"])
    env.step(typed("a"))
    env.step(typed("b"), settle=True)
    for step, level in ((1, "unverified"), (2, "screen_only")):
        with load_run(env.run_dir).resume(step)[0] as resumed:
            assert resumed.proof.level == level


def test_vnc_is_on_loopback_and_asks_for_its_password(desktop, capsys):
    need("x11vnc")
    env = desktop(vnc=True)
    driver = env.world.driver
    assert driver.vnc_address[0] == "127.0.0.1" and driver.vnc_password in capsys.readouterr().err
    assert "x11vnc" not in [process.name() for process in descendants()]
    with (
        socket.create_connection(driver.vnc_address, timeout=30) as link,
        link.makefile("rb") as stream,
    ):
        link.sendall(stream.read(12))
        password_only = b"\x01\x02"
        assert stream.read(2) == password_only


def test_a_killed_server_is_a_clear_error_and_the_record_opens(desktop):
    env = desktop(launch=["xterm"])
    env.step(typed("a"), settle=True)
    (server,) = [process for process in descendants() if process.name() == "Xvfb"]
    threading.Timer(0.1, server.kill).start()
    with pytest.raises(DriverError, match="the X server has gone"):
        env.step([{"type": "wait", "seconds": 1}, typed("b")])
    assert (len(load_run(env.run_dir).steps), load_run(env.run_dir).problems()) == (2, [])
    env.reset()


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("pkill Xvfb", "broke_world"),
        ("kill -9 -1", "broke_world"),
        ("pkill -9 dbus-daemon", "broke_world"),
        ("pkill python; exit", "done"),
    ],
)
def test_an_agent_that_breaks_its_desktop_is_judged(desktop, line, reason):
    task = {"verify": [{"type": "file", "path": "work"}]}
    env = desktop(task, {"observe": ["screen", "accessibility"]}, launch=["xterm"])
    if not env.step(typed(f"touch work; {line}\n"), settle=True)[2]:
        env.step([typed("more"), {"type": "done"}], settle=True)
    result = load_run(env.run_dir).result
    assert (result.reason, result.error, result.passed) == (reason, None, True)


def test_a_server_that_crashes_is_an_error(desktop):
    with pytest.raises(DriverError, match="the X server has gone"):
        desktop(launch=["xterm"]).step(typed("pkill -SEGV Xvfb\n"), settle=True)


@pytest.mark.parametrize("sandbox", ["true", "false"])
@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_the_owner(tmp_path, sandbox, death):
    need("Xvfb", "xterm", "bwrap")
    (tmp_path / "tmp").mkdir()
    script = (
        '[{ type = "type", text = "setsid nohup sleep 600 &\\n" }, { type = "wait", seconds = 50 }]'
    )
    words = [
        sys.executable,
        "-m",
        "forkenv",
        "run",
        EXAMPLES / "desktop",
        "--task",
        "rename",
        "--out",
        "run",
    ]
    words += ["--set", f"environment.options.sandbox={sandbox}", "--set", f"task.actions={script}"]
    with subprocess.Popen(words, env=os.environ | {"TMPDIR": str(tmp_path / "tmp")}) as owner:
        log = tmp_path / "run/steps.jsonl"
        eventually(lambda: log.exists() and log.read_bytes().count(b"\n") == 2, timeout=60)
        family = descendants(owner.pid)
        assert {"Xvfb", "xterm", "sleep"} <= {process.name() for process in family}
        owner.send_signal(death)
    eventually(lambda: not alive(family) and not list((tmp_path / "tmp").iterdir()))
    assert len(load_run("run").steps) == 2


@pytest.mark.parametrize("sandbox", [True, False])
def test_detached_jobs_end_at_close(desktop, sandbox):
    earlier = descendants()  # Other tests in this process may have left a helper.
    env = desktop(sandbox=sandbox)
    env.world.execute("nohup sleep 600 & (env -i setsid sleep 600 &)")
    eventually(lambda: [p.name() for p in descendants()].count("sleep") == 2)
    family = [process for process in descendants() if process not in earlier]
    env.close()
    assert not alive(family)


def test_four_forks_are_restored_side_by_side(desktop):
    environment = {"restore": "replay", "state_commands": {"files": "ls"}}
    env = desktop(environment=environment, launch=["xterm"])
    env.step(typed("touch made\n"), settle=True)
    with contextlib.ExitStack() as stack:
        forks = [stack.enter_context(fork) for fork in env.fork(4)]
        found = [(fork.proof.level, fork.world.state()) for fork in forks]
    assert found == [("verified", {"files": "made"})] * 4


def test_an_overwritten_python_xlib_is_refused(desktop, monkeypatch):
    monkeypatch.setattr("Xlib.__version__", (0, 15))
    with pytest.raises(RequirementError, match="python3-xlib"):
        desktop()


def test_starting_and_closing_leaks_nothing():
    need("Xvfb", "bwrap")
    me = psutil.Process()
    options = {"launch": [], "size": [64, 64], "quiet_ms": 2, "timer_ms": 0}
    overrides = {"environment": {"options": options}}

    def footprint():
        with from_config(EXAMPLES / "desktop", "greeting", overrides, record=False) as env:
            env.reset()
            env.step(typed("a"))
        shared = [area for area in me.memory_maps(grouped=False) if "forkenv-screen" in area.path]
        return me.num_fds(), threading.active_count(), len(descendants()), len(shared)

    first, *_, last = [footprint() for _ in range(CYCLES)]
    assert all(after <= before for before, after in zip(first, last, strict=True)), (first, last)


def test_the_sandbox_shows_programs_and_their_settings_and_nothing_else(desktop):
    # The desktop is started in a mount namespace of the test's own, which has these files.
    script = """if True:
        import forkenv
        with forkenv.from_config("task.toml", record=False) as env:
            env.reset()
            search = "grep -rls planted-token /etc /opt /usr/src /home"
            print(env.world.execute(f"{search}; whoami; getent hosts localhost | wc -l").stdout)
        """
    write(Path("etc/npmrc"), "planted-token")
    write(Path("opt/project/solution.sh"), "planted-token")
    planted = ["--bind", "opt", "/opt", "--bind", "opt", "/usr/src"]
    planted += ["--bind", "etc/npmrc", os.path.realpath("/etc/environment")]
    if Path(sys.base_prefix).is_relative_to("/opt"):
        planted += ["--ro-bind", sys.base_prefix, sys.base_prefix]
    words = ["bwrap", "--dev-bind", "/", "/", *planted, sys.executable, "-c", script]
    assert subprocess.check_output(words, text=True).split() == ["user", "1"]
