"""The process in which a driver is checked. It reports each move, so that a hang can be placed."""

from __future__ import annotations

import contextlib
import faulthandler
import functools
import json
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any

import attrs

from forkenv.check import basics
from forkenv.check.checks import CHECKS, NEW_PROCESS, PROBE_MEND, Check
from forkenv.check.closing import adopt_orphans, own_processes
from forkenv.check.lab import Lab
from forkenv.check.report import Finding, Request, Skip
from forkenv.guest.rpc import Channel
from forkenv.plumbing.errors import (
    DuplicatePlugin,
    ForkenvError,
    InputError,
    ManifestError,
    MissingExtra,
    UnknownPlugin,
    describe,
)
from forkenv.plumbing.structuring import structure

# These say nothing about the driver: the check was asked wrongly.
_BAD_INPUT = (ManifestError, UnknownPlugin, MissingExtra, DuplicatePlugin)


class _Reporter:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._channel = Channel(descriptor)
        self._errors: dict[str, str] = {}
        self._blocked_by: dict[str | None, str] = {}

    def tell(self, **event: Any) -> None:
        self._channel.send(event)

    @contextlib.contextmanager
    def watch(self, hook: str) -> Iterator[None]:
        self.tell(enter=hook)
        started = time.perf_counter()
        try:
            yield
        finally:
            self.tell(leave=hook, seconds=time.perf_counter() - started)

    def run(self, lab: Lab, check: Check) -> None:
        self.tell(check=check.name)
        finding = self._attempt(lab, check)
        if finding.status == "fail" or check.after in self._blocked_by:
            self._blocked_by[check.name] = self._blocked_by.get(check.after, check.name)
        self.tell(finding=attrs.asdict(finding), blocked_by=self._blocked_by.get(check.name))

    def in_order(self, lab: Lab) -> Iterator[Check]:
        for check in CHECKS:
            yield check
            if check.name == "observation_types" and check.name not in self._blocked_by:
                lab.choose_points()  # It refuses those that the task lacks, before the long part.
                for name in sorted(lab.offered_capabilities):
                    probe = functools.partial(basics.probe, capability=name)
                    yield Check(probe, check.name, PROBE_MEND, f"probe:{name}")

    def _attempt(self, lab: Lab, check: Check) -> Finding:
        if check.after in self._blocked_by:
            return Finding(check.name, "skipped", f"{self._blocked_by[check.after]} failed")
        try:
            return Finding(check.name, "pass", check.run(lab))
        except Skip as reason:
            return Finding(check.name, "skipped", str(reason))
        except _BAD_INPUT:
            raise
        except AssertionError as failure:
            is_installed = ":" not in lab.manifest.environment.driver
            return Finding(check.name, "fail", f"{failure}\n{check.advice(failure, is_installed)}")
        except Exception as error:  # Whatever a driver or a plugin's probe raises is a finding.
            if (first := self._errors.setdefault(describe(error), check.name)) != check.name:
                self._blocked_by[check.name] = first
                return Finding(check.name, "skipped", f"it meets the same error as {first}")
            seen = f"expected no error; saw {describe(error)}{_place(error)}"
            return Finding(check.name, "fail", f"{seen}\nTo mend: {check.mend}")


def _place(error: BaseException) -> str:
    """The line of the driver's own code that raised."""
    cause = error.__cause__ if isinstance(error, ForkenvError) else error
    frames = traceback.extract_tb(cause.__traceback__) if cause else []
    return f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""


def main(descriptor: str, phase: str, request: str) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    adopt_orphans()
    reporter = _Reporter(int(descriptor))
    try:
        lab = Lab(structure(json.loads(request), Request), reporter.watch)
        for check in reporter.in_order(lab) if phase == "first" else [NEW_PROCESS]:
            reporter.run(lab, check)
    except InputError as error:
        reporter.tell(bad_input=str(error))
    for pid in own_processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    reporter.tell(finished=True)
    os._exit(0)  # A leaked thread must not keep us alive.


if __name__ == "__main__":
    main(*sys.argv[1:])
