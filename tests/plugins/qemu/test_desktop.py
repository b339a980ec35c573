"""The driver on the example's Debian desktop. All of these share one cold boot, by the cache."""

import contextlib
import json
import os
import random
import re
import socket
import string
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest

from forkenv import DriverError, load_run, spawn
from forkenv_qemu.checkpoints import migration
from forkenv_qemu.process import host
from forkenv_qemu.process.ports import ForwardedPort
from support import command
from support.desktops import editor_in_a_vm, solve
from support.vm import BUILD, BUILD_COMMAND, EXAMPLE, desktop, desktop_image, path_with_qemu_10, run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def pixels(observation):
    image = observation["screen"]["image"]
    return image.size, image.tobytes()


def type_text(env, text):
    return env.step({"type": "type", "text": text}, settle=True)[0]


def start_in_terminal(env, line, process):
    type_text(env, line + "\n")
    run(env, f"until pgrep -x {process}; do sleep 0.1; done", 60)
    return env.step([], settle=True)[0]


@pytest.fixture
def env():
    with desktop(overrides={"task": {"max_steps": 1000}}) as env:
        env.reset()
        yield env


@pytest.mark.parametrize(
    ("task", "display"),
    [("note", "screendump"), pytest.param("edit", "dbus", marks=pytest.mark.thorough)],
)
def test_the_example_passes_integrate_check(task, display):
    desktop_image()
    checked = command(
        *("integrate", "check", EXAMPLE, "--task", task, "--restore-points", "2"),
        *("--set", f'environment.options.build="{BUILD}"'),
        env=os.environ | {"GYM_ANYTHING_QEMU_FAST_IO_BACKEND": display},
        timeout=1200,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_shell(env):
    guest = env.world
    assert run(env, 'sleep 600 & echo "it\'s $PWD"') == "it's /root\n"
    assert run(env, "[[ -n $BASH_VERSION ]] && echo {a,b}") == "a b\n"
    assert guest.execute("kill -9 $$").returncode == 137
    with pytest.raises(TimeoutError):
        guest.execute("sleep 601 | sleep 602", timeout=1)
    assert re.findall(r"sleep 60\d", run(env, "ps ax")) == ["sleep 600"]
    data = random.Random(0).randbytes(1_100_000)
    guest.write_file("a 'b'/c", data)
    assert guest.read_file("/root/a 'b'/c") == data
    for missing in ("nothing", "a 'b'"):
        with pytest.raises(FileNotFoundError):
            guest.read_file(missing)
    assert run(env, "ls /sys/class/net") == "lo\n"


def test_500_mixed_characters_arrive_exactly_on_a_loaded_host(env):
    alphabet = string.ascii_letters + string.digits + string.punctuation + " \t\n"
    text = alphabet + "".join(random.Random(1).choices(alphabet, k=499 - len(alphabet))) + "\n"
    start_in_terminal(env, "cat > typed", "cat")
    # QEMU shares one processor with two programs that never yield it.
    (qemu,) = (p for p in psutil.Process().children() if p.name().startswith("qemu-system"))
    hogs = [spawn([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        for thread in [t.id for t in qemu.threads()] + [hog.pid for hog in hogs]:
            os.sched_setaffinity(thread, [min(os.sched_getaffinity(0))])
        env.step({"type": "type", "text": text})
    finally:
        for hog in hogs:
            hog.stop()
    env.step([{"type": "key", "keys": "capslock"}, {"type": "key_down", "keys": "shift"}])
    type_text(env, "aB1!\n")
    assert env.world.read_file("typed").decode() == text + "aB1!\n"


def test_any_text_arrives_on_any_layout_and_after_a_restore(env):
    many = "".join(chr(0x4E00 + n) for n in range(60))  # More than there are spare keys.
    mixed = f"Zebra /q? <Щука> é 🙂 {many}\n"
    start_in_terminal(env, "cat > typed", "cat")
    type_text(env, mixed)
    env.restore(env.checkpoint())
    run(env, "setxkbmap us,ru -option grp:alt_shift_toggle")
    env.step({"type": "key", "keys": "alt+shift"}, settle=True)
    env.step([{"type": "key", "keys": "y"}, {"type": "key", "keys": "é"}], settle=True)
    type_text(env, mixed)
    env.step({"type": "key", "keys": "ctrl+d"}, settle=True)
    assert env.world.read_file("typed").decode() == f"{mixed}yé{mixed}"
    assert env.world.execute("pgrep -x cat").returncode == 1


def test_a_correct_solution_in_a_gtk_editor_passes():
    with editor_in_a_vm() as env:
        outcome = solve(env)
    assert (outcome.passed, set(outcome.settlings)) == (True, {"quiet"})


def test_clicks_in_two_steps_are_no_double_click_across_a_checkpoint(env):
    run(env, "xev -geometry 300x300+1200+100 -event button > events &")
    run(env, "until xwininfo -name 'Event Tester' | grep IsViewable; do sleep 0.1; done")
    click = {"type": "click", "x": 1300, "y": 300}
    env.step([], settle=True)
    env.step(click, settle=True)
    env.step(click, settle=True)
    env.restore(env.checkpoint())
    env.step(click, settle=True)
    times_ms = re.findall(r"ButtonPress event.*?time (\d+)", run(env, "cat events"), re.DOTALL)
    first, second, third = map(int, times_ms)
    assert min(second - first, third - second) > 500


def test_an_application_gets_every_pointer_event_in_order(env):
    run(env, "xev -geometry 1920x1080+0+0 -event button -event keyboard > events &")
    run(env, "until xwininfo -name 'Event Tester' | grep IsViewable; do sleep 0.1; done")
    env.step([], settle=True)
    steps = [
        {"type": "click", "x": 1900, "y": 1000, "count": 2},
        {"type": "key_down", "keys": "ctrl"},
        {"type": "click", "x": 333, "y": 777, "button": "right"},
        {"type": "key_up", "keys": "ctrl"},
        {"type": "drag", "path": [[101, 102], [500, 500], [961, 541]], "button": "middle"},
        {"type": "scroll", "dy": 40, "dx": -9},
        {"type": "scroll", "dy": -1, "dx": 1},
    ]
    env.step(steps, settle=True)
    pattern = r"Button(\w+) event.*?root:\((\d+),(\d+)\).*?state (\w+), button (\d)"
    events = re.findall(pattern, run(env, "cat events"), re.DOTALL)
    presses = [(int(b), int(x), int(y)) for kind, x, y, _, b in events if kind == "Press"]
    wheel = [(button, 961, 541) for button in [5] * 40 + [6] * 9 + [4, 7]]
    assert presses == [(1, 1900, 1000)] * 2 + [(3, 333, 777), (2, 101, 102), *wheel]
    assert len(events) == 2 * len(presses)
    assert [state for kind, *_, state, _ in events if kind == "Press"][1:4] == ["0x0", "0x4", "0x0"]


def test_both_displays_give_the_same_pixels_through_a_change_of_resolution():
    with desktop(display="dbus") as pushed, desktop(display="screendump") as dumped:
        assert pixels(pushed.reset()) == pixels(dumped.reset())
        for size in [(1024, 768), (1920, 1080)]:
            seen = []
            for env in (pushed, dumped):
                run(env, "xrandr -s {}x{}".format(*size))
                env.step([], settle=True)
                env.step({"type": "click", "x": 20, "y": size[1] - 16}, settle=True)
                seen.append(pixels(env.capture_observation()))
                closed = env.step({"type": "key", "keys": "escape"}, settle=True)[0]
                assert pixels(closed) != seen[-1], "the click did not open the menu"
            assert seen[0][0] == size
            assert seen[0] == seen[1]


def test_an_unsaved_buffer_and_a_process_come_back_in_a_new_process(tmp_path):
    overrides = {"environment": {"checkpoint_every": 2}}
    with desktop("edit", overrides, record=True, out=tmp_path / "run") as env:
        env.reset()
        for action in env.task.actions[:2]:
            env.step(action, settle=True)
        assert run(env, "cat shopping.txt") == "bread\nmilk\n"
    memories = {path.stat().st_ino for path in (tmp_path / "run").rglob("memory")}
    assert len(memories) == 1, "the two checkpoints share one memory image"
    assert all(path.stat().st_size < 64 << 20 for path in (tmp_path / "run").rglob("state"))

    resumed = command("forkenv", "resume", tmp_path / "run", "--step", 2, "--json", timeout=600)
    assert resumed.returncode == 0, resumed.stderr
    assert json.loads(resumed.stdout)["passed"] is True
    env, _ = load_run(tmp_path / "run").resume(step=1)
    with env:
        assert (env.proof.level, env.proof.replayed) == ("verified", 1)


def test_forks_run_beside_their_parent_and_share_nothing_that_they_write(env):
    run(env, "echo disk > mark; sync; echo memory > /run/mark")
    left, right = env.fork(2)
    with left, right:
        family = {"parent": env, "left": left, "right": right}
        for name, member in family.items():
            run(member, f"echo {name} | tee -a mark >> /run/mark; sync")
        for name, member in family.items():
            seen = run(member, "echo 1 > /proc/sys/vm/drop_caches; cat mark /run/mark")
            assert seen.split() == ["disk", name, "memory", name]
        env.close()
        assert run(left, "tail -n 1 mark") == "left\n"


def test_large_changes_to_disk_and_memory_are_saved_once_and_then_shared(env):
    run(env, "dd if=/usr/lib/x86_64-linux-gnu/libLLVM-15.so.1 of=big bs=1M count=40 conv=fsync")
    first = env.checkpoint()
    run(env, "echo later > after; sync")
    second = env.checkpoint()
    folders = [point._point.source.saved.folder.path for point in (first, second)]
    for name in ("layer-0000", "memory"):
        assert (folders[0] / name).samefile(folders[1] / name)
    assert (folders[1] / "top").stat().st_size < 4 << 20
    intact = "cmp -n 41943040 big /usr/lib/x86_64-linux-gnu/libLLVM-15.so.1"
    env.restore(second)
    assert run(env, f"echo 1 > /proc/sys/vm/drop_caches; {intact} && ls") == "after\nbig\n"
    env.restore(first)
    assert run(env, "ls") == "big\n"


@pytest.mark.parametrize("version", ["installed", "10."])
def test_a_guest_with_well_used_memory_and_a_network_is_saved_and_restored(version, monkeypatch):
    if version != "installed":
        monkeypatch.setenv("PATH", path_with_qemu_10())
        assert host.version(host.find_qemu()).startswith(version)
    with socket.create_server(("127.0.0.1", 0)) as server, desktop(network=True) as env:
        env.reset()
        run(env, "head -c 1M /dev/urandom > seed; for n in {1..200}; do cat seed; done > /run/big")
        env.checkpoint()
        run(env, "echo changed | dd of=/run/big bs=1M seek=199 conv=notrunc")
        point = env.checkpoint()
        assert (point._point.source.saved.folder.path / "state").stat().st_size < 32 << 20
        run(env, "rm /run/big")
        env.restore(point)
        assert (
            run(env, "cmp -n 1M -i 150M:0 /run/big seed && tail -c 1M /run/big | head -n 1")
            == "changed\n"
        )
        # QEMU's user network gives the guest our loopback at this address.
        run(env, f"echo hello > /dev/tcp/10.0.2.2/{server.getsockname()[1]}")
        with server.accept()[0] as link:
            assert link.recv(100) == b"hello\n"


def test_a_save_that_cannot_be_parsed_fails_at_once_and_the_vm_runs_on(env, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(migration, "_FOOTER", b"?")
        with pytest.raises(DriverError, match="does not know"):
            env.world.driver.checkpoint(tmp_path, just_reset=False)
    assert run(env, "echo alive") == "alive\n"
    env.restore(env.checkpoint())


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        ("echo c > /proc/sysrq-trigger", "(?s)GUEST_PANICKED.*Kernel panic"),
        ("poweroff -f", "guest-shutdown"),
    ],
)
def test_a_guest_that_stops_is_reported_in_qemus_words(env, ending, message):
    with pytest.raises(DriverError, match=message):
        run(env, ending)


@pytest.mark.parametrize(
    ("line", "detail"),
    [
        ("poweroff -f", "the guest shut down"),
        ("echo c > /proc/sysrq-trigger", "the guest crashed"),
        pytest.param("kill -9 -1", "qemu-guest-agent was ended", marks=pytest.mark.thorough),
        ("pkill -9 Xorg", "X server was ended"),
    ],
)
def test_an_agent_that_breaks_its_vm_is_judged(line, detail):
    with desktop(answer_timeout_s=10) as env:
        env.reset()
        for text in (f"{line}\n", "é"):
            if env.step({"type": "type", "text": text}, settle=True)[2]:
                break
        result = env.finish()
    assert (result.reason, result.error, result.passed) == ("broke_world", None, False)
    assert detail in result.detail


def test_a_guest_agent_that_is_killed_comes_back_to_judge(env):
    type_text(env, "echo 'Call Ada at 9' > note.txt; pkill qemu-ga\n")
    assert env.finish().passed


def test_only_a_set_up_marked_so_is_cached_and_any_other_draws_afresh():
    def draws(**marks):
        setup = [{"run": "head -c 16 /dev/urandom > drawn", **marks}]
        with desktop(overrides={"task": {"setup": setup}}) as env:
            return {env.reset(0) and env.world.read_file("drawn") for _ in range(3)}

    assert (len(draws()), len(draws(cache=True))) == (3, 1)


@pytest.mark.thorough
def test_a_forwarded_port_is_for_this_user_alone(monkeypatch):
    with desktop(network=True) as env:
        env.reset()
        run(env, "echo hello > page; busybox httpd -p 8000")
        with contextlib.closing(
            ForwardedPort(lambda: env.world.driver._vm.qemu, 8000)
        ) as forwarded:

            def fetch():
                url = f"http://127.0.0.1:{forwarded.port}/page"
                return httpx.get(url, trust_env=False, timeout=60).text

            assert [fetch(), fetch()] == ["hello\n"] * 2
            qemu = psutil.Process(env.world.driver._vm.qemu.pid)
            assert not [c for c in qemu.net_connections() if c.status == psutil.CONN_LISTEN]
            another = os.geteuid() + 1
            with monkeypatch.context() as patch, pytest.raises(httpx.TransportError):
                patch.setattr(os, "geteuid", lambda: another)
                fetch()


def test_a_guest_whose_agent_hangs_is_an_error():
    with desktop(answer_timeout_s=8) as env:
        env.reset()
        with pytest.raises(DriverError, match=r'(?s)guest hangs.*status as "running"'):
            run(env, "pkill -STOP qemu-ga; sleep 1")


def test_the_built_image_is_a_disk_with_kernel_and_initrd():
    folder = Path(desktop_image())
    info = subprocess.check_output(["qemu-img", "info", "--output=json", folder / "disk"])
    assert json.loads(info)["format"] == "qcow2"
    again = command(*BUILD_COMMAND)
    assert (again.stdout.strip(), "up to date" in again.stderr) == (str(folder), True)
