"""Real clients in a sandbox, against registries on this test's own loopback servers.

They are told a registry's address and its certificate, and nothing about a proxy.
"""

import base64
import contextlib
import functools
import hashlib
import http.server
import json
import shutil
import ssl
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import pytest

from forkenv import from_config, load_run
from support import need, write

pytestmark = [pytest.mark.slow, pytest.mark.thorough]

BLOCK = bytes(range(256)) * 4096
MAKE = """
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tests -keyout ca.key -out ca.pem
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=registry.test -CA ca.pem -CAkey ca.key \\
        -addext subjectAltName=DNS:registry.test -addext basicConstraints=CA:FALSE \\
        -keyout server.key -out server.pem
    git init -q work && echo cloned > work/word && git -C work add word
    git -C work -c user.name=A -c user.email=a@example.org commit -qm One
    git clone -q --bare work repo.git && git -C repo.git update-server-info
    tar -czf word.tgz package
    dpkg-deb --build --root-owner-group deb debian/word.deb
    { cat deb/DEBIAN/control; echo Filename: word.deb; echo Size: $(wc -c < debian/word.deb)
      echo SHA256: $(sha256sum debian/word.deb | cut -c -64); } > debian/Packages
"""
TRUST = "SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT NODE_EXTRA_CA_CERTS"
INDEX = "--index-url https://registry.test/simple --target . word"
APT = "-o Dir=$PWD -o Dir::State::status=/dev/null"
USES = {
    "curl": ("curl -s https://registry.test/work/word", "cloned"),
    "git": ("git clone -q https://registry.test/repo.git . && cat word", "cloned"),
    "pip": (f"/usr/bin/python3 -m pip install -q --no-cache-dir {INDEX}; cat word.py", "# a wheel"),
    "uv": (f"uv pip install -qn --python /usr/bin/python3 {INDEX}; cat word.py", "# a wheel"),
    "npm": (
        "npm install --no-audit --cache cache --registry https://registry.test/npm word"
        " && cat node_modules/word/index.js",
        "// a package",
    ),
    "apt": (
        "mkdir -p etc/apt var/lib/apt/lists/partial var/cache/apt/archives/partial"
        " && echo 'deb [trusted=yes] http://debian.test/debian ./' > etc/apt/sources.list"
        f" && apt-get {APT} update && apt-get {APT} download word && dpkg-deb -f word*.deb Package",
        "word",
    ),
}


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/large":
            return super().do_GET()
        self.send_response(200)
        self.send_header("Content-Length", str(500 * len(BLOCK)))
        self.end_headers()
        for _ in range(500):
            self.wfile.write(BLOCK)
        return None

    def log_message(self, *_):
        pass


def fill(folder):
    write(folder / "package/package.json", '{"name": "word", "version": "1.0.0"}')
    write(folder / "package/index.js", "// a package\n")
    control = "Package: word\nVersion: 1\nArchitecture: all\nMaintainer: A\nDescription: A word\n"
    write(folder / "deb/DEBIAN/control", control).parent.chmod(0o755)
    for name in ("debian", "simple/word"):
        (folder / name).mkdir(parents=True)
    subprocess.run(["sh", "-ec", MAKE], cwd=folder, check=True, capture_output=True)
    with zipfile.ZipFile(folder / "simple/word/word-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("word.py", "# a wheel\n")
        about = "word-1.dist-info"
        wheel.writestr(f"{about}/METADATA", "Metadata-Version: 2.1\nName: word\nVersion: 1\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")
    digest = base64.b64encode(hashlib.sha512((folder / "word.tgz").read_bytes()).digest()).decode()
    dist = {"tarball": "https://registry.test/word.tgz", "integrity": f"sha512-{digest}"}
    versions = {"1.0.0": {"name": "word", "version": "1.0.0", "dist": dist}}
    write(folder / "npm/word", json.dumps({"name": "word", "versions": versions}))


@contextlib.contextmanager
def serving(folder, is_secure):
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        if is_secure:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(folder / "server.pem", folder / "server.key")
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def env(tmp_path):
    need("curl", "git", "npm", "apt-get", "openssl", "/usr/bin/pip3")
    fill(folder := tmp_path / "registry")
    uv = shutil.which("uv", path=str(Path(sys.executable).parent))
    with serving(folder, True) as secure, serving(folder, False) as plain:
        machine = {
            "type": "gvisor",
            "hosts": {"registry.test": secure, "debian.test": plain},
            "mounts": [{"source": str(folder / "ca.pem"), "target": "/srv/ca.pem"}],
        }
        variables = dict.fromkeys(TRUST.split(), "/srv/ca.pem")
        variables["PATH"] = f"/usr/local/bin:/usr/bin:/bin:{Path(uv).parent}"
        environment = {"driver": "shell", "machine": machine, "options": {"variables": variables}}
        manifest = write(tmp_path / "task/task.toml", "")
        with from_config(manifest, overrides={"environment": environment}) as opened:
            opened.reset(0)
            yield opened


def said(env, text):
    return env.step({"type": "run", "command": text, "timeout_s": 300})[0]["text"]


def use_each(env):
    for name, (text, last_line) in USES.items():
        output = said(env, f"cd $(mktemp -d) && {text}")
        assert output.splitlines()[-1] == last_line, f"{name}: {output}"


def test_each_client_works_before_and_after_a_fork(env):
    use_each(env)
    with env.fork(1)[0] as fork:
        use_each(fork)
    steps = list(load_run(fork.run_dir).steps)[1:]
    assert [step.hosts for step in steps] == [*[["registry.test:443"]] * 5, ["debian.test:80"]]


def test_500_mb_arrive_whole_in_a_fork_although_the_reader_falls_behind(env):
    digest = hashlib.md5()
    for _ in range(500):
        digest.update(BLOCK)
    with env.fork(1)[0] as fork:
        output = said(fork, "curl -s https://registry.test/large | { sleep 10; md5sum; }")
    assert output.split()[0] == digest.hexdigest()
