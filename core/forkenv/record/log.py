"""The step log, read lazily: finding one step takes a bisection, however long the run."""

from __future__ import annotations

import bisect
import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import RecordError
from forkenv.record import upgrade
from forkenv.record.header import Header
from forkenv.record.layout import STEPS, inside, unseal
from forkenv.record.line import Line
from forkenv.record.pictures import PictureReader


class StepLog:
    """The lines that were whole when it was opened. A torn last line is not one of them."""

    def __init__(self, run_dir: Path, header: Header, codec: Codec = PLAIN) -> None:
        self.first, self._format = header.first_step, header.format
        self.path = inside(run_dir, STEPS)
        self._pictures = PictureReader(run_dir)
        self._codec = codec
        self._base: dict[str, Any] = {"step": None}
        if not self.path.is_file():
            raise RecordError(f"{self.path} is missing")
        self._size = self.path.stat().st_size

    @functools.cached_property
    def last(self) -> int:
        with self.path.open("rb") as file:
            end = self._bisect(file, math.inf)
            number = self._number_after(file, end - 1) if end else None
        return self.first - 1 if number is None else number

    def line(self, number: int) -> Line:
        (line,) = self.between(number, number)
        return line

    def between(self, first: int, last: int) -> Iterator[Line]:
        """The lines from `first` to `last`, both included."""
        for data in self._read(first, last):
            yield Line(data, self._read_base, self._pictures, self._codec)

    def _read_base(self, number: int) -> dict[str, Any]:
        base = self._base
        if base["step"] != number:  # The lines that follow will most likely want the same one.
            (base,) = self._read(number, number)
            self._base = base
        return base

    def _read(self, first: int, last: int) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as file:
            _seek_line(file, self._bisect(file, first))
            for number in range(first, last + 1):
                data = unseal(file.readline())
                if data is None or data["step"] != number:
                    raise RecordError(f"{self.path} is damaged: step {number} cannot be read")
                yield upgrade.line(data, self._format)

    def _bisect(self, file: BinaryIO, number: float) -> int:
        """The lowest offset after which the next whole line is that step or a later one."""

        def reached(offset: int) -> bool:
            found = self._number_after(file, offset)
            return found is None or found >= number

        return bisect.bisect_left(range(self._size), True, key=reached)

    def _number_after(self, file: BinaryIO, offset: int) -> int | None:
        _seek_line(file, offset)
        raw = file.readline()
        if not raw.endswith(b"\n") or file.tell() > self._size:
            return None
        if not (start := re.match(rb'\{"step":(\d+),', raw)):
            raise RecordError(f"{self.path} is damaged at the line that starts {raw[:40]!r}")
        return int(start[1])


def _seek_line(file: BinaryIO, offset: int) -> None:
    """Go to the first line that starts at or after `offset`."""
    file.seek(max(offset - 1, 0))
    if offset:
        file.readline()
