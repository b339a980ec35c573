"""What a sandbox takes of this computer, as seen from outside, and the limits on that."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

import attrs

# The kernel's heap in a sandbox that has done nothing yet.
_IDLE_HEAP = 48 << 20
_MOST_HEAP_TO_SAVE = 1 << 30
# Counting processes is slow, and the kernel works about this long to start two.
_WORK_BETWEEN_COUNTS_S = 0.02


@attrs.frozen
class Limits:
    memory_mb: int
    max_processes: int


class Usage:
    """Of the kernel `pid`, which has its programs' pages in one file, and the rest in its heap.

    The heap holds the buffers of pipes and sockets. A save or a restore leaves it larger for a
    while too, which is not the doing of the programs, and so is not counted.
    """

    def __init__(self, pid: int, limits: Limits) -> None:
        self._folder, self._limits = Path(f"/proc/{pid}"), limits
        self._cpu_clock = ~pid << 3 | 2  # What clock_getcpuclockid gives, which Python lacks.
        self._work_at_last_count = 0.0
        self._memory_file: Path | None = None
        self._uncounted = _IDLE_HEAP
        self._counted_before_pause: int | None = None

    def pause(self) -> None:
        """A save or a restore begins."""
        self._counted_before_pause = max(0, self._heap_bytes() - self._uncounted)

    def resume(self) -> None:
        if self._counted_before_pause is not None:
            grown = self._heap_bytes() - self._counted_before_pause
            self._uncounted = min(max(grown, _IDLE_HEAP), self._most_uncounted)
            self._counted_before_pause = None

    def limit_passed(self) -> str | None:
        try:
            if self._memory_bytes() > self._limits.memory_mb << 20:
                return (
                    f"used more than memory_mb = {self._limits.memory_mb}, which counts its"
                    " programs, their pipes and sockets, and the files that they write"
                )
            if self._has_worked() and self._processes() > self._limits.max_processes:
                return f"ran more than max_processes = {self._limits.max_processes} at once"
        except (FileNotFoundError, ProcessLookupError, PermissionError):
            self._memory_file = None  # A restore replaces the file, and an ending removes it.
        return None

    def open_files(self) -> list[str]:
        """What the kernel has open of this computer's, by the paths that it sees."""
        return sorted({target for _, target in self._descriptors() if target.startswith("/")})

    @property
    def _most_uncounted(self) -> int:
        return (self._limits.memory_mb << 20) + _MOST_HEAP_TO_SAVE

    def _memory_bytes(self) -> int:
        if self._memory_file is None or "runsc-memory" not in os.readlink(self._memory_file):
            found = (link for link, target in self._descriptors() if "runsc-memory" in target)
            self._memory_file = next(found, None)
        pages = self._memory_file.stat().st_blocks * 512 if self._memory_file else 0
        is_paused = self._counted_before_pause is not None
        uncounted = self._most_uncounted if is_paused else self._uncounted
        return pages + max(0, self._heap_bytes() - uncounted)

    def _heap_bytes(self) -> int:
        with (
            contextlib.suppress(FileNotFoundError, ProcessLookupError),
            open(f"{self._folder}/statm", "rb", buffering=0) as file,
        ):
            resident, shared = map(int, file.read(256).split()[1:3])
            return (resident - shared) * os.sysconf("SC_PAGE_SIZE")
        return 0

    def _has_worked(self) -> bool:
        """Since this last said so. Hundreds of idle sandboxes must cost next to nothing."""
        with contextlib.suppress(OSError):  # It has ended.
            work_s = time.clock_gettime(self._cpu_clock)
            if work_s - self._work_at_last_count >= _WORK_BETWEEN_COUNTS_S:
                self._work_at_last_count = work_s
                return True
        return False

    def _processes(self) -> int:
        """The most that have run at once: for each, the kernel has a child, which it reuses."""
        count = 0
        for thread in os.scandir(self._folder / "task"):
            path = f"{thread.path}/children"
            with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
                count += len(file.read().split())
        return count

    def _descriptors(self) -> list[tuple[Path, str]]:
        found = []
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            for link in (self._folder / "fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    found.append((link, os.readlink(link)))
        return found
