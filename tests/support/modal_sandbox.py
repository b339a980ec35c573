"""A stand-in sandbox: an image's folder as the root of a bubblewrap container."""

import contextlib
import importlib.metadata
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
from packaging.requirements import Requirement

from forkenv import spawn
from support import modal_tunnel

_PYTHON = os.path.realpath(sys.executable)
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc", "/var/cache/fontconfig")


def copy_tree(source, target):
    subprocess.run(["cp", "-a", "--no-target-directory", source, target], check=True)


def new_root(root):
    """An empty machine, with a Python that has no library."""
    for folder in ("tmp", "var/tmp", "python/bin"):
        (root / folder).mkdir(parents=True)
    (root / "python/bin/python").symlink_to(_PYTHON)
    (root / "python/pyvenv.cfg").write_text(f"home = {os.path.dirname(_PYTHON)}\n")


def pip_install(root, requirements):
    """Link in the named distributions and theirs, from the tests' own, and nothing else."""
    site = root / "python/lib/python{}.{}/site-packages".format(*sys.version_info)
    site.mkdir(parents=True, exist_ok=True)
    for wanted in map(Requirement, requirements):
        if not wanted.marker or wanted.marker.evaluate({"extra": ""}):
            found = importlib.metadata.distribution(wanted.name)
            for name in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
                with contextlib.suppress(FileExistsError):
                    (site / name).symlink_to(found.locate_file(name))
            pip_install(root, found.requires or ())


class Sandbox:
    """`definition` is the SDK's request. The sandbox has a private network, whatever that says."""

    def __init__(self, definition, variables, image, root, pem, metered):
        self.definition, self.variables, self.root = definition, variables, root
        self.terminated = False
        self.deadline = time.monotonic() + definition.timeout_secs
        copy_tree(image, root)
        self.log = root.with_suffix(".log")
        shared = {*_SYSTEM, sys.base_prefix, os.path.realpath(sys.base_prefix), sys.prefix}
        # Not root, as it is on Modal: xterm would hand its terminal to a group that is not mapped.
        command = ["bwrap", "--unshare-all", "--unshare-user", "--uid", "1", "--gid", "1"]
        command += ["--hostname", "modal", "--bind", root, "/", "--dev", "/dev", "--proc", "/proc"]
        for path in sorted(shared):
            command += ["--ro-bind-try", path, path]
        command += [
            "--ro-bind",
            pem,
            "/.tunnel.pem",
            "--ro-bind",
            modal_tunnel.__file__,
            "/.tunnel",
        ]
        (compiled := root.with_name("compiled")).mkdir(exist_ok=True)
        command += ["--bind", compiled, "/.compiled"]  # Shared, so that only the first is slow.
        variables = {"PYTHONPYCACHEPREFIX": "/.compiled", **variables}
        (port,) = definition.open_ports.ports
        with socket.create_server(("127.0.0.1", 0)) as listener, self.log.open("wb") as log:
            self.port = listener.getsockname()[1]
            command += ["--chdir", "/", "--die-with-parent", "--", "python", "-IS", "/.tunnel"]
            command += [str(listener.fileno()), "/.tunnel.pem", str(port.port)]
            self._process = spawn(
                [*command, *definition.entrypoint_args],
                env={"PATH": "/python/bin:/usr/bin:/bin", **variables},
                pass_fds=[listener.fileno()],
                stdout=log,
                stderr=log,
            )
        self.wire = Wire(self.port) if metered else None
        self.port = self.wire.port if metered else self.port

    @property
    def status(self):
        """None while it runs; then "terminated", "timeout" or the daemon's exit status."""
        if self.terminated:
            return "terminated"
        if time.monotonic() > self.deadline:
            self._process.stop(grace=0)
            return "timeout"
        return self._process.poll()

    def processes(self):
        return psutil.Process(self._process.pid).children(recursive=True)

    def terminate(self):
        self.terminated = True
        self._process.stop(grace=0)
        if self.wire:
            self.wire.close()


class Wire:
    """The network in front of a tunnel. It counts the encrypted traffic, and fails when told."""

    def __init__(self, tunnel_port):
        self.bytes = self.round_trips = self.connections = 0
        self.lose = None
        """Set to "request" or "reply" to lose the next one, and the connection with it."""
        self._tunnel_port = tunnel_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._clients = set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Drop every connection."""
        for client in list(self._clients):
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def close(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError), self._listener:
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=[client], daemon=True).start()

    def _carry(self, client):
        self.connections += 1
        self._clients.add(client)
        last = None

        def passes(source, data):
            nonlocal last
            kind = "request" if source is client else "reply"
            if self.lose == kind:
                self.lose = None
                return False
            self.bytes += len(data)
            self.round_trips += kind == "request" != last
            last = kind
            return True

        address = "127.0.0.1", self._tunnel_port
        with contextlib.suppress(OSError), client, socket.create_connection(address) as tunnel:
            for end in (client, tunnel):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            modal_tunnel.pump(client, tunnel, passes)
        self._clients.discard(client)


def make_certificate(folder: Path):
    """The tunnel's certificate, and a file that has its key too."""
    certificate, key, both = (folder / name for name in ("certificate", "key", "tunnel.pem"))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    command += " -subj /CN=tunnel -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    both.write_bytes(certificate.read_bytes() + key.read_bytes())
    return certificate, both
