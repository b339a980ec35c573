"""A desktop's processes and files, reached through its supervisor."""

from __future__ import annotations

import base64
import contextlib
import json
import os
import socket
import struct
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv import CommandResult, DriverError, spawn
from forkenv.kit import Scratch
from forkenv_x11 import sandbox
from forkenv_x11.connection import COOKIE_KIND, Connection

_ANY_ADDRESS = 0xFFFF
_END_TIMEOUT_S = 5


class Session:
    """With `display`, it runs in the user's own environment; otherwise in a fresh home."""

    def __init__(
        self,
        *,
        display: str | None,
        sandboxed: bool,
        network: bool,
        mounts: Sequence[sandbox.Mount],
        variables: Mapping[str, str],
        home: Path | None,
        viewers: socket.socket | None,
    ) -> None:
        self._scratch = Scratch()
        folder = self._scratch.path
        home, tmp = home or folder / "home", folder / "tmp"
        home.mkdir(parents=True, exist_ok=True)
        (tmp / ".X11-unix").mkdir(parents=True)
        self._tmp = Path("/tmp") if sandboxed else tmp
        self._sockets = (tmp if sandboxed else Path("/tmp")) / ".X11-unix"
        fresh = {
            "HOME": sandbox.HOME if sandboxed else str(home),
            "PATH": sandbox.PATH if sandboxed else os.environ.get("PATH", sandbox.PATH),
            "TMPDIR": str(self._tmp),
            "XDG_RUNTIME_DIR": str(self._tmp),
            "USER": "user",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
        }
        wrapper = sandbox.sandbox_command(folder, home, network, mounts) if sandboxed else []
        source = Path(__file__).with_name("supervisor.py").read_text(encoding="utf-8")
        with (folder / "log").open("wb") as log:
            self._process = spawn(
                [*wrapper, sandbox.PYTHON, "-ISc", source],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=home,
                mark=False,  # The supervisor ends the desktop's programs, and politely.
                env=os.environ | {"DISPLAY": display} if display else fresh,
                pass_fds=[viewers.fileno()] if viewers else [],
            )
        self._variables = variables
        self._server: int | None = None

    def connect(self, display: str | None, size: tuple[int, int], timeout: float) -> Connection:
        """Connect to `display`, or else to a new Xvfb that only holders of its cookie can use."""
        for name, value in self._variables.items():
            self.call("set_variable", name, value)
        if display:
            return Connection(display)
        cookie, authority = os.urandom(16), str(self._tmp / ".Xauthority")
        fields = (struct.pack(">H", len(part)) + part for part in (b"", b"", COOKIE_KIND, cookie))
        self.write_file(authority, struct.pack(">H", _ANY_ADDRESS) + b"".join(fields))
        command = [
            "Xvfb",
            "-screen",
            "0",
            f"{size[0]}x{size[1]}x24",
            "-auth",
            authority,
            "-dpi",
            "96",
        ]
        # No key repeat and no screen saver: both would make the screen depend on time.
        command += ["-nolisten", "tcp", "-noreset", "-nocursor", "-r", "-s", "0"]
        self._server, number = self.call("start_server", command, timeout)
        if not number:
            raise DriverError(f"Xvfb did not start: {self.call('status', self._server)[1]}")
        self.call("set_variable", "DISPLAY", f":{number}")
        self.call("set_variable", "XAUTHORITY", authority)
        return Connection(f":{number}", self._sockets / f"X{number}", cookie)

    def serve_vnc(self, listener: socket.socket, password: str) -> None:
        """x11vnc starts only when a viewer connects, with an X connection of its own."""
        secret = str(self._tmp / ".vncpasswd")
        self.write_file(secret, password.encode())
        command = ["x11vnc", "-inetd", "-q", "-viewonly", "-repeat", "-passwdfile", secret]
        self.call("serve_viewers", listener.fileno(), command)

    def execute(self, command: str, timeout: float) -> CommandResult:
        status, stdout, stderr = self.call("execute", command, timeout)
        if status is None:
            raise TimeoutError(f"the command did not end within {timeout:g} s")
        return CommandResult(status, stdout, stderr)

    def read_file(self, path: str) -> bytes:
        return base64.b64decode(self.call("read_file", path))

    def write_file(self, path: str, data: bytes) -> None:
        self.call("write_file", path, base64.b64encode(data).decode())

    def server_output(self) -> str:
        return str(self.call("status", self._server)[1]).strip() if self._server else ""

    def call(self, name: str, *arguments: Any) -> Any:
        """Call a method of the supervisor."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        with contextlib.suppress(BrokenPipeError):  # The missing reply reports it, with the log.
            requests.write(json.dumps([name, arguments]).encode() + b"\n")
            requests.flush()
        if not (line := replies.readline()):
            log = (self._scratch.path / "log").read_text(errors="replace").strip()[-2000:]
            raise DriverError(f"the desktop has ended. {log}".strip())
        reply = json.loads(line)
        if "errno" in reply:
            raise OSError(reply["errno"], reply["error"], reply["file"])
        return reply["value"]

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_END_TIMEOUT_S)
        self._process.stop()
        self._scratch.remove()
