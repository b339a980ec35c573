"""One sandbox, used as an agent uses it, over a network that fails now and then."""

import socket
import struct
import subprocess
import threading

import pytest
from PIL import ImageChops
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from forkenv_modal.tls import client_context
from support import eventually

pytestmark = [pytest.mark.slow, pytest.mark.loopback_only]


@pytest.fixture(scope="module")
def env(make):
    with make(vnc=True, env={"GREETING": "it's $HOME"}) as env:
        env.reset()
        yield env


@pytest.fixture
def sandbox(env, cloud):
    return cloud.sandboxes[-1]


def type_text(env, text, settle=True):
    return env.step({"type": "type", "text": text}, settle=settle)[0]["screen"]["image"]


def test_text_arrives_exactly(env):
    text = "<a href='x'>Grüße 你好 🙂 \\n $HOME"
    type_text(env, "cat > typed\n")
    eventually(lambda: env.world.execute("test -e typed").returncode == 0)
    type_text(env, f"{text}\n")
    env.step({"type": "key", "keys": "ctrl+d"})
    eventually(lambda: env.world.execute("cat typed").stdout == f"{text}\n")


def test_the_patched_frame_is_the_servers_screen(env):
    type_text(env, "seq 1000; printf '\\e[41mred\\e[44mblue\\e[0m\\n'\n")
    type_text(env, "# x")
    env.world.write_file("/tmp/grab.py", b"from PIL import ImageGrab as G; G.grab().save('s.ppm')")

    def agrees():
        assert env.world.execute("python /tmp/grab.py").returncode == 0
        seen = env.capture_observation()["screen"]["image"]
        return env.world.read_file("s.ppm").endswith(seen.tobytes()) and len(seen.getcolors()) >= 4

    eventually(agrees, 30)
    type_text(env, "\n")


def test_a_step_is_one_round_trip_with_only_the_changed_pixels(env, sandbox):
    before = type_text(env, "clear\n#")
    trips, moved = sandbox.wire.round_trips, sandbox.wire.bytes
    for _ in range(20):
        type_text(env, "a", settle=False)
    # A step that is held up between acting and observing rightly asks for a newer frame.
    assert 20 <= sandbox.wire.round_trips - trips < 30
    assert (sandbox.wire.bytes - moved) / 20 < 640 * 400 * 3 / 100
    assert ImageChops.difference(before, type_text(env, "\n")).getbbox()


def test_a_frame_after_a_wait_is_not_the_one_from_before_it(env):
    type_text(env, "clear\n")
    red = {"type": "type", "text": "sleep 0.2; printf '\\e[48;2;255;0;0m \\e[0m'\n"}
    image = env.step([red, {"type": "wait", "seconds": 2}])[0]["screen"]["image"]
    assert (255, 0, 0) in [colour for _, colour in image.getcolors()]


@pytest.mark.parametrize("lost", ["request", "reply", "idle connection"])
def test_a_dropped_connection_neither_loses_nor_repeats_an_action(env, sandbox, lost):
    connections = sandbox.wire.connections
    type_text(env, "echo ")
    if lost == "idle connection":
        sandbox.wire.cut()
    else:
        sandbox.wire.lose = lost
    type_text(env, "once", settle=False)
    type_text(env, f" > '{lost}'\n")
    assert eventually(lambda: env.world.execute(f"cat '{lost}'").stdout) == "once\n"
    assert sandbox.wire.connections == connections + 1


def test_a_command_that_is_running_when_the_connection_drops_runs_once(env, sandbox):
    def cut():
        eventually((sandbox.root / "home/user/count").exists)
        sandbox.wire.cut()
        (sandbox.root / "home/user/go").touch()

    threading.Thread(target=cut).start()
    ran = env.world.execute("echo x >> count; until [ -e go ]; do sleep 0.05; done; cat count")
    assert ran.stdout == "x\n"


def test_shell(env):
    ran = env.world.execute('echo "$GREETING"; pwd >&2; exit 3')
    assert (ran.returncode, ran.stdout, ran.stderr) == (3, "it's $HOME\n", "/home/user\n")
    data = bytes(range(256)) * 12_000
    env.world.write_file("new/folder/file", data)
    assert env.world.read_file("/home/user/new/folder/file") == data
    with pytest.raises(FileNotFoundError):
        env.world.read_file("missing")
    with pytest.raises(TimeoutError):
        env.world.execute("sleep 60", timeout=0.1)


@pytest.mark.parametrize("path", ["/desktop", "/vnc", "/"])
@pytest.mark.parametrize("header", [None, "Bearer ", "Bearer wrong", "digest"])
def test_the_daemon_refuses_everything_without_the_token(sandbox, path, header):
    if header == "digest":
        (word,) = (w for w in sandbox.definition.entrypoint_args if w.startswith("--token-digest"))
        header = f"Bearer {word.partition('=')[2]}"
    headers = {"Authorization": header} if header else {}
    url = f"wss://127.0.0.1:{sandbox.port}{path}"
    with (
        pytest.raises(InvalidStatus, match="401"),
        connect(url, ssl=client_context(), additional_headers=headers),
    ):
        pass


def test_modal_is_asked_for_one_encrypted_port_a_time_out_and_no_way_out(sandbox):
    definition = sandbox.definition
    assert [port.unencrypted for port in definition.open_ports.ports] == [False]
    assert definition.timeout_secs == 3600
    (route,) = definition.outbound_policy.routes
    assert "block" in str(route)


@pytest.mark.parametrize("knows_it", [True, False])
def test_vnc_is_on_our_loopback_and_wants_the_password(env, knows_it):
    driver = env.world.driver
    assert driver.vnc_address[0] == "127.0.0.1"
    password = driver.vnc_password if knows_it else "password"
    # The protocol's DES key has each byte's bits reversed. Three equal keys make 3DES plain DES.
    key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in password.encode()).hex() * 3
    encrypt = ["openssl", "enc", "-des-ede3", "-nopad", "-K", key]
    with (
        socket.create_connection(driver.vnc_address, 30) as viewer,
        viewer.makefile("rb") as server,
    ):
        assert server.read(12) == b"RFB 003.008\n"
        viewer.sendall(b"RFB 003.008\n")
        assert server.read(2) == bytes([1, 2])  # One way in: VNC authentication.
        viewer.sendall(bytes([2]))
        viewer.sendall(subprocess.check_output(encrypt, input=server.read(16)))
        assert struct.unpack(">I", server.read(4)) == (0 if knows_it else 1,)
        if knows_it:
            viewer.sendall(bytes([1]))
            assert struct.unpack(">HH", server.read(4)) == (640, 400)
