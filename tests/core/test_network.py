"""The rule is tested as a pure function. Only this test's own servers on loopback are dialled."""

import contextlib
import http.server
import threading
from pathlib import Path

import pytest

from forkenv import InputError, from_config, load_run
from forkenv.planning.network import Place, Route, is_public, route_to
from support import need, write

BLOCK = bytes(range(256)) * 4096
NOT_PUBLIC = """
    127.0.0.1 127.8.9.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1
    224.0.0.1 255.255.255.255 240.0.0.1 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff02::1
    ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:7f00:1::
    93.184.215.1 ::ffff:93.184.215.1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_what_is_not_public(address):
    assert not is_public(address, own=["93.184.215.1", "fe80::2%eth0"])


def test_what_is_public():
    assert all(map(is_public, ["93.184.215.1", "2606:2800:21f::1", "64:ff9b::5db8:d701"]))


@pytest.mark.parametrize(
    ("asked", "dialled", "only_public"),
    [
        ("Example.org.:80", "example.org:80", False),
        ("a.b.example.org:443", "a.b.example.org:443", True),
        ("a.example.org:80", None, None),
        ("badexample.org:443", None, None),
        ("example.org.evil.test:80", None, None),
        ("api.test:443", "127.0.0.1:8000", False),
        ("db.test:5432", "[::1]:5432", False),
    ],
)
def test_routes(asked, dialled, only_public):
    place = Place.from_text
    network = [place("example.org"), place("*.example.org:443")]
    hosts = {place("api.test"): place("127.0.0.1:8000"), place("db.test"): place("[::1]")}
    expected = dialled and Route(place(dialled), only_public)
    assert route_to(place(asked), network, hosts) == expected


def sandbox(task=None, **keys):
    need("runsc", "curl", "git")
    environment = {"driver": "shell", "machine": {"type": "gvisor", **keys}}
    return from_config(
        write(Path("task.toml"), ""), overrides={"environment": environment, "task": task or {}}
    )


@pytest.mark.parametrize("host", ["https://example.org", "a b", "example.org:99999", "*"])
def test_what_is_no_host_is_refused(host):
    with pytest.raises(InputError, match="is not a host"):
        sandbox(network=[host])


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if not self.path.startswith(("/megabytes/", "/stalls")):
            return super().do_GET()
        count = 2 if self.path == "/stalls" else int(self.path.rpartition("/")[2])
        self.send_response(200)
        self.end_headers()
        for number in range(count):
            if number and self.path == "/stalls":
                self.server.go_on.wait(120)
            self.wfile.write(BLOCK)
        return None

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"%d bytes" % len(body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    write(Path("hello.txt"), "hello")
    served = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    served.asked, served.go_on = [], threading.Event()
    served.place = f"127.0.0.1:{served.server_port}"
    threading.Thread(target=served.serve_forever, daemon=True).start()
    with contextlib.closing(served.socket):
        yield served
        served.go_on.set()
        served.shutdown()


def run(env, text):
    return env.step({"type": "run", "command": text})[0]["text"]


@pytest.mark.slow
def test_only_what_is_allowed_is_reached_and_each_step_says_what(server):
    with sandbox(hosts={"api.test": server.place}, network="public") as env:
        env.reset(0)
        assert run(env, "curl -s api.test/hello.txt; curl -sp api.test:81/hello.txt") == "hello" * 2
        ours = f"127.1:{server.server_port}"  # Another way to write the server's address.
        said = run(env, f"curl -s --request-target http://{ours}/forbidden $http_proxy")
        assert f"may not reach {ours}" in said and "environment.machine.hosts" in said
        for own in (server.place, f"localhost:{server.server_port}"):
            said = run(env, f"curl -s --noproxy '' http://{own}/forbidden")
            assert f"{own}, in the sandbox: " in said and "refused" in said
        assert (
            run(env, "head -c 9M /dev/zero | curl -s --data-binary @- api.test") == "9437184 bytes"
        )
        assert run(env, "curl -s api.test/megabytes/100 | wc -c") == f"{100 << 20}\n"
    steps = load_run(env.run_dir).steps
    assert (steps[1].hosts, steps[2].refused_hosts) == (
        ["api.test:80", "api.test:81"],
        [ours],
    )
    assert "/forbidden" not in server.asked


@pytest.mark.slow
def test_a_fork_has_the_network_but_not_the_connections_and_repeats_nothing(server):
    with sandbox(hosts={"api.test": server.place}) as env:
        env.reset(0)
        assert 'add "other.test" to environment.machine.network' in run(env, "curl -s other.test")
        run(env, "curl -sN api.test/stalls > /tmp/got & until [ -s /tmp/got ]; do sleep .1; done")
        with env.fork(1)[0] as fork:
            server.go_on.set()
            ending = "wait $!; echo $?; curl -s api.test/hello.txt"
            assert [run(one, ending) for one in (env, fork)] == ["0\nhello", "56\nhello"]
    assert server.asked.count("/stalls") == 1


@pytest.mark.slow
def test_the_set_up_and_the_verifiers_may_have_rules_of_their_own(server):
    ours = f"127.1:{server.server_port}"
    fetch = f"curl -s --request-target http://{ours}/hello.txt $http_proxy"
    task = {
        "setup": [{"run": f"{fetch} > /tmp/got"}],
        "verify": [{"type": "command", "run": fetch, "equals": "hello"}],
    }
    with sandbox(task, setup_network=[ours], verify_network=[ours]) as env:
        env.reset(0)
        assert run(env, f"cat /tmp/got; {fetch}").startswith("helloforkenv: the sandbox may not")
        assert env.evaluate().passed
        assert "may not reach" in run(env, fetch)
        assert env.finish().passed
