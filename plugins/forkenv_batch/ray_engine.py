"""The `ray` engine: each worker is an actor around the local engine's, so results are the same."""

from __future__ import annotations

import contextlib
import logging
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayActorError, RayError

from forkenv import RequirementError
from forkenv.kit import describe, only_ours_on_stdout
from forkenv_batch.job import Job, Outcome
from forkenv_batch.local import ProcessWorker

log = logging.getLogger(__name__)

# The actor enforces the time limit. This much later, it is itself taken to hang.
_SLACK_S = 60
_QUIET_WAIT_S = 5
# Two calls at once, so that `stop` gets through during `play`.
_ACTOR_OPTIONS: dict[str, Any] = {
    "num_cpus": 1,
    "max_concurrency": 2,
    "scheduling_strategy": "SPREAD",
}


class RayEngine:
    def __init__(self, address: str | None) -> None:
        with contextlib.ExitStack() as stack:
            # Ray prints its notices on standard output, where `--json` goes, and cannot be told
            # not to. No episode runs in this process.
            stack.enter_context(only_ours_on_stdout())
            try:
                ray.init(address or "auto", logging_level=logging.ERROR)
            except ConnectionError as error:
                raise RequirementError(
                    f"no Ray cluster answers ({error}). Start one with `ray start --head`, or name"
                    " one with --address."
                ) from error
            stack.callback(ray.shutdown)
            self._connection = stack.pop_all()
        self._said_it_waits = threading.Lock()

    def capacity(self) -> int:
        resources: Any = ray.cluster_resources
        return max(1, int(resources().get("CPU", 0)))

    def new_worker(self, batch_file: Path) -> RayWorker:
        return RayWorker(batch_file, self._say_why_it_waits)

    def close(self) -> None:
        self._connection.close()

    def _say_why_it_waits(self) -> None:
        """Once for a batch. It goes on waiting, since other jobs end and clusters grow."""
        cluster: Any = ray
        free = cluster.available_resources().get("CPU", 0)
        if free < 1 and self._said_it_waits.acquire(blocking=False):
            log.warning(
                "A worker is waiting for Ray: the cluster has no free CPU (%g in all), and each"
                " worker needs one. Add a node, end other jobs, or ask for fewer --workers.",
                cluster.cluster_resources().get("CPU", 0),
            )


class _Actor(ProcessWorker):
    def host_unless_it_sees(self, path: str, content: bytes) -> str | None:
        shared = Path(path).is_file() and Path(path).read_bytes() == content
        return None if shared else socket.gethostname()


class RayWorker:
    def __init__(self, batch_file: Path, on_long_wait: Callable[[], None]) -> None:
        self._batch_file = batch_file
        self._on_long_wait = on_long_wait
        self._actor: Any = None
        self._stopped = False

    def await_ready(self) -> None:
        """Asked before each job, so that an actor which died while idle costs no episode."""
        for attempts_left in (2, 1, 0):
            if self._stopped:
                return
            remote: Any = ray.remote(**_ACTOR_OPTIONS)
            self._actor = self._actor or remote(_Actor).remote()
            path, content = str(self._batch_file), self._batch_file.read_bytes()
            try:
                host = self._await(self._actor.host_unless_it_sees.remote(path, content))
            except RayActorError as error:
                self._actor = None
                if attempts_left:
                    continue
                raise RequirementError(f"a Ray worker cannot start: {error}") from error
            if host:
                raise RequirementError(
                    f"the Ray node {host} does not see {path}. Put --out and the manifest on"
                    " storage that every node mounts at the same path."
                )
            return

    def play(self, job: Job, timeout_s: float) -> Outcome:
        try:
            answer = self._actor.play.remote(job, timeout_s)
            outcome: Outcome = ray.get(answer, timeout=timeout_s + _SLACK_S)
        except (RayError, GetTimeoutError) as error:
            self._kill()
            return Outcome.broken(
                job, f"the Ray worker was lost: {describe(error).splitlines()[0]}"
            )
        return outcome

    def stop(self) -> None:
        self._stopped = True
        if actor := self._actor:
            with contextlib.suppress(RayError, GetTimeoutError):  # Dead, or never placed.
                ray.get(actor.stop.remote(), timeout=5)
        self._kill()

    def _await(self, answer: Any) -> Any:
        """An actor answers nothing until Ray has found a CPU for it."""
        while not self._stopped:
            try:
                return ray.get(answer, timeout=_QUIET_WAIT_S)
            except GetTimeoutError:
                self._on_long_wait()
        return None

    def _kill(self) -> None:
        actor, self._actor = self._actor, None
        if actor:
            ray.kill(actor)
