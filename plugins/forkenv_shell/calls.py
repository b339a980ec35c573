"""The driver behind a `Trial`: a shell that also takes another framework's calls as actions."""

from __future__ import annotations

import contextlib
import errno
import json
import os
import shutil
import signal
import stat
import subprocess
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import attrs

from forkenv import ActionResult, InvalidAction, hookimpl
from forkenv_shell.accounts import Account, find_account
from forkenv_shell.driver import Shell
from forkenv_shell.workspace import Seconds

SPOOL = "/dev/shm/forkenv-calls"
"""What a call is given and what it gives, as JOB.in, JOB.env, JOB.out and JOB.err.

So large files and secret variables stay out of the record."""
_TURN_S = 10
_SHOWN_BYTES = 1 << 16


@attrs.frozen
class Exec:
    """Start a program, and wait for it for up to 10 s. Without an `exit_status` it still runs."""

    job: int
    argv: tuple[str, ...]
    folder: str | None = None
    user: str | None = None
    limit_s: Seconds | None = None


@attrs.frozen
class Await:
    """Wait for up to 10 s more for a program that `exec` started, or kill it."""

    job: int
    kill: bool = False


@attrs.frozen
class Transfer:
    """Move a file, or a folder as a tar archive, between a path and the spool."""

    job: int
    how: Literal["read", "write", "pack", "unpack"]
    path: str
    user: str | None = None
    most_bytes: int | None = None


@attrs.define(eq=False, kw_only=True)
class Calls(Shell):
    """A shell, whose programs and files another framework asks for."""

    _jobs: dict[int, tuple[subprocess.Popen[bytes], float]] = attrs.field(init=False, factory=dict)
    _ended: list[int] = attrs.field(init=False, factory=list)

    @hookimpl
    def actions(self) -> dict[str, type]:
        return super().actions() | {"exec": Exec, "await": Await, "transfer": Transfer}

    @hookimpl
    def validate(self, action: Any) -> None:
        super().validate(action)
        if isinstance(action, Await) and action.job not in self._jobs:
            raise InvalidAction(f"invalid await: no job {action.job} is running")

    @hookimpl
    def act(self, action: Any, opens_step: bool) -> ActionResult:
        if not isinstance(action, Exec | Await | Transfer):
            return super().act(action, opens_step)
        os.makedirs(SPOOL, exist_ok=True)
        os.chmod(SPOOL, 0o700)
        while self._ended:  # The caller has read these by now.
            job = self._ended.pop()
            for kind in ("in", "env", "out", "err"):
                _spooled(job, kind).unlink(missing_ok=True)
        self._printed, self._ending = "", {"exit_status": None}
        try:
            if isinstance(action, Transfer):
                self._transfer(action)
            else:
                if isinstance(action, Exec):
                    self._start(action)
                self._await(action.job, kill=isinstance(action, Await) and action.kill)
        except (OSError, LookupError, ValueError, tarfile.TarError) as error:
            self._printed = str(error)
            self._ending["errno"] = getattr(error, "errno", None)
            return ActionResult(ok=False, error=str(error), info=self._ending)
        finally:
            if action.job not in self._jobs:
                self._ended.append(action.job)
        return ActionResult(info=self._ending)

    def _start(self, action: Exec) -> None:
        account, commands = find_account(action.user or self.user), self._running.commands
        variables, given = _spooled(action.job, "env"), _spooled(action.job, "in")
        further = json.loads(variables.read_bytes()) if variables.exists() else {}
        with (
            open(given if given.exists() else os.devnull, "rb") as stdin,
            open(_spooled(action.job, "out"), "ab") as stdout,
            open(_spooled(action.job, "err"), "ab") as stderr,
        ):
            for file in (stdout, stderr):  # Programs open /dev/stdout again.
                os.fchown(file.fileno(), account.arguments.get("user", -1), -1)
            process = subprocess.Popen(
                action.argv,
                cwd=commands.folder / (action.folder or ""),
                env={**(commands.environment or {}), **account.variables, **further},
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
                **account.arguments,
            )
        self._jobs[action.job] = process, time.monotonic() + (action.limit_s or float("inf"))

    def _await(self, job: int, kill: bool) -> None:
        process, deadline = self._jobs[job]
        try:
            process.wait(0 if kill else min(_TURN_S, max(0, deadline - time.monotonic())))
        except subprocess.TimeoutExpired:
            if not kill and time.monotonic() < deadline:
                return
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            self._ending["timed_out"] = not kill
        status = process.wait()
        del self._jobs[job]
        self._ending["exit_status"] = 128 - status if status < 0 else status
        for kind in ("out", "err"):
            with open(_spooled(job, kind), "rb") as file:
                size = self._ending[f"{kind}_bytes"] = os.fstat(file.fileno()).st_size
                file.seek(max(0, size - _SHOWN_BYTES))
                self._printed += file.read(_SHOWN_BYTES).decode(errors="replace")

    def _transfer(self, action: Transfer) -> None:
        path = self._running.commands.folder / action.path
        kind, mode = ("in", "rb") if action.how in ("write", "unpack") else ("out", "wb")
        with (
            open(_spooled(action.job, kind), mode) as spooled,
            _as(find_account(action.user or self.user)),
        ):
            if action.how == "read":
                with open(path, "rb", opener=_regular_file) as file:
                    size = os.fstat(file.fileno()).st_size
                    if action.most_bytes is not None and size > action.most_bytes:
                        raise OSError(errno.EFBIG, os.strerror(errno.EFBIG), str(path))
                    shutil.copyfileobj(file, spooled)
            elif action.how == "write":
                path.parent.mkdir(parents=True, exist_ok=True)
                with open(path, "wb", opener=_regular_file) as target:
                    shutil.copyfileobj(spooled, target)
            elif action.how == "pack":
                with tarfile.open(fileobj=spooled, mode="w") as archive:
                    for child in sorted(path.iterdir()):
                        archive.add(child, child.name)
            else:
                path.mkdir(parents=True, exist_ok=True)
                with tarfile.open(fileobj=spooled) as archive:
                    archive.extraction_filter = lambda member, _: member  # The caller's own.
                    archive.extractall(path, numeric_owner=True)


def _spooled(job: int, kind: str) -> Path:
    return Path(SPOOL, f"{job}.{kind}")


def _regular_file(path: str, flags: int) -> int:
    """A pipe or a device could keep the driver for ever."""
    descriptor = os.open(path, flags | os.O_NONBLOCK, 0o666)
    if stat.S_IFMT(os.fstat(descriptor).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file", path)
    return descriptor


@contextlib.contextmanager
def _as(account: Account) -> Iterator[None]:
    if not account.arguments:
        yield
        return
    groups, gid = os.getgroups(), os.getegid()
    try:
        os.setgroups(account.arguments["extra_groups"])
        os.setegid(account.arguments["group"])
        os.seteuid(account.arguments["user"])
        yield
    finally:
        os.seteuid(0)
        os.setegid(gid)
        os.setgroups(groups)
