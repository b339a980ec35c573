"""Commands and files in the guest, through its agent.

They behave as those of the kit's `ShellJob` do, which a guest without Python cannot run.
"""

from __future__ import annotations

import contextlib
import logging
import posixpath
import shlex
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator
from typing import Any

from forkenv import CommandResult, DriverError
from forkenv_qemu.guest_agent.connection import GuestAgent
from forkenv_qemu.process.monitor import Refused

_CHUNK = 1 << 20
_SHORTEST_PAUSE_S, _LONGEST_PAUSE_S = 0.01, 0.1
_log = logging.getLogger("forkenv.qemu")

# The agent reports an exit only once the output pipes close, which `app &` would never let
# happen. So the command writes to files, and only this script holds the pipes.
_RUN = """
out=/dev/shm/.forkenv-$$
(cd -- {cwd} && eval {command}) </dev/null >$out.1 2>$out.2
status=$?
[ -s $out.1 ] && cat $out.1
[ -s $out.2 ] && cat $out.2 >&2
rm -f $out.1 $out.2
exit $status
"""
_KILL_TREE = """
end() {{
    kill -STOP $1
    for child in $(cat /proc/$1/task/*/children); do end $child; done
    kill -KILL $1
}}
end {pid}
rm -f /dev/shm/.forkenv-{pid}.?
"""


class Shell:
    def __init__(self, agent: GuestAgent, cwd: str, prefers_bash: bool) -> None:
        self._program = "bash" if prefers_bash else "/bin/sh"
        self._agent = agent
        self._cwd = cwd

    def execute(self, command: str, timeout: float) -> CommandResult:
        pid = self._start(_RUN.format(cwd=shlex.quote(self._cwd), command=shlex.quote(command)))
        try:
            ended = self._wait(pid, timeout)
        except TimeoutError:
            self._wait(self._start(_KILL_TREE.format(pid=pid)), 60)
            raise
        if ended.get("out-truncated") or ended.get("err-truncated"):
            raise DriverError("the command wrote more than the agent's 16 MB; send it to a file")
        out, err = (b64decode(ended.get(f"{name}-data", "")) for name in ("out", "err"))
        status = ended["exitcode"] if "exitcode" in ended else 128 + ended["signal"]
        return CommandResult(status, out.decode(errors="replace"), err.decode(errors="replace"))

    def read_file(self, path: str) -> bytes:
        data = bytearray()
        try:
            with self._opened(path, "rb") as handle:
                while True:
                    part = self._agent.call("guest-file-read", {"handle": handle, "count": _CHUNK})
                    data += b64decode(part["buf-b64"])
                    if part["eof"] or not part["count"]:
                        return bytes(data)
        except Refused as error:
            if str(error).endswith(("No such file or directory", " a directory")):
                raise FileNotFoundError(path) from None
            raise

    def write_file(self, path: str, data: bytes) -> None:
        folder = posixpath.dirname(posixpath.join(self._cwd, path))
        made = self.execute(f"mkdir -p -- {shlex.quote(folder)}", 60)
        if made.returncode:
            raise DriverError(f"cannot write {path} in the guest: {made.failure()}")
        with self._opened(path, "wb") as handle:
            for start in range(0, len(data), _CHUNK):
                part = data[start : start + _CHUNK]
                request = {"handle": handle, "buf-b64": b64encode(part).decode()}
                if self._agent.call("guest-file-write", request)["count"] != len(part):
                    raise DriverError(f"cannot write all of {path} in the guest")

    def _start(self, script: str) -> int:
        # On standard input, where a command's own `pgrep -f` does not find it.
        request = {"input-data": b64encode(script.encode()).decode(), "capture-output": True}
        try:
            return int(self._agent.call("guest-exec", {"path": self._program, **request})["pid"])
        except Refused as error:
            if self._program != "bash" or "No such file or directory" not in str(error):
                raise
        _log.warning("The guest has no Bash, so its commands run in /bin/sh.")
        self._program = "/bin/sh"
        return self._start(script)

    def _wait(self, pid: int, timeout: float) -> Any:
        # The agent has no event for an exit, and each question takes 1 ms from the command.
        started = time.monotonic()
        while not (status := self._agent.call("guest-exec-status", {"pid": pid}))["exited"]:
            waited = time.monotonic() - started
            if waited > timeout:
                raise TimeoutError(f"the command did not end within {timeout:g} s")
            time.sleep(min(max(waited / 20, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S))
        return status

    @contextlib.contextmanager
    def _opened(self, path: str, mode: str) -> Iterator[int]:
        request = {"path": posixpath.join(self._cwd, path), "mode": mode}
        handle = self._agent.call("guest-file-open", request)
        try:
            yield handle
        except Refused:  # After any other failure, the agent may not be there to ask.
            self._agent.call("guest-file-close", {"handle": handle})
            raise
        self._agent.call("guest-file-close", {"handle": handle})
