"""Where an episode's records go: to its run's writer, and then to each sink."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Mapping, Sequence

from forkenv.contract.records import Beginning, StepRecord
from forkenv.contract.result import Result
from forkenv.contract.sink import Sink
from forkenv.plumbing.errors import ForkenvError, RecordError, describe
from forkenv.record.writer import RunWriter


class Outputs:
    def __init__(self, writer: RunWriter | None, sinks: Sequence[Sink]) -> None:
        self.exist = bool(writer or sinks)
        self._writer = writer
        self._is_writing = False
        self._waiting = [copy.copy(sink) for sink in sinks]
        self._begun: list[Sink] = []

    def begin(self, beginning: Beginning) -> None:
        if self._writer:
            self._writer.begin(beginning)
            self._is_writing = True
        for sink in self._waiting:
            with self._blaming(sink):
                sink.begin(beginning)
            self._begun.append(sink)

    def step(self, record: StepRecord) -> None:
        if self._writer:
            self._writer.step(record)
        for sink in self._begun:
            with self._blaming(sink):
                sink.step(record)

    def logs(self, printed: Mapping[str, bytes]) -> None:
        if self._writer:
            self._writer.logs(printed)

    def end(self, result: Result) -> None:
        """Each hears of it once, even if another fails."""
        begun, self._begun = self._begun, []
        with contextlib.ExitStack() as in_turn:
            for sink in reversed(begun):
                in_turn.callback(self._end, sink, result)
            if self._writer and self._is_writing:
                self._is_writing = False
                self._writer.end(result)

    def _end(self, sink: Sink, result: Result) -> None:
        with self._blaming(sink):
            sink.end(result)

    @contextlib.contextmanager
    def _blaming(self, sink: Sink) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, ForkenvError):
                raise
            raise RecordError(f"sink {type(sink).__name__} failed: {describe(error)}") from error
