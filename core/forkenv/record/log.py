"""The step log, read lazily: finding one step takes a bisection, however long the run."""

from __future__ import annotations

import bisect
import functools
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import RecordError
from forkenv.record import deltas, upgrade
from forkenv.record.header import Header
from forkenv.record.layout import STEPS, inside, unseal
from forkenv.record.line import BULK, Line
from forkenv.record.pictures import PictureReader


class StepLog:
    """The lines that were whole when it was opened. A torn last line is not one of them."""

    def __init__(self, run_dir: Path, header: Header, codec: Codec = PLAIN) -> None:
        self.first, self._format = header.first_step, header.format
        self.path = inside(run_dir, STEPS)
        self._pictures = PictureReader(run_dir)
        self._codec = codec
        self._base: tuple[int | None, Mapping[str, Any]] = None, {}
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
            yield Line(data, self._read_bulk, self._pictures, self._codec)

    def _read_bulk(self, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """A line's large values, through as many deltas as it takes."""
        if "delta" not in data:
            return data
        number, bulk = self._base  # The lines that follow will most likely want the same one.
        chain = [data]
        while "delta" in chain[-1] and (base := chain[-1]["base"]) != number:
            if not base < chain[-1]["step"]:
                raise RecordError(f"{self.path} is damaged: step {base} is its own base")
            chain.extend(self._read(base, base))
        if "delta" not in chain[-1]:
            bulk = {key: value for key, value in chain.pop().items() if key in BULK}
        for line in reversed(chain):
            self._base = line["base"], bulk
            bulk = deltas.apply(bulk, line["delta"])
        return bulk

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
