import base64
import io
import json
import random
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from forkenv import DriverError, RestoreDiverged, from_config, play, spawn
from forkenv.testing import check
from support import ROOT, need, write

EXAMPLE = ROOT / "contrib_drivers/http/example"


@pytest.mark.slow
def test_the_example_passes_the_check_on_a_server_that_runs_already():
    need("node")
    server = spawn(["node", EXAMPLE / "server.js"], stdout=subprocess.PIPE, text=True)
    options = {"url": server.stdout.readline().strip(), "command": None}
    report = check(EXAMPLE / "task.toml", overrides={"environment": {"options": options}})
    server.stop()
    assert [found for found in report.checks if found.status != "pass"] == []


def test_the_example_starts_its_own_server():
    need("node")
    with from_config(EXAMPLE / "task.toml") as env:
        assert play(env).passed
        assert env.observation["text"] == "50 is too low.\n75 is too high.\n63 is right."


@pytest.fixture
def served(tmp_path):
    """An environment on a server whose `act` the test supplies, and the actions that arrive."""
    acts, release, png = [], threading.Event(), io.BytesIO()
    Image.new("RGB", (9, 9), "red").save(png, "PNG")
    replies = {
        "/describe": {"protocol": 1, "capabilities": ["visual_observation", "pointer_action"]},
        "/observe": {"screen": base64.b64encode(png.getvalue()).decode()},
    }

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status, text = 200, json.dumps(replies.get(self.path, {}))
            if self.path == "/act":
                acts.append(body["action"])
                status, text = server.act(release)
            if status:
                self.send_response(status)
                self.send_header("Location", "/act")
                self.end_headers()
                self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        options = f'{{ url = "http://127.0.0.1:{server.server_port}", timeout_s = 2 }}'
        manifest = write(
            tmp_path / "task.toml", f'environment = {{ driver = "http", options = {options} }}'
        )
        with from_config(manifest, fast_io=True) as env:
            env.reset()
            yield env, server, acts
        release.set()
        server.shutdown()


MOVE = {"type": "move", "x": 1, "y": 2}


def test_input_and_screens_cross_the_wire(served):
    env, server, acts = served
    server.act = lambda _: (200, '{"reward": 2}')
    observation, reward, *_ = env.step(MOVE)
    assert acts == [{"type": "input", "events": [MOVE]}]
    assert (observation["screen"]["image"].getpixel((0, 0)), reward) == ((255, 0, 0), 2)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda _: (500, '{"error": "out of cheese"}'), "/act answered 500: out of cheese"),
        (lambda _: (502, "<html>Bad gateway"), "502 with no JSON: b'<html>Bad gateway"),
        (lambda _: (307, "{}"), "answered 307"),
        (lambda _: (200, '{"ok": "false"}'), "broke the protocol: ok: expected true or false"),
        (lambda _: (None, ""), "RemoteDisconnected.* not sent again"),
        (lambda release: (release.wait() and None, ""), "timed out after 2 s.* not sent again"),
    ],
)
def test_a_failure_is_a_clear_error_and_the_action_is_not_resent(served, act, message):
    env, server, acts = served
    server.act = act
    with pytest.raises(DriverError, match=message):
        env.step(MOVE)
    assert len(acts) == 1


def test_a_change_behind_the_proofs_back_is_found():
    need("node")
    with from_config(EXAMPLE / "task.toml") as env:
        for seed in range(3):
            env.reset(seed)
            env.step({"type": "guess", "number": 1})
            point, driver = env.checkpoint(), env.world.driver
            secret = env.world.state()["secret"] + random.Random(seed).randint(1, 9)

            def restore_wrongly(call, reply, real=driver._post, secret=secret, **body):
                if call == "restore":  # No hint changes: only the state can show this.
                    body["checkpoint"]["secret"] = secret
                return real(call, reply, **body)

            driver._post = restore_wrongly
            with pytest.raises(RestoreDiverged, match="secret"):
                env.restore(point)


def test_what_the_server_could_not_read_is_no_evidence(tmp_path):
    need("node")
    server = (EXAMPLE / "server.js").read_text()
    server = server.replace("({ state:", "({ unreadable: { log: 'locked' }, state:")
    server = server.replace("protocol: 1,", "protocol: 1, not_covered: ['the clock'],")
    options = {"script": str(write(tmp_path / "server.js", server))}
    with from_config(EXAMPLE / "task.toml", None, {"environment": {"options": options}}) as env:
        env.reset()
        env.restore(env.checkpoint())
        assert env.proof.level == "partial"
        assert "locked" in str(env.proof) and "the clock" in str(env.proof)
