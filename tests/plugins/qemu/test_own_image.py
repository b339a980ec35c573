"""A user's own image, booted by the BIOS: a real QEMU that starts in a moment, with no agent."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import psutil
import pytest

from forkenv import DriverError, InputError, InvalidAction, RequirementError, from_config, load_run
from forkenv_qemu.checkpoints.starts import STARTS
from support import CYCLES, alive, command, descendants, eventually, need, write
from support.vm import HANG_ON_A_KEY, boot_sector, flip_a_bit

pytestmark = pytest.mark.slow
DISPLAYS = ["screendump", "dbus"]
VARIABLE = "GYM_ANYTHING_QEMU_FAST_IO_BACKEND"


@pytest.fixture(scope="module")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def manifest(tmp_path, shared_cache, monkeypatch):
    need("qemu-system-x86_64", "qemu-img")
    monkeypatch.setenv("XDG_CACHE_HOME", str(shared_cache))
    monkeypatch.delenv(VARIABLE, raising=False)
    boot_sector(tmp_path / "disk.img")
    return write(
        tmp_path / "vm.toml",
        """
        [environment]
        driver = "qemu"
        settle_timeout_s = 30
        options = { image = "disk.img", memory_mb = 16, boot_quiet_s = 1 }
        """,
    )


def vm(record=False, **options):
    overrides = {"environment": {"options": options}}
    return from_config("vm.toml", overrides=overrides, fast_io=True, record=record)


def typed(env, text):
    return env.step({"type": "type", "text": text}, settle=True)[0]["screen"]["image"]


def text_on_screen(env):
    dump = env.world.driver._vm.qemu.ask("xp /2000hx 0xb8000")
    return "".join(chr(int(cell, 16) & 0xFF) for cell in dump.split() if cell[:2] == "0x").rstrip()


def qemus(pid=None):
    return [p for p in alive(descendants(pid)) if p.name().startswith("qemu-system")]


def boots(caplog):
    return sum("Booting a VM on QEMU" in message for message in caplog.messages)


@pytest.mark.parametrize("devices", ["virtio", "legacy"])
def test_without_an_agent_it_sees_and_types(devices):
    text = "".join(map(chr, range(32, 127))) * 2
    with vm(devices=devices) as env:
        blank = env.reset()["screen"]["image"]
        assert "shell" not in env.capabilities
        assert blank.getbbox() is None
        with pytest.raises(InvalidAction, match=r"'é' \(U\+00E9\) cannot be typed"):
            env.step([{"type": "type", "text": "never"}, {"type": "type", "text": "café"}])
        assert typed(env, text).getbbox()
        assert text_on_screen(env) == text


def test_a_pointer_that_the_guest_cannot_take_is_a_refusal():
    with vm() as env:
        env.reset()
        result = env.step({"type": "click", "x": 1, "y": 1})[3]["action_result"]
    assert not result["ok"]
    assert 'devices = "legacy"' in result["error"]


def test_both_displays_show_text_mode_alike_after_a_restore():
    with vm(display="dbus") as pushed, vm(display="screendump") as dumped:
        assert pushed.reset()["screen"]["image"] == dumped.reset()["screen"]["image"]
        image = typed(pushed, "Hello")
        assert image == typed(dumped, "Hello")
        assert pushed.restore(pushed.checkpoint(), verify=False)["screen"]["image"] == image


def test_the_variable_selects_the_display_and_the_option_wins(monkeypatch):
    monkeypatch.setenv(VARIABLE, "dbus")
    for options, expected in [({}, "dbus,p2p=yes"), ({"display": "screendump"}, "none")]:
        with vm(**options) as env:
            env.reset()
            words = qemus()[0].cmdline()
            assert words[words.index("-display") + 1] == expected


def test_an_unknown_display_is_refused(monkeypatch):
    with pytest.raises(InputError, match=r"options\.display.*dbus"):
        vm(display="dbuss")
    monkeypatch.setenv(VARIABLE, "vnc")
    with pytest.raises(RequirementError, match=f'{VARIABLE} is "vnc"'):
        vm()


def test_a_qemu_without_the_dbus_module_is_refused(tmp_path, monkeypatch):
    wrapper = write(
        tmp_path / "bin" / "qemu-system-x86_64",
        f'#!/bin/sh\n{shutil.which("qemu-system-x86_64")} "$@" | grep -v dbus\n',
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")
    with pytest.raises(RequirementError, match="apt-get install qemu-system-gui"):
        vm(display="dbus")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": "/nowhere/disk.img"}, "/nowhere/disk.img is missing"),
        ({"build": "desktop"}, "not both"),
        ({"append": "quiet"}, "need kernel"),
        ({"ready": "true"}, "guest_agent = true"),
    ],
)
def test_wrong_options_are_refused_before_anything_starts(options, message):
    with pytest.raises(InputError, match=message):
        vm(**options)


def test_the_network_is_off_unless_asked_and_no_socket_has_an_address():
    for network in (False, True):
        with vm(network=network) as env:
            env.reset()
            assert bool(env._plan.side_effects) == network
            assert bool(env.world.driver._vm.qemu.ask("info network")) == network
            assert not any(c.laddr for c in qemus()[0].net_connections("all"))


def test_reset_boots_once_for_each_image_and_options_and_sets_up_each_time(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    caplog.set_level("INFO", "forkenv.qemu")
    write(
        tmp_path / "prepare.py", "def say(world, text): world.play({'type': 'type', 'text': text})"
    )

    def start(text, **options):
        setup = [{"python": "prepare:say", "args": {"text": text}}]
        overrides = {"environment": {"options": options}, "task": {"setup": setup}}
        with from_config("vm.toml", overrides=overrides, record=False) as env:
            env.reset()
            env.step({"type": "type", "text": "dirt"})
            env.reset()
            return text_on_screen(env), boots(caplog), len(STARTS.entries())

    assert start("one") == ("one", 1, 1)
    assert start("two", display="dbus") == ("two", 1, 1)
    flip_a_bit(STARTS.entries()[0] / "files" / "memory")
    assert start("one") == ("one", 2, 1)
    assert start("one", memory_mb=32) == ("one", 3, 2)
    assert start("one", cache=False) == ("one", 5, 2)
    with open("disk.img", "ab") as disk:
        disk.write(bytes(512))
    assert start("one") == ("one", 6, 3)
    assert ("with TCG" in caplog.text) != ("with KVM" in caplog.text)


def test_pruning_breaks_neither_a_run_nor_a_live_vm(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with vm(record=True) as env:
        env.reset()
        typed(env, "kept")
        run_dir = env.run_dir
        assert "disk.img, booted" in command("forkenv", "qemu", "cache").stdout
        assert "Removed 0." in command("forkenv", "qemu", "prune", "--unused-days", 1).stdout
        assert "Removed 1." in command("forkenv", "qemu", "prune").stdout
        assert not STARTS.entries()
        env.restore(env.checkpoint())
        env.reset()
    env, _ = load_run(run_dir).resume(step=1)
    with env:
        assert text_on_screen(env) == "kept"


def test_a_changed_or_missing_base_image_is_detected(tmp_path):
    backing = tmp_path / "disk.img"
    subprocess.run(
        ["qemu-img", "create", "-qf", "qcow2", "-Fraw", "-b", backing, "top"], check=True
    )
    original = (tmp_path / "top").read_bytes(), backing.read_bytes()
    with vm(record=True, image=str(tmp_path / "top")) as env:
        env.reset()
        run_dir, point = env.run_dir, env.checkpoint()
        assert ((tmp_path / "top").read_bytes(), backing.read_bytes()) == original
        boot_sector(backing, HANG_ON_A_KEY)
        with pytest.raises(DriverError, match=r"disk\.img has changed"):
            env.restore(point)
    (tmp_path / "top").unlink()
    resumed = command("forkenv", "resume", run_dir, "--step", 0)
    assert resumed.returncode == 2
    assert str(tmp_path / "top") in resumed.stderr


def test_100_released_checkpoints_leave_the_disk_flat(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with vm(quiet_s=0.01) as env:
        env.reset()
        env.checkpoint().release()
        before = STARTS.cache.size([tmp_path, *STARTS.entries()])
        for _ in range(100):
            env.checkpoint().release()
        assert STARTS.cache.size([tmp_path, *STARTS.entries()]) <= before + (64 << 10)


@pytest.mark.parametrize("display", DISPLAYS)
def test_a_qemu_that_dies_mid_step_is_reported_in_its_own_words(display):
    with vm(record=True, display=display) as env:
        env.reset()
        typed(env, "a")
        threading.Timer(0.2, qemus()[0].terminate).start()
        with pytest.raises(DriverError, match="terminating on signal 15"):
            typed(env, "a" * 100_000)
        assert len(load_run(env.run_dir).steps) == 2
        env.reset()
        qemus()[0].kill()
        with pytest.raises(DriverError, match="killed by signal 9"):
            typed(env, "a")


def test_a_qemu_that_cannot_start_is_reported_in_its_own_words(tmp_path):
    kernel = write(tmp_path / "kernel", "not a kernel")
    with vm(kernel=str(kernel)) as env, pytest.raises(DriverError, match=r"(?s)QEMU said:.*kernel"):
        env.reset()


def test_a_guest_that_hangs_is_an_error(tmp_path):
    boot_sector(tmp_path / "disk.img", HANG_ON_A_KEY)
    with vm(answer_timeout_s=4) as env:
        env.reset()
        with pytest.raises(DriverError, match=r'(?s)the guest hangs.*status as "running"'):
            typed(env, "abc")
    assert not qemus()


def test_a_qemu_that_hangs_is_an_error():
    with vm(answer_timeout_s=4) as env:
        env.reset()
        qemus()[0].suspend()
        with pytest.raises(DriverError, match="QEMU did not answer screendump within 4 s"):
            env.capture_observation()
    assert not qemus()


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_no_qemu_outlives_its_owner(tmp_path, ending):
    script = """
import forkenv, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
with forkenv.from_config("vm.toml", record=False) as env:
    env.reset()
    forks = env.fork(1)
    print(flush=True)
    env.step({"type": "type", "text": "a" * 100_000})
"""
    (temporary := tmp_path / "tmp").mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"TMPDIR": str(temporary), VARIABLE: "dbus"},
    ) as owner:
        owner.stdout.readline()
        family = descendants(owner.pid)
        assert len(qemus(owner.pid)) == 2
        owner.send_signal(ending)
    eventually(lambda: not alive(family) and not any(temporary.iterdir()), timeout=60)


@pytest.mark.parametrize("display", DISPLAYS)
def test_starting_and_closing_leaks_nothing(tmp_path, monkeypatch, display):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))

    def live():
        with vm(display=display) as env:
            env.reset()
            env.restore(env.checkpoint())
        del env
        me = psutil.Process()
        files = list(Path(temporary).iterdir())
        return len(alive(descendants())), threading.active_count(), me.num_fds(), files

    first = live()
    assert [live() for _ in range(CYCLES)] == [first] * CYCLES
