"""A desktop's processes and files, reached through its supervisor."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import struct
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from forkenv import CommandResult, DriverError, spawn
from forkenv.kit import (
    Channel,
    Disconnected,
    GuestCode,
    Mount,
    Peer,
    RpcError,
    Scratch,
    image_folder,
    image_variables,
    shell_in,
)
from forkenv_x11 import sandbox
from forkenv_x11.connection import COOKIE_KIND, Connection
from forkenv_x11.xterm import path_with_a_working_xterm

_ANY_ADDRESS = 0xFFFF
_END_TIMEOUT_S = 5
# Our servers catch the polite signals, and then end with 0.
_ENDED_ON_REQUEST = (0, -signal.SIGTERM, -signal.SIGKILL)
_CODE_INSIDE = "/run/forkenv"
# GTK's caret blinks for ten seconds and then stays on, so a frame could never be seen again.
_GTK_SETTINGS = "[Settings]\ngtk-cursor-blink = false\n"


class SupervisorClient:
    """With `display`, it runs in the user's own environment; otherwise in a fresh home."""

    def __init__(
        self,
        *,
        display: str | None,
        sandboxed: bool,
        network: bool,
        mounts: Sequence[Mount],
        variables: Mapping[str, str],
        home: Path | None,
        viewers: socket.socket | None,
    ) -> None:
        self._scratch = Scratch()
        folder = self._scratch.path
        home = home or folder / "home"
        home.mkdir(parents=True, exist_ok=True)
        self.tmp_outside = folder / "tmp"
        """The desktop's temporary folder, by the path that we reach it at."""
        self.tmp_inside = Path("/tmp") if sandboxed else self.tmp_outside
        """The same folder, as the desktop's programs name it."""
        (self.tmp_outside / ".X11-unix").mkdir(parents=True)
        self._sockets = (self.tmp_outside if sandboxed else Path("/tmp")) / ".X11-unix"
        _write_supervisor(folder / "code")
        _write_settings(folder / "code" / "settings")
        code = Path(_CODE_INSIDE) if sandboxed else folder / "code"
        fresh = {
            "HOME": sandbox.HOME if sandboxed else str(home),
            "PATH": sandbox.PATH if sandboxed else os.environ.get("PATH", sandbox.PATH),
            "TMPDIR": str(self.tmp_inside),
            "XDG_RUNTIME_DIR": str(self.tmp_inside),
            "XDG_CONFIG_DIRS": f"/etc/xdg:{code}/settings",
            "USER": "user",
            "SHELL": "/bin/bash",
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            **image_variables(),
        }
        if sandbox.is_in_a_machine():
            fresh |= sandbox.network_variables()
            fresh["PATH"] = path_with_a_working_xterm(fresh["PATH"], folder / "bin")
        mounts = [Mount(folder / "code", _CODE_INSIDE), *mounts]
        wrapper = sandbox.sandbox_command(folder, home, network, mounts) if sandboxed else []
        with (folder / "log").open("wb") as log:
            self._process = spawn(
                [*wrapper, sandbox.PYTHON, "-IS", code],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                cwd=image_folder() or home,
                mark=False,  # The supervisor ends the desktop's programs, and politely.
                env=os.environ | {"DISPLAY": display} if display else fresh,
                pass_fds=[viewers.fileno()] if viewers else [],
            )
        assert self._process.stdin and self._process.stdout
        self._peer = Peer(Channel(self._process.stdout.fileno(), self._process.stdin.fileno()))
        self._variables = variables
        self._server: int | None = None
        self._servers: dict[int, str] = {}
        self._memory_kills = _memory_kills()
        self._is_ours: dict[int, bool] = {}

    def connect(self, display: str | None, size: tuple[int, int], timeout: float) -> Connection:
        """Connect to `display`, or else to a new Xvfb that only holders of its cookie can use."""
        self.set_variables(self._variables)
        if display:
            return Connection(display)
        cookie, authority = os.urandom(16), str(self.tmp_inside / ".Xauthority")
        fields = (struct.pack(">H", len(part)) + part for part in (b"", b"", COOKIE_KIND, cookie))
        self.write_file(authority, struct.pack(">H", _ANY_ADDRESS) + b"".join(fields))
        command = ["Xvfb", "-screen", "0", f"{size[0]}x{size[1]}x24", "-dpi", "96"]
        command += ["-auth", authority, "-nolisten", "tcp", "-noreset", "-nocursor"]
        # No key repeat and no screen saver: both would make the screen depend on time.
        command += ["-r", "-s", "0"]
        self._server, number = self.start_server(command, "-displayfd", timeout)
        self.set_variables({"DISPLAY": f":{number}", "XAUTHORITY": authority})
        return Connection(f":{number}", self._sockets / f"X{number}", cookie)

    def set_variables(self, variables: Mapping[str, str]) -> None:
        for name, value in variables.items():
            self._call("set_variable", name, value)

    def set_default_variables(self, variables: Mapping[str, str]) -> None:
        """Set those that the option `env` does not."""
        self.set_variables({name: self._variables.get(name, v) for name, v in variables.items()})

    def start_server(self, command: list[str], flag: str, timeout: float) -> tuple[int, str]:
        """The server's id, and what it writes to the descriptor after `flag` when ready."""
        pid, line = self._call("start_server", command, flag, timeout)
        if not line:
            raise DriverError(f"{command[0]} did not start: {self.status(pid)[1]}")
        self._servers[pid] = command[0]
        return pid, line

    def killed_server(self, wait_s: float = 0) -> str | None:
        """The name of one that somebody ended: it neither crashed nor ran out of memory."""
        deadline = time.monotonic() + wait_s
        while True:
            statuses = self._call("exit_statuses", list(self._servers))
            for name, status in zip(self._servers.values(), statuses, strict=True):
                if status == -signal.SIGKILL and _memory_kills() != self._memory_kills:
                    return None
                if status is not None:
                    return name if status in _ENDED_ON_REQUEST else None
            if time.monotonic() >= deadline:
                return None
            time.sleep(0.01)

    def launch(self, command: str) -> int:
        """Start Bash text, and return an id for `status`."""
        return int(self._call("launch", [shell_in(None), "-c", command], []))

    def status(self, pid: int) -> tuple[int | None, str]:
        """A launched program's exit status, if it has ended, and the end of its output."""
        status, output = self._call("status", pid)
        return status, output

    def serve_vnc(self, listener: socket.socket, password: str) -> None:
        """x11vnc starts only when a viewer connects, with an X connection of its own."""
        secret = str(self.tmp_inside / ".vncpasswd")
        self.write_file(secret, password.encode())
        command = ["x11vnc", "-inetd", "-q", "-viewonly", "-repeat", "-passwdfile", secret]
        self._call("serve_viewers", listener.fileno(), command)

    def execute(self, command: str, timeout: float) -> CommandResult:
        return CommandResult(*self._call("execute", command, timeout))

    def read_file(self, path: str) -> bytes:
        return bytes(self._call("read_file", path))

    def write_file(self, path: str, data: bytes) -> None:
        self._call("write_file", path, data)

    def server_output(self) -> str:
        return self.status(self._server)[1].strip() if self._server else ""

    def pids(self) -> list[int]:
        """The desktop's processes, by the ids that they have for us. x11vnc is left out."""
        # Settling asks 50 times a second, so only a process that is new is looked up.
        pids = psutil.pids()
        self._is_ours = {pid: self._is_ours[pid] for pid in pids if pid in self._is_ours}
        for pid in pids:
            if pid not in self._is_ours:
                with contextlib.suppress(psutil.Error):  # It, or its parent, has just ended.
                    self._is_ours[pid] = self._descends_from_supervisor(psutil.Process(pid))
        return [pid for pid, is_ours in self._is_ours.items() if is_ours]

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.communicate(timeout=_END_TIMEOUT_S)
        self._process.stop()
        self._scratch.remove()

    def _descends_from_supervisor(self, process: psutil.Process) -> bool:
        parent = process.ppid()
        if parent == self._process.pid or self._is_ours.get(parent):
            return process.name() != "x11vnc"
        if parent == 0 or parent in self._is_ours:
            return False
        return self._descends_from_supervisor(psutil.Process(parent))

    def _call(self, name: str, *arguments: Any) -> Any:
        try:
            return self._peer.call(name, *arguments)
        except Disconnected:
            log = (self._scratch.path / "log").read_text(errors="replace").strip()[-2000:]
            raise DriverError(f"the desktop has ended. {log}".strip()) from None
        except RpcError as error:
            raise DriverError(f"the desktop could not {name}: {error}") from None


def _memory_kills() -> str | None:
    """The kernel's count of processes killed for want of memory. gVisor has none."""
    counters = Path("/proc/vmstat")
    lines = counters.read_text().splitlines() if counters.exists() else []
    return next((line for line in lines if line.startswith("oom_kill ")), None)


def _write_supervisor(folder: Path) -> None:
    uses = "Channel", "Peer", "ShellJob", "read_file", "write_file"
    GuestCode("forkenv_x11.supervisor", uses).write(folder)
    (folder / "psutil").symlink_to(Path(psutil.__file__).parent)  # Only needed without the sandbox.


def _write_settings(folder: Path) -> None:
    for toolkit in ("gtk-3.0", "gtk-4.0"):
        (folder / toolkit).mkdir(parents=True)
        (folder / toolkit / "settings.ini").write_text(_GTK_SETTINGS)
