"""A compose file's services, from the driver's process: their start, logs and published ports.

Each has its own files and processes, and so has the driver. They share one loopback.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import shlex
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

from forkenv_gvisor.guest import boot, compose_exec, keeper, roots

_PROGRAMS = "/.forkenv/bin"
_LOG_BYTES_A_STEP = 1 << 20
_SHOWN_BYTES = 1500
_SLOWNESS = 3  # Programs start this much more slowly in gVisor.


class _Log:
    """What a service has printed since it was last asked. Of a flood, the end is kept."""

    def __init__(self) -> None:
        self.reader, self.writer = os.pipe()
        os.set_blocking(self.reader, False)
        self._text, self._left_out, self._lock = bytearray(), 0, threading.Lock()

    def follow(self) -> None:
        while select.select([self.reader], [], []) and self._read():
            pass

    def take(self) -> bytes:
        self._read()
        with self._lock:
            gap = b"forkenv: %d bytes are left out\n" % self._left_out if self._left_out else b""
            text, self._text, self._left_out = gap + self._text, bytearray(), 0
        return text

    def _read(self) -> bool:
        """Returns whether more may come."""
        with self._lock, contextlib.suppress(BlockingIOError):
            self._text += (data := os.read(self.reader, _LOG_BYTES_A_STEP))
            self._left_out += max(0, len(self._text) - _LOG_BYTES_A_STEP)
            del self._text[:-_LOG_BYTES_A_STEP]
            return bool(data)
        return True


class Services:
    """Made by the sandbox's first process. It returns in the first of the driver's namespace."""

    def __init__(self, project: dict[str, Any], reap: Callable[[int], None]) -> None:
        self._project, self._services = project, project["services"]
        self._key = os.urandom(16).hex()
        self._logs: dict[str, _Log] = {}
        self._controls: dict[str, socket.socket] = {}
        self._ended: dict[str, int] = {}
        self._hearing = threading.Lock()
        self._has_failed = threading.Event()
        main = project["main"]
        roots.prepare_volumes(project)
        roots.write_hosts("/", project, {})
        for name, service in self._services.items():
            roots.write_hosts(roots.root_of(name, project), project, service["extra_hosts"])
            if name != main:
                self._keep(name)
        _write_program()
        boot.mount_forgetful_proc()
        self._every_process = os.open("/proc", os.O_RDONLY)
        boot.call_libc("unshare", keeper.NEW_PIDS)
        if first := os.fork():
            reap(first)
        boot.call_libc("unshare", keeper.NEW_MOUNTS)
        if main:
            roots.enter(main, project)
        roots.hide_services()

    def let_go(self) -> None:
        """In a process that is not the driver's."""
        os.close(self._every_process)

    def for_the_guest(self, then: Callable[[dict[str, str]], None] | None) -> dict[str, object]:
        """In the driver's process, while that is root. `then` starts its image's entrypoint."""

        def on_open(network: dict[str, str]) -> None:
            self._start(network)
            if then:
                then(network)

        if (main := self._project["main"]) and self._services[main]["words"]:
            self._keep(main)
        others = " ".join(name for name in self._services if name != main)
        told = f"{compose_exec.KEY}={self._key} FORKENV_COMPOSE_OTHERS='{others}'"
        prelude = f'export {told} PATH="$PATH:{_PROGRAMS}"; '
        return {"on_open": on_open, "take_logs": self._take_logs, "prelude": prelude}

    def _keep(self, name: str) -> None:
        log = self._logs[name] = _Log()
        self._controls[name], theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            keeper.Keeper(name, self._project, self._key, theirs, log.writer).start()
        os.close(log.writer)

    def _take_logs(self) -> dict[str, bytes]:
        return {name: text for name, log in self._logs.items() if (text := log.take())}

    def _start(self, network: dict[str, str]) -> None:
        main = self._project["main"]
        if network and main and not self._services[main]["has_network"]:
            raise RuntimeError(
                f'the compose file gives "{main}" no way out, and the machine has a network.'
                " Set environment.machine.network = []."
            )
        for name in ("no_proxy", "NO_PROXY") if network else ():
            os.environ[name] = network[name] = ",".join([network[name], *self._project["hosts"]])
        for log in self._logs.values():
            _in_background(log.follow)
        for published, target in self._project["forwards"]:
            _in_background(_forward, socket.create_server(("", published)), target)
        started: dict[str, Future[None]] = {name: Future() for name in self._services}
        ready: dict[str, Future[None]] = {name: Future() for name in self._services}
        with ThreadPoolExecutor(len(started)) as pool:
            work = [pool.submit(self._bring_up, name, network, started, ready) for name in started]
            failed = [one for one in wait(work, None, FIRST_EXCEPTION).done if one.exception()]
            self._has_failed.set()
        for one in failed:
            one.result()
        self._wait_for_rest()
        self.let_go()
        for name in self._controls:
            self._check_has_not_failed(name)

    def _bring_up(
        self,
        name: str,
        network: dict[str, str],
        started: dict[str, Future[None]],
        ready: dict[str, Future[None]],
    ) -> None:
        service = self._services[name]
        for other, condition in service["needs"].items():
            self._until((ready if condition == "service_healthy" else started)[other].done)
            if condition == "service_completed_successfully" and other in self._controls:
                self._until(lambda other=other: self._status(other) is not None)  # type: ignore[misc]
                self._check_has_not_failed(other)
        if control := self._controls.get(name):
            control.send(json.dumps(network if service["has_network"] else {}).encode())
            self._until(lambda: bool(select.select([control], [], [], 0)[0]))
            self._wait_for_rest()
            self._check_has_not_failed(name)
        started[name].set_result(None)
        if control and service["healthcheck"]:
            self._wait_until_healthy(name, service["healthcheck"])
        ready[name].set_result(None)

    def _wait_until_healthy(self, name: str, check: dict[str, Any]) -> None:
        """It has longer than Docker would give it, and a long interval is cut short."""
        began, failures = time.monotonic(), 0
        patience_s = _SLOWNESS * (check["start_period"] + check["retries"] * check["interval"])
        while True:
            # Not sooner: a database answers for a moment while it is being set up.
            due = time.monotonic() + min(check["interval"], check["start_interval"])
            self._until(lambda due=due: time.monotonic() > due)  # type: ignore[misc]
            self._check_has_not_failed(name)
            if self._status(name) == 0 or not (why := self._why_unhealthy(name, check)):
                return
            failures += time.monotonic() - began > check["start_period"]
            if failures >= check["retries"] and time.monotonic() - began >= patience_s:
                raise self._failure(name, f"is not healthy: {shlex.join(check['words'])} {why}")

    def _why_unhealthy(self, name: str, check: dict[str, Any]) -> str | None:
        with open(os.devnull) as nothing, tempfile.TemporaryFile(dir="/dev/shm") as output:
            request = {"key": self._key, "words": check["words"]}
            streams = nothing.fileno(), output.fileno(), output.fileno()
            try:
                status = compose_exec.execute(name, request, streams, check["timeout"])
            except TimeoutError:
                return f"did not end within {check['timeout']:g} s"
            except ConnectionError:
                return "found it not running"
            said = os.pread(output.fileno(), _SHOWN_BYTES, 0).decode(errors="replace").strip()
        return f"ended with status {status}: {said}" if status else None

    def _status(self, name: str) -> int | None:
        """With which it has ended for good, if it has."""
        with self._hearing, contextlib.suppress(BlockingIOError):
            while name not in self._ended:
                if (said := self._controls[name].recv(16, socket.MSG_DONTWAIT)) != keeper.STARTED:
                    self._ended[name] = int(said or compose_exec.NOT_STARTED)
        return self._ended.get(name)

    def _check_has_not_failed(self, name: str) -> None:
        if status := self._status(name):
            raise self._failure(name, f"ended with status {status}")

    def _failure(self, name: str, what: str) -> RuntimeError:
        said = self._logs[name].take()[-_SHOWN_BYTES:].decode(errors="replace").strip()
        if "already in use" in said.lower():
            said += "\nThe services share one loopback, so each needs ports of its own."
        return RuntimeError(
            f'the service "{name}" {what}' + (f"\nIts log ends:\n{said}" * bool(said))
        )

    def _until(self, is_true: Callable[[], bool]) -> None:
        while not is_true():
            if self._has_failed.wait(0.05):
                raise RuntimeError("another service has failed")

    def _wait_for_rest(self) -> None:
        boot.wait_for_rest(f"/proc/self/fd/{self._every_process}")


def _write_program() -> None:
    python = f"{sys.prefix}/bin/python"
    os.makedirs(_PROGRAMS)
    program = Path(_PROGRAMS, "compose-exec")
    program.write_text(f'#!/bin/sh\nexec {python} -I -S {compose_exec.__file__} "$@"\n')
    program.chmod(0o755)


def _in_background(work: Callable[..., object], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _forward(listener: socket.socket, port: int) -> None:
    while True:
        _in_background(_relay, listener.accept()[0], port)


def _relay(client: socket.socket, port: int) -> None:
    from forkenv.kit import relay  # The first process, which imports this file, has no forkenv.

    with client, contextlib.suppress(OSError), socket.socket() as server:
        server.connect(("127.0.0.1", port))
        relay(client, server)
