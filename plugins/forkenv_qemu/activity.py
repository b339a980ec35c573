"""Whether the guest is at work, as the host's scheduler sees it.

Time is counted in the processor time that the guest was given and not by the clock, so a guest
that a loaded host keeps waiting is never mistaken for one that has finished.
"""

from __future__ import annotations

import contextlib
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from forkenv import Frame
from forkenv_qemu.machine import Machine

_SAMPLE_S = 0.01
_IDLE_SHARE = 0.1
# A guest that never rests counts as quiet once it has worked this long without drawing.
_BUSY_QUIET_S = 1.0
_BUSY_LOOK_S = 0.2


class Activity:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._threads = Path(f"/proc/{machine.pid}/task")
        self._processors = {str(cpu["thread-id"]) for cpu in machine.call("query-cpus-fast")}

    def worked_s(self) -> float:
        """The processor time that the guest has had."""
        try:
            counters = [(self._threads / id / "schedstat").read_text() for id in self._processors]
        except (FileNotFoundError, ProcessLookupError):
            raise self._machine.failure("the VM is gone", lost=True) from None
        return sum(int(line.split()[0]) for line in counters) / 1e9

    def is_halted(self) -> bool:
        """Whether every processor of the guest is waiting for an interrupt."""
        return "HLT=0" not in self._machine.ask("info registers -a")

    def await_quiet(self, quiet_s: float, timeout: float, look: Callable[[], Frame]) -> bool:
        """Wait until the guest has rested for `quiet_s`, or works on without drawing."""
        started = looked_at = time.monotonic()
        window = deque([(started, self.worked_s())])
        seen, seen_since = None, window[0]
        while time.monotonic() - started < timeout:
            time.sleep(_SAMPLE_S)
            self._machine.check()
            now, worked = sample = time.monotonic(), self.worked_s()
            window.append(sample)
            while now - window[1][0] >= quiet_s:
                window.popleft()
            rested = worked - window[0][1] <= _IDLE_SHARE * quiet_s
            if now - window[0][0] >= quiet_s and rested and self._is_asleep() and self.is_halted():
                return True
            if now - looked_at >= max(_BUSY_LOOK_S, quiet_s / 4):
                frame, looked_at = look(), time.monotonic()
                if frame is not seen:
                    seen, seen_since = frame, sample
                elif worked - seen_since[1] >= _BUSY_QUIET_S and now - seen_since[0] >= quiet_s:
                    return True
        return False

    def _is_asleep(self) -> bool:
        """No thread of QEMU is waiting for a processor or for the disk."""
        for stat in self._threads.glob("*/stat"):
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # Workers come and go.
                if stat.read_text().rpartition(")")[2].split()[0] in "RD":
                    return False
        return True
