"""Run the checks in child processes under a time limit, so that a hang or a crash is a finding."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs

from forkenv.check.checks import CHECKS, NEW_PROCESS
from forkenv.check.report import Finding, Report, Request
from forkenv.guest.rpc import Channel, Disconnected, NoReply
from forkenv.plumbing.codec import PLAIN
from forkenv.plumbing.errors import InputError
from forkenv.plumbing.process import Scratch, python_environment, spawn

DEFAULT_TIMEOUT_S = 30.0
# Starting a world, as when a VM boots, may take this many times longer than any other hook.
START_FACTOR = 5
_TIMED = ("reset", "act", "observe", "checkpoint", "restore")


def check(
    manifest: str | os.PathLike[str],
    task_id: str | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    restore_points: Sequence[int] | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    on_finding: Callable[[Finding], object] = lambda _: None,
) -> Report:
    """Check a driver on a task. `timeout_s` bounds each call of a hook."""
    scratch = Scratch()
    try:
        points = tuple(restore_points) if restore_points else None
        encoded = PLAIN.encode(overrides)
        request = Request(os.fspath(manifest), task_id, encoded, points, str(scratch.path))
        watcher = _Watcher(request, timeout_s, on_finding)
        watcher.run("first", [one.name for one in CHECKS])
        if cause := watcher.blocked_by.get(str(NEW_PROCESS.after)):
            watcher.add(Finding(NEW_PROCESS.name, "skipped", f"{cause} failed"))
        else:
            watcher.run("second", [NEW_PROCESS.name])
    finally:
        scratch.remove()
    costs = {hook: watcher.seconds[hook] for hook in _TIMED if watcher.seconds[hook]}
    medians = {hook: round(statistics.median(seconds) * 1000, 4) for hook, seconds in costs.items()}
    return Report(tuple(watcher.findings.values()), medians)


class _Watcher:
    def __init__(
        self, request: Request, timeout_s: float, tell: Callable[[Finding], object]
    ) -> None:
        self._request, self._timeout_s, self._tell = request, timeout_s, tell
        self.findings: dict[str, Finding] = {}
        self.blocked_by: dict[str, str | None] = {}
        self.seconds: dict[str, list[float]] = collections.defaultdict(list)
        self._hooks: list[str] = []

    def add(self, finding: Finding) -> None:
        self.findings[finding.name] = finding
        self._tell(finding)

    def run(self, phase: str, names: list[str]) -> None:
        current, self._hooks = names[0], []
        log = Path(self._request.folder, f"{phase}.log")
        with self._child(phase, log) as (child, events):
            try:
                for event in self._events(events):
                    current = event.get("check", current)
                    if "finished" in event:
                        return
                    self._take(event)
                seen = f"the process end with status {child.wait()}"
            except NoReply:
                child.send_signal(signal.SIGUSR1)  # It prints where it is stuck.
                with contextlib.suppress(subprocess.TimeoutExpired):
                    child.wait(0.3)
                seen = f"it hang for {self._limit():g} s"
        doing = f"the {self._hooks[-1]} hook to return" if self._hooks else "the driver to go on"
        excerpt = _where_it_stopped(log.read_text(errors="replace"))
        mend = "To mend: bound every wait, and never exit the process. --timeout raises the limit."
        lines = filter(None, (f"expected {doing}; saw {seen}", excerpt, mend))
        self.add(Finding(current, "fail", "\n".join(lines)))
        for name in names:
            self.blocked_by[name] = self.blocked_by.get(name, current)
            if name not in self.findings:
                self.add(Finding(name, "skipped", f"the driver hung or crashed in {current}"))

    def _take(self, event: dict[str, Any]) -> None:
        if "bad_input" in event:
            raise InputError(event["bad_input"])
        if "enter" in event:
            self._hooks.append(event["enter"])
        elif "leave" in event:
            self.seconds[self._hooks.pop()].append(event["seconds"])
        elif "finding" in event:
            self.add(finding := Finding(**event["finding"]))
            self.blocked_by[finding.name] = event["blocked_by"]

    def _limit(self) -> float:
        # Outside any hook, a wait action or the user's own set-up or verifier may be running.
        is_slow = not self._hooks or self._hooks[-1] in ("reset", "restore", "execute")
        return self._timeout_s * (START_FACTOR if is_slow else 1)

    def _events(self, descriptor: int) -> Iterator[dict[str, Any]]:
        """Until the child ends. Raises `NoReply` if it is silent for too long."""
        channel = Channel(descriptor)
        with contextlib.suppress(Disconnected):
            while True:
                yield channel.receive(self._limit())

    @contextlib.contextmanager
    def _child(self, phase: str, log: Path) -> Iterator[tuple[subprocess.Popen[Any], int]]:
        temporary = Path(self._request.folder, phase)
        temporary.mkdir()
        # The two processes order sets differently, as any two of the user's will.
        variables = {"TMPDIR": str(temporary), "PYTHONHASHSEED": "1" if phase == "first" else "2"}
        events, theirs = os.pipe()
        arguments = str(theirs), phase, json.dumps(attrs.asdict(self._request))
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(os.close, events)
            with log.open("wb") as output, open(theirs, "wb"):
                child = spawn(
                    [sys.executable, "-P", "-m", "forkenv.check.child", *arguments],
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs],
                    env=python_environment() | variables,
                )
            afterwards.callback(child.stop, 0.5)
            yield child, events


def _where_it_stopped(output: str) -> str:
    """The top of the stack that a hung child printed, or else the end of its output."""
    before, _, stack = output.partition("Stack (most recent call first):")
    lines = stack.strip().splitlines()[:3] if stack.strip() else before.strip().splitlines()[-8:]
    return "\n".join(lines)
