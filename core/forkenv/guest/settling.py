"""Deciding when a desktop has finished reacting to input, which is called settling.

No desktop announces that. It is at rest while nothing is drawn and no program is at work, but a
program that waits on a timer looks the same: GTK acts on Enter in a dialog a quarter of a second
after the key. So the rest must last longer than such timers do. Time in which a program works, or
waits for a processor, is not rest, which makes the rule hold on a busy machine too.

This module uses only the standard library of Python 3.10, so that its source can run in a guest.
"""

import os
import time
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

Box = tuple[int, int, int, int]
"""x, y, width and height, in pixels."""

_PATIENT_FACTOR = 4
_LOOK_EVERY_S = 0.02
_IDLE_POLL_S = 0.005
# If we were kept waiting ourselves, we do not know what happened in the meantime.
_LONGEST_GAP_S = 0.1
# After this much work at a stretch a program may have started a new timer, so the rest starts over.
_BURST_S = 0.03
_RESTLESS_WAIT_S = 1.0
_MOST_INTERRUPTIONS = 5

# A caret is a bar, or else a block or a line under a letter.
_WIDEST_BAR, _SHORTEST_BAR = 3, 6
_WIDEST_CARET, _TALLEST_CARET = 48, 96


class Painted(NamedTuple):
    """The parts of a screen that were painted since the last look, each with its rows of pixels."""

    size: tuple[int, int]
    parts: Iterable[tuple[Box, bytes | memoryview]]
    bytes_a_pixel: int


class Work(NamedTuple):
    """What a desktop's programs are doing."""

    busy: str | None
    """The name of one that is running now, or is waiting for a processor or the disk."""
    seconds: float
    """The processor time that they have used since the last look."""


class Settled(NamedTuple):
    """The fields of a `forkenv.Settling`, which a guest cannot import."""

    how: Literal["quiet", "assumed", "timed out"]
    what: str | None = None


class Settler:
    """Watches a desktop through two functions, which say what was painted and what is at work.

    The desktop has settled once it has rested for `timer_s` since the last input or change. Rest
    that an earlier call saw still counts, but each call sees at least `quiet_s` of its own.
    `clock` gives the seconds by which `settle` times out.
    """

    def __init__(
        self,
        painted: Callable[[], Painted],
        work: Callable[[], Work],
        quiet_s: float,
        timer_s: float = 0.3,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._painted, self._work, self._clock = painted, work, clock
        self._quiet_s, self._timer_s = quiet_s, timer_s
        self._screen = _ScreenWatch()
        self._rested_s = 0.0
        self._timed_out = False
        self._is_restless = False
        """Whether the desktop was already moving without end when it got its last input."""

    def note_input(self) -> None:
        self._rested_s = 0.0
        self._is_restless = self._timed_out
        self._screen.forget_caret()

    def settle(self, timeout: float, patient: bool = False) -> Settled:
        """With `patient`, the rest must last four times as long."""
        factor = _PATIENT_FACTOR if patient else 1
        usual_s = max(self._quiet_s, min(self._timer_s, timeout / 2))
        needed_s = max(self._quiet_s, min(self._timer_s * factor, timeout / 2))
        rest = _Rest(self._rested_s, usual_s)
        started = self._clock()
        while True:
            self._look(rest)
            waited_s = self._clock() - started
            if rest.watched_s >= self._quiet_s and rest.total_s >= usual_s:
                self._timed_out = self._is_restless = False
                if rest.total_s >= needed_s:
                    return Settled("quiet")
                if rest.interruptions >= _MOST_INTERRUPTIONS:  # A clock that shows seconds, say.
                    return Settled("assumed", f"{rest.cause}, again and again")
            # A video, a game or a busy loop would otherwise cost every step the whole time-out.
            if self._is_restless and waited_s >= _RESTLESS_WAIT_S * factor:
                return Settled("assumed", f"{rest.cause}, as before the last input")
            if waited_s >= timeout:
                self._timed_out = True
                return Settled("timed out", rest.cause)
            time.sleep(min(_LOOK_EVERY_S, self._quiet_s / 2))

    def await_rest(self, seconds: float, timeout: float) -> bool:
        """Wait for a rest that begins now. Giving up has no effect on later calls."""
        rest = _Rest(0.0, seconds)
        deadline = time.monotonic() + timeout
        while rest.total_s < seconds and time.monotonic() < deadline:
            time.sleep(min(_LOOK_EVERY_S, seconds / 2))
            self._look(rest)
        return rest.total_s >= seconds

    def await_idle(self, timeout: float) -> None:
        """Wait for a moment at which no program is at work."""
        deadline = time.monotonic() + timeout
        while time.monotonic() < deadline and self._work().busy:
            time.sleep(_IDLE_POLL_S)

    def _look(self, rest: "_Rest") -> None:
        work = self._work()  # First, since copying the screen makes the display server busy.
        rest.add(work, self._screen.change(self._painted()))
        self._rested_s = rest.total_s


class _Change(NamedTuple):
    box: Box
    is_blink: bool


class _Rest:
    """Adds up the rest that a series of looks shows."""

    def __init__(self, earlier_s: float, usual_s: float) -> None:
        self.total_s = earlier_s
        self.watched_s = 0.0
        """The part of `total_s` that these looks saw."""
        self.interruptions = 0
        """How often a rest of `usual_s` or more has ended."""
        self.cause = "the desktop had not rested for long enough"
        self._usual_s = usual_s
        self._burst_s = 0.0
        """The work done since the last look that found the programs idle."""
        self._burst_is_blink = False
        self._idle_at: float | None = None

    def add(self, work: Work, change: _Change | None) -> None:
        now = time.monotonic()
        self._burst_s += work.seconds
        if change and change.is_blink:
            self._burst_is_blink = True
        if change and not change.is_blink:
            self.cause = f"the screen changed at {list(change.box)}"
            self._start_over()
        elif work.busy:
            self.cause = f"{work.busy} was at work"
        elif self._burst_s >= _BURST_S and not self._burst_is_blink:
            self._start_over()
        elif self._idle_at is not None:
            rested_s = max(0.0, min(now - self._idle_at, _LONGEST_GAP_S) - work.seconds)
            self.total_s += rested_s
            self.watched_s += rested_s
        if work.busy:
            self._idle_at = None
        else:
            self._idle_at, self._burst_s, self._burst_is_blink = now, 0.0, False

    def _start_over(self) -> None:
        if self.total_s >= self._usual_s:
            self.interruptions += 1
        self.total_s = self.watched_s = 0.0


class _Row(NamedTuple):
    """A run of pixels that differs from what was there."""

    x: int
    y: int
    old: bytearray
    new: bytes


class _ScreenWatch:
    """Tells a change of the screen from a repaint of the same pixels, and from a caret's blink."""

    def __init__(self) -> None:
        self._size = (0, 0)
        self._pixels = bytearray()
        self._bar: Box | None = None
        self._last_flips: dict[int, int] = {}

    def forget_caret(self) -> None:
        self._bar, self._last_flips = None, {}

    def change(self, painted: Painted) -> _Change | None:
        (width, height), depth = painted.size, painted.bytes_a_pixel
        is_resized = painted.size != self._size
        if is_resized:
            self._size, self._pixels = painted.size, bytearray(width * height * depth)
        rows = [row for box, pixels in painted.parts for row in self._paint(box, pixels, depth)]
        if is_resized:
            return _Change((0, 0, width, height), is_blink=False)
        if not rows:
            return None
        top, bottom = min(row.y for row in rows), max(row.y for row in rows) + 1
        if bottom - top > _TALLEST_CARET:
            self.forget_caret()
            left = min(row.x for row in rows)
            right = max(row.x + len(row.new) // depth for row in rows)
            return _Change((left, top, right - left, bottom - top), is_blink=False)
        flips = _flipped_bits(rows, depth)
        left, right = _columns(flips, depth)
        box = left, top, right - left, bottom - top
        return _Change(box, self._note_small_change(box, flips))

    def _note_small_change(self, box: Box, flips: dict[int, int]) -> bool:
        """Return whether it is a caret's blink."""
        _, _, width, height = box
        # A bar stays in its place, unlike the end of a progress bar.
        if width <= _WIDEST_BAR and height >= _SHORTEST_BAR:
            self._bar = self._bar or box
            return box == self._bar
        # A block could be a letter, until the very same bits flip back.
        flips_back = width <= _WIDEST_CARET and flips == self._last_flips
        self._bar, self._last_flips = None, flips
        return flips_back

    def _paint(self, box: Box, pixels: bytes | memoryview, depth: int) -> Iterable[_Row]:
        """Update our copy of the screen, and yield the rows that differed."""
        x, y, width, height = box
        length = width * depth
        for row in range(height):
            start = ((y + row) * self._size[0] + x) * depth
            old = self._pixels[start : start + length]
            new = bytes(pixels[row * length : (row + 1) * length])
            if old != new:
                self._pixels[start : start + length] = new
                yield _Row(x, y + row, old, new)


def _flipped_bits(rows: list[_Row], depth: int) -> dict[int, int]:
    """For each changed line of the screen, a number with a one for each bit that changed in it."""
    flips: dict[int, int] = {}
    for row in rows:
        flipped = int.from_bytes(row.old, "little") ^ int.from_bytes(row.new, "little")
        flips[row.y] = flips.get(row.y, 0) | flipped << (row.x * depth * 8)
    return flips


def _columns(flips: dict[int, int], depth: int) -> tuple[int, int]:
    """The first column in which a bit flipped, and the one after the last."""
    in_any_line = 0
    for flipped in flips.values():
        in_any_line |= flipped
    lowest_one = in_any_line & -in_any_line
    first_bit, last_bit = lowest_one.bit_length() - 1, in_any_line.bit_length() - 1
    return first_bit // (depth * 8), last_bit // (depth * 8) + 1


class ProcessWatch:
    """Call it for the `Work` of the Linux processes that `pids` lists.

    It reads each thread's state, which psutil does not offer, from files that gVisor has too.
    """

    def __init__(self, pids: Callable[[], Iterable[int]]) -> None:
        self._pids = pids
        self._ticks: dict[int, int] | None = None

    def __call__(self) -> Work:
        busy, ticks = None, {}
        for pid in self._pids():
            if stat := _read_stat(f"/proc/{pid}/stat"):
                ticks[pid] = stat.ticks
                if busy is None and (stat.is_busy or _has_a_busy_thread(pid)):
                    busy = stat.name
        before = ticks if self._ticks is None else self._ticks
        self._ticks = ticks
        worked = sum(max(0, count - before.get(pid, 0)) for pid, count in ticks.items())
        return Work(busy, worked / os.sysconf("SC_CLK_TCK"))


class _Stat(NamedTuple):
    name: str
    is_busy: bool
    ticks: int


def _has_a_busy_thread(pid: int) -> bool:
    try:
        threads = set(os.listdir(f"/proc/{pid}/task")) - {str(pid)}
    except OSError:  # It has just ended.
        return False
    stats = (_read_stat(f"/proc/{pid}/task/{thread}/stat") for thread in threads)
    return any(stat and stat.is_busy for stat in stats)


def _read_stat(path: str) -> _Stat | None:
    """The fields that we need of those in proc_pid_stat(5), or None if the process has ended."""
    try:
        with open(path, "rb", buffering=0) as file:
            line = file.read(4096).decode(errors="replace")
    except OSError:
        return None
    before_state, _, from_state = line.rpartition(") ")
    fields = from_state.split()
    if not fields:
        return None
    state, user_ticks, system_ticks = fields[0], int(fields[11]), int(fields[12])
    return _Stat(before_state.partition("(")[2], state in ("R", "D"), user_ticks + system_ticks)
