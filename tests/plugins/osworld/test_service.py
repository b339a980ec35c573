"""The `endpoint` configuration, on a guest that really runs what it is sent."""

import contextlib
import re
import socket
import threading

import psutil
import pytest

from forkenv import DriverError, InvalidAction, RequirementError, from_config, load_run
from forkenv_osworld.service import client as service
from support import CYCLES, EXAMPLES, command, eventually, write
from support.osworld_guest import Guest

pytestmark = pytest.mark.slow


def attach(guest, record=False, **options):
    manifest = write(guest.tmp / "plain.toml", '[environment]\ndriver = "osworld"')
    env = from_config(manifest, None, guest.overrides(**options), fast_io=True, record=record)
    env.reset()
    return env


@pytest.fixture
def env(guest):
    with attach(guest) as env:
        yield env


@contextlib.contextmanager
def window(env, title, program):
    pid = env.world.execute(f"{program} & echo $!").stdout.split()[-1]
    eventually(lambda: not env.world.execute(f"wmctrl -Fa {title}").returncode, 30)
    env.world.settle()
    yield
    env.world.execute(f"kill {pid}")


def typing(text):
    return {"type": "type", "text": text}


def test_text_stays_text_and_arrives_exactly(env, guest):
    many = "".join(map(chr, range(0x4E00, 0x4E00 + 96)))
    lines = ["a<b>c ~/x $HOME {0} %s \\n", "''')\"\"\"); open('ran', 'w') #", "Grüße Éé 🙂\tß"]
    with window(env, "Typing", "xterm -u8 -T Typing -e sh -c 'cat > typed'"):
        env.step(typing("\n".join(lines) + "\n"), settle=True)
        env.step(typing(many + "\n"), settle=True)  # It takes the keys that the last one borrowed.
        caps_lock = {"type": "key", "keys": "capslock"}
        env.step([caps_lock, typing("Case é"), caps_lock, {"type": "key", "keys": "<"}])
        env.step([{"type": "key", "keys": "ñ"}, typing("\n")], settle=True)
        wanted = [*lines, many, "Case é<ñ"]
        eventually(lambda: (guest.home / "typed").read_text().count("\n") == len(wanted))
    assert (guest.home / "typed").read_text().splitlines() == wanted
    assert not (guest.home / "ran").exists()


def test_text_that_cannot_arrive_is_refused_before_any_is_sent(env, guest):
    before = guest.requests()
    with pytest.raises(InvalidAction, match=r"97 different characters .* split it"):
        env.step([typing("a"), typing("".join(map(chr, range(0x4E00, 0x4E00 + 97))))])
    assert guest.requests() == before


def test_pointer_and_named_keys(env, guest):
    def events():
        log = (guest.home / "events").read_text()
        buttons = re.findall(r"Button(\w+) .*?root:\((\d+),(\d+)\).*?button (\d+)", log, re.S)
        keys = re.findall(r"KeyPress .*?keysym \w+, (\w+)", log, re.S)
        return [
            f"{kind} {n} {x},{y}" for kind, x, y, n in buttons if kind[0] == "P" or n < "4"
        ], keys

    with window(env, "Events", "xev -name Events -geometry 600x500+0+0 > events"):
        env.step(
            [
                {"type": "click", "x": 100, "y": 110, "button": "right"},
                {"type": "drag", "path": [[120, 130], [140, 150]]},
                {"type": "scroll", "dx": -1, "dy": 2},
                {"type": "key", "keys": "ctrl+shift+pagedown"},
                {"type": "key", "keys": "meta+menu+f12"},
            ]
        )
        eventually(lambda: len(events()[1]) == 6)
    pointer = ["Press 3 100,110", "Release 3 100,110", "Press 1 120,130", "Release 1 140,150"]
    pointer += ["Press 5 140,150", "Press 5 140,150", "Press 6 140,150"]
    assert events() == (pointer, ["Control_L", "Shift_L", "Next", "Super_L", "Menu", "F12"])


def test_screen_and_accessibility(env, guest):
    with window(env, "Green", "xterm -T Green -bg '#00ff00' -geometry 40x10+0+0"):
        before = guest.requests().count("/screenshot")
        image = env.step([], settle=True)[0]["screen"]["image"]
        # Each leaks a connection in the real service, so settling must not use them.
        assert guest.requests().count("/screenshot") == before + 1
        assert (image.size, image.getpixel((150, 100))) == ((1024, 640), (0, 255, 0))
        assert 'name="Green"' in env.world.observe(("accessibility",))["accessibility"]


def test_keys_held_at_the_end_are_released(guest, env):
    root = "Xlib.display.Display().screen().root"
    held = f"python -c 'import Xlib.display; print({root}.query_pointer().mask)'"
    with attach(guest) as other:
        other.step([{"type": "key_down", "keys": "ctrl"}])
        assert env.world.execute(held).stdout.split()[-1] == "4"
    assert env.world.execute(held).stdout.split()[-1] == "0"


def test_shell_does_what_the_services_own_route_cannot(env, monkeypatch):
    ran = env.world.execute("printf 'a\\xffb\\r\\n'; no-such-program")
    assert (ran.returncode, ran.stdout) == (127, "a\ufffdb\r\n")
    assert env.world.execute("sleep 600 & echo left").stdout == "left\n"
    monkeypatch.setattr(service, "LONGEST_WAIT_S", 0.05)
    assert env.world.execute("sleep 0.5; echo in turns").stdout == "in turns\n"
    with pytest.raises(TimeoutError):
        env.world.execute("sleep 601", timeout=0.2)
    assert "601" not in env.world.execute("cat /proc/*/cmdline").stdout


def test_a_command_that_looks_for_processes_does_not_find_our_own(env):
    assert env.world.execute("pgrep -af no-such-name").stdout == ""


def test_paths_stay_text(env, guest):
    for path in ("a b/é", "new/$HOME"):
        env.world.write_file(path, b"\0\xff")
        assert (guest.home / path).read_bytes() == env.world.read_file(path) == b"\0\xff"
    for path in ("missing", "$missing", "Desktop"):
        with pytest.raises(FileNotFoundError):
            env.world.read_file(path)


def test_a_module_that_the_agent_wrote_does_not_break_us(env, guest):
    write(guest.home / "json.py", "raise SystemExit(9)")
    assert env.world.execute("rm json.py").returncode == 0


@pytest.mark.parametrize(
    ("how", "route", "message"),
    [
        ("fail", "/execute", "answered /execute with HTTP 500: 500 Internal Server Error"),
        ("fail", "/screenshot", "HTTP 500: [^<]* leaks an X connection"),
        ("hang", "/screenshot", "did not answer /screenshot within 3 s"),
        ("garble", "/screenshot", "Welcome.* not a PNG"),
        ("garble", "/execute", "not with JSON that has returncode"),
    ],
)
def test_a_failing_service_is_a_clear_error_and_is_not_asked_twice(guest, how, route, message):
    with attach(guest, timeout_s=3 if how == "hang" else 60) as env:
        note, before = write(guest.tmp / how, route), guest.requests().count(route)
        try:
            with pytest.raises(DriverError, match=message):
                env.step(typing("a") if route == "/execute" else [])
        finally:
            note.unlink()
    assert guest.requests().count(route) == before + 1


def test_a_failed_command_and_a_dead_guest_are_errors_and_the_record_opens():
    with Guest() as guest:
        with attach(guest) as env:
            (guest.home / ".Xauthority").unlink()  # pyautogui cannot start without it.
            with pytest.raises(DriverError, match=r'(?s)"devices" program: exit status 1.*Xauth'):
                env.step(typing("a"))
        write(guest.home / ".Xauthority", "")
        with attach(guest, record=True) as env:
            env.step([])
            threading.Timer(0.3, guest.kill).start()
            with pytest.raises(DriverError, match="cannot reach the OSWorld service at http://127"):
                env.step(typing("a" * 100_000))
    assert len(load_run(env.run_dir).steps) == 2


def test_attaching_and_closing_leaks_nothing(guest):
    def held():
        attach(guest).close()
        return psutil.Process().num_fds(), threading.active_count()

    held()
    first = held()
    *_, last = [held() for _ in range(CYCLES)]
    assert all(now <= before for now, before in zip(last, first, strict=True))


def test_the_example_passes_the_check(guest):
    setting = f'environment.options.endpoint="{guest.endpoint}"'
    checked = command("integrate", "check", EXAMPLES / "osworld", "--set", setting)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"options": {"endpoint": None}}, "set exactly one of the options endpoint"),
        ({"options": {"provider_name": "docker"}}, "set exactly one of"),
        ({"restore": "replay"}, "a guest at an endpoint cannot be restored"),
        ({"restore": "native"}, 'has no "snapshot_restore"'),
        ({"options": {"endpoint": None, "provider_name": "aws"}}, "pip install desktop-env"),
    ],
)
def test_the_preflight(tmp_path, monkeypatch, environment, message):
    monkeypatch.setattr("forkenv.planning.profile._who_has", str)  # It would load every driver.
    text = '[environment]\ndriver = "osworld"\noptions.endpoint = "http://127.0.0.1:5000"'
    with pytest.raises(RequirementError, match=message):
        from_config(write(tmp_path / "a.toml", text), None, {"environment": environment})


def test_nobody_at_the_endpoint(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        endpoint = f"http://me:secret@127.0.0.1:{unused.getsockname()[1]}"
        text = f'[environment]\ndriver = "osworld"\noptions.endpoint = "{endpoint}"'
        with pytest.raises(DriverError, match=r"cannot reach the OSWorld service at http://127"):
            from_config(write(tmp_path / "a.toml", text), record=False).reset()


def test_screenshots_go_on_once_the_service_has_leaked_enough(monkeypatch):
    monkeypatch.setattr(service, "MOST_LEAKED", 8)
    with Guest() as guest:
        for _ in range(2):  # The second episode inherits the first one's leaks.
            with attach(guest) as env:
                env.world.settle()
                env.step({"type": "move", "x": 1023, "y": 639})  # The stand-in draws no pointer.
                screens = [env.step([])[0]["screen"]["image"] for _ in range(7)]
            assert len({screen.crop((0, 0, 1024, 600)).tobytes() for screen in screens}) == 1
        assert 0 < guest.requests().count("/screenshot") <= 8
