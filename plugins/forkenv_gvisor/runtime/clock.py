"""Setting the clock of a sandbox, for which runsc has no option.

gVisor's kernel is a Go program, and reads this computer's clocks through one pointer to the
function `clock_gettime` in its vDSO. We write a few instructions into the unused end of that
process's own copy of the vDSO, and point it at them. They call the real function, and add an
offset to the wall clock. At a restore gVisor moves its monotonic clock on by the wall time that
seems to have passed, so this one offset keeps both clocks going on from the save.

It relies on gVisor's pkg/sentry/time/vdso_amd64.s, which is the same in releases 20240729 to
20260817. The guest's clock is read after each restore, which shows whether it worked.
"""

from __future__ import annotations

import contextlib
import ctypes
import datetime
import functools
import os
import platform
import signal
import struct
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy

_SECOND = 1_000_000_000
_ROOM = 128
_UPDATE_EVERY_S = 1


class CannotSetClock(Exception):
    pass


class _Mapping(NamedTuple):
    start: int
    end: int
    rights: str
    name: str

    @property
    def is_heap(self) -> bool:
        return self.rights == "rw-p" and (not self.name or self.name.startswith("[anon:"))


class Clock:
    """That of a kernel which runsc has created, and which is about to restore a checkpoint."""

    def __init__(self, pid: int) -> None:
        """This does the searching, so that `shift` takes no time."""
        self._pid = pid
        with _memory_of(pid) as memory:
            mappings = _mappings(pid)
            vdso = _vdso(mappings)
            self._real, self._spare = vdso.start + _place_in_the_vdso(), vdso.end - _ROOM
            self._pointers = [
                data.start + at
                for data in _variables(mappings, os.readlink(f"/proc/{pid}/exe"))
                for at in _places(os.pread(memory, data.end - data.start, data.start), self._real)
            ]
            if len(self._pointers) != 1 or any(os.pread(memory, _ROOM, self._spare)):
                raise CannotSetClock("this runsc, or this Linux, reads the clock in an unknown way")

    def shift(self, offset_ns: int) -> None:
        with _memory_of(self._pid) as memory:
            os.pwrite(memory, _wrapper(self._real - self._spare, offset_ns), self._spare)
            os.pwrite(memory, struct.pack("<Q", self._spare), self._pointers[0])


def offset_to(moment: datetime.datetime) -> int:
    """In nanoseconds, from our clock."""
    return round(moment.timestamp() * 1e9) - time.time_ns()


def shift_new_clock(pid: int, offset_ns: int, launched_ns: int) -> None:
    """For a kernel that is about to start from nothing, and was launched at our `launched_ns`.

    It has read the time already, for its uptime and to measure the processor's rate. Those readings
    are moved too: they are the numbers in its heap that lie between the launch and now.
    """
    with _memory_of(pid) as memory, _stopped(pid):
        Clock(pid).shift(offset_ns)
        first = now = time.time_ns()
        for heap in (one for one in _mappings(pid) if one.is_heap):
            words = numpy.frombuffer(os.pread(memory, heap.end - heap.start, heap.start), "<i8")
            for at in numpy.flatnonzero((launched_ns <= words) & (words <= now)).tolist():
                first = min(first, reading := int(words[at]))
                os.pwrite(memory, struct.pack("<q", reading + offset_ns), heap.start + 8 * at)
    if now - first > 0.9 * _UPDATE_EVERY_S * _SECOND:
        time.sleep(1.5 * _UPDATE_EVERY_S)  # It has published the old time for programs to read.


@contextlib.contextmanager
def _memory_of(pid: int) -> Iterator[int]:
    if platform.machine() != "x86_64":
        raise CannotSetClock(f"that is written for x86_64, and not for {platform.machine()}")
    try:
        with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
            yield memory.fileno()
    except OSError as error:
        raise CannotSetClock(f"runsc's memory cannot be written: {error}") from None


@contextlib.contextmanager
def _stopped(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        while Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] in "RSD":
            time.sleep(0.001)
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def _wrapper(real: int, offset_ns: int) -> bytes:
    """A `clock_gettime(edi, rsi)`. `real` is the true one's distance from its first byte."""
    seconds, nanoseconds = divmod(offset_ns, _SECOND)
    instructions = [
        b"\x57\x56\x50",  # push rdi; push rsi; push rax (which keeps the stack aligned)
        b"\xe8" + struct.pack("<i", real - 8),  # call real
        b"\x59\x5e\x5f",  # pop rcx; pop rsi; pop rdi
        b"\x09\xc7\x74\x01\xc3",  # or edi, eax; ret, unless CLOCK_REALTIME (0) was read well (0)
        b"\x48\xb9" + struct.pack("<q", seconds),  # mov rcx, seconds
        b"\x48\x01\x0e",  # add [rsi], rcx
        b"\x48\x81\x46\x08" + struct.pack("<i", nanoseconds),  # add [rsi + 8], nanoseconds
        b"\x48\x81\x7e\x08" + struct.pack("<i", _SECOND),  # cmp [rsi + 8], a second
        b"\x7d\x01\xc3",  # ret, unless there is one to carry
        b"\x48\x81\x6e\x08" + struct.pack("<i", _SECOND),  # sub [rsi + 8], a second
        b"\x48\xff\x06\xc3",  # inc [rsi]; ret
    ]
    return b"".join(instructions)


def _variables(mappings: list[_Mapping], program: str) -> list[_Mapping]:
    """The program's own writable data, and the zeroed part that follows it."""
    data = [one for one in mappings if one.name == program and one.rights.startswith("rw")]
    return data + [one for one in mappings if one.start in {part.end for part in data}]


def _places(data: bytes, address: int) -> Iterator[int]:
    at = -1
    while (at := data.find(struct.pack("<Q", address), at + 1)) >= 0:
        yield at


@functools.cache
def _place_in_the_vdso() -> int:
    """It is the same in every process."""
    function = ctypes.CDLL("linux-vdso.so.1")["__vdso_clock_gettime"]
    return (ctypes.cast(function, ctypes.c_void_p).value or 0) - _vdso(_mappings(os.getpid())).start


def _vdso(mappings: list[_Mapping]) -> _Mapping:
    for mapping in mappings:
        if mapping.name == "[vdso]":
            return mapping
    raise CannotSetClock("this Linux has no vDSO")


def _mappings(pid: int) -> list[_Mapping]:
    found = []
    for line in os.fsdecode(Path(f"/proc/{pid}/maps").read_bytes()).splitlines():
        span, rights, _, _, _, *name = line.split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        found.append(_Mapping(start, end, rights, "".join(name)))
    return found
