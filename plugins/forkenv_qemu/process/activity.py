"""Whether the guest is at work, as the host's scheduler sees it, and what it has drawn.

Time is counted in the processor time that the guest was given and not by the clock, so a guest
that a loaded host keeps waiting is never mistaken for one that has finished.

Under TCG a dialog can take many seconds to open. Time in which a busy host keeps the guest waiting
does not count towards `settle_timeout_s`. A guest that never rests has booted once it has worked
for `boot_quiet_s` without drawing.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from pathlib import Path

from forkenv import Frame
from forkenv.kit import Painted, ProcessWatch, Work
from forkenv_qemu.process.monitor import QemuProcess

_RGB_BYTES = 3
# A screendump takes time from the guest. One that has not worked cannot have drawn anything.
_LEAST_WORK_TO_DRAW_S = 0.004
_BUSY_LOOK_S = 0.25


class Activity:
    """`work` and `painted` are what the kit's `Settler` watches a desktop by."""

    def __init__(self, qemu: QemuProcess, frame: Callable[[], Frame]) -> None:
        self._qemu, self._frame = qemu, frame
        self._threads = Path(f"/proc/{qemu.pid}/task")
        self._processors = {str(cpu["thread-id"]) for cpu in qemu.call("query-cpus-fast")}
        self._host_work = ProcessWatch(lambda: [qemu.pid])
        self._is_busy = False
        self._worked_s = self.worked_s()
        self._seen: Frame | None = None
        self._seen_at = self._worked_when_seen_s = 0.0

    def worked_s(self) -> float:
        """The processor time that the guest has had."""
        return sum(running_s for running_s, _ in self._schedules())

    def clock(self) -> float:
        """A time that stands still while the host keeps the guest waiting for a processor."""
        return time.monotonic() - statistics.mean(queued_s for _, queued_s in self._schedules())

    def is_halted(self) -> bool:
        """Whether every processor of the guest is waiting for an interrupt."""
        return "HLT=0" not in self._qemu.ask("info registers -a")

    def work(self) -> Work:
        self._qemu.check()
        self._is_busy = not (self._is_asleep() and self.is_halted())
        before_s, self._worked_s = self._worked_s, self.worked_s()
        return Work("the guest" if self._is_busy else None, self._worked_s - before_s)

    def painted(self) -> Painted:
        if self._seen and not self._is_time_to_look():
            return Painted(self._seen.size, [], _RGB_BYTES)
        before, self._seen = self._seen, self._frame()
        self._seen_at, self._worked_when_seen_s = time.monotonic(), self._worked_s
        size = self._seen.size
        parts = [] if self._seen is before else [((0, 0, *size), self._seen.image().tobytes())]
        return Painted(size, parts, _RGB_BYTES)

    def _schedules(self) -> list[tuple[float, float]]:
        """For how many seconds each of the guest's processors has run, and has waited to."""
        try:
            lines = [(self._threads / id / "schedstat").read_text() for id in self._processors]
        except (FileNotFoundError, ProcessLookupError):
            raise self._qemu.failure("the VM is gone", lost=True) from None
        nanoseconds = (line.split() for line in lines)
        return [(int(running) / 1e9, int(queued) / 1e9) for running, queued, _ in nanoseconds]

    def _is_time_to_look(self) -> bool:
        if self._is_busy:
            return time.monotonic() - self._seen_at >= _BUSY_LOOK_S
        return self._worked_s - self._worked_when_seen_s >= _LEAST_WORK_TO_DRAW_S

    def _is_asleep(self) -> bool:
        """No thread of QEMU is waiting for a processor or for the disk."""
        return self._host_work().busy is None
