"""The `local` engine: each worker is a process on this machine, replaced if it dies or hangs."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import threading
from pathlib import Path

import attrs

from forkenv import InputError, spawn
from forkenv.kit import Child, python_environment, structure
from forkenv_batch.job import Job, Outcome, play_job


class LocalEngine:
    def __init__(self, address: str | None) -> None:
        if address:
            raise InputError("--address names a cluster, and needs --engine ray")

    def capacity(self) -> int:
        return (
            len(os.sched_getaffinity(0))
            if hasattr(os, "sched_getaffinity")
            else os.cpu_count() or 1
        )

    def new_worker(self, batch_file: Path) -> ProcessWorker:
        return ProcessWorker()

    def close(self) -> None:
        """Its workers were all that it had."""


class ProcessWorker:
    def __init__(self) -> None:
        self._child: Child | None = None
        self._stopped = False
        self._lock = threading.Lock()

    def await_ready(self) -> None:
        """It starts its process with the first job."""

    def play(self, job: Job, timeout_s: float) -> Outcome:
        with self._lock:
            if self._stopped:
                return Outcome.broken(job, "the batch was stopped")
            if self._child is None or self._child.poll() is not None:
                command = [
                    sys.executable,
                    "-P",
                    "-c",
                    f"import {__name__} as worker; worker.serve()",
                ]
                pipe = subprocess.PIPE
                self._child = spawn(command, stdin=pipe, stdout=pipe, env=python_environment())
            child = self._child
        assert child.stdin and child.stdout
        with contextlib.suppress(BrokenPipeError):  # The missing answer reports it.
            child.stdin.write(json.dumps(attrs.asdict(job)).encode() + b"\n")
            child.stdin.flush()
        answered = select.select([child.stdout], [], [], timeout_s)[0]
        if answered and (line := child.stdout.readline()).endswith(b"\n"):
            return structure(json.loads(line), Outcome)
        with self._lock:
            child.stop()
        if answered:
            return Outcome.broken(job, f"the worker crashed, with exit status {child.returncode}")
        return Outcome.broken(job, f"the episode hung: it did not end within {timeout_s:g} s")

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._child:
                # Interrupted first, so that it closes its environment and completes its record.
                self._child.send_signal(signal.SIGINT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._child.wait(10)
                self._child.stop()


def serve() -> None:
    """The worker process: a line of JSON in for each job, and one out."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    jobs, answers = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    # What drivers and agents read or print must not mix with those lines.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    with contextlib.suppress(KeyboardInterrupt):
        for line in jobs:
            job = structure(json.loads(line), Job)
            os.chdir(job.study.cwd)
            print(json.dumps(attrs.asdict(play_job(job))), file=answers, flush=True)
