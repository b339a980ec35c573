"""The `local` engine: each worker is a process on this machine, replaced if it dies or hangs."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

import attrs

from forkenv import InputError
from forkenv.kit import (
    Channel,
    NoReply,
    Peer,
    PeerProcess,
    RemoteError,
    RpcError,
    keep_from_forks,
    python_environment,
    structure,
)
from forkenv_batch.job import Job, Outcome, play_job, recorded_outcome

_STDERR = 2


class LocalEngine:
    def __init__(self, address: str | None) -> None:
        if address:
            raise InputError("--address names a cluster, and needs --engine ray")

    def capacity(self) -> int:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1

    def new_worker(self, batch_file: Path) -> ProcessWorker:
        return ProcessWorker()

    def close(self) -> None:
        """Its workers were all that it had."""


class _Process(PeerProcess):
    """A child that plays the jobs which it is sent. What it prints goes to standard error."""

    def __init__(self, cwd: str) -> None:
        self.cwd = cwd
        code = f"import sys, {__name__} as worker; worker.serve(int(sys.argv.pop()))"
        command = [sys.executable, "-P", "-c", code]
        super().__init__(command, cwd=cwd, env=python_environment(), stdout=_STDERR)


class ProcessWorker:
    def __init__(self) -> None:
        self._process: _Process | None = None
        self._stopped = False
        self._lock = threading.Lock()

    def await_ready(self) -> None:
        """It starts its process with the first job."""

    def play(self, job: Job, timeout_s: float) -> Outcome:
        with self._lock:
            if self._stopped:
                return Outcome.broken(job, "the batch was stopped")
            process = self._process_in(job.study.cwd)
        try:
            outcome = process.peer.call("play", attrs.asdict(job), timeout=timeout_s)
        except RpcError as error:
            with self._lock:
                process.close()
            why = _why_lost(error, process.child.returncode, timeout_s)
            outcome = recorded_outcome(job, why)
            return attrs.evolve(outcome, error=why) if outcome.error else outcome
        return structure(outcome, Outcome)

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process:
                # Interrupted first, so that it closes its environment and completes its record.
                self._process.child.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.child.wait(10)
                self._process.child.stop()

    def _process_in(self, cwd: str) -> _Process:
        """The running process, or a new one if that has died or is in another folder."""
        if self._process and (self._process.child.poll() is not None or self._process.cwd != cwd):
            self._process.close()
            self._process = None
        if self._process is None:
            self._process = _Process(cwd)
        return self._process


def _why_lost(error: RpcError, exit_status: int | None, timeout_s: float) -> str:
    if isinstance(error, NoReply):
        return f"the episode hung: it did not end within {timeout_s:g} s"
    if isinstance(error, RemoteError):
        return f"the worker failed: {error.kinds[0]}: {error}"
    return f"the worker crashed, with exit status {exit_status}"


def serve(descriptor: int) -> None:
    """The worker process."""

    def play(job: Any) -> dict[str, Any]:
        outcome = play_job(structure(job, Job))
        sys.stdout.flush()
        return attrs.asdict(outcome)

    # A shell starts background jobs with Ctrl-C ignored, and `stop` relies on it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with socket.socket(fileno=descriptor) as ours, contextlib.suppress(KeyboardInterrupt):
        # If a child of ours held it open, our crash would look like a hang.
        ours.set_inheritable(False)
        keep_from_forks(ours)
        Peer(Channel(descriptor), {"play": play}).serve()
