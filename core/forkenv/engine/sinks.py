"""Telling an episode's sinks, the run's writer first."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterator, Sequence

from forkenv.contract.result import Result
from forkenv.contract.sink import Beginning, Sink, StepRecord
from forkenv.plumbing.errors import ForkenvError, RecordError, describe
from forkenv.record.writer import RunWriter


class Sinks:
    def __init__(self, writer: RunWriter | None, others: Sequence[Sink]) -> None:
        self._waiting: list[Sink] = [copy.copy(sink) for sink in others]
        if writer:
            self._waiting.insert(0, writer)
        self._writer = writer
        self._begun: list[Sink] = []
        self.are_listening = bool(self._waiting)

    def begin(self, beginning: Beginning) -> None:
        for sink in self._waiting:
            with self._blaming(sink):
                sink.begin(beginning)
            self._begun.append(sink)

    def step(self, record: StepRecord) -> None:
        for sink in self._begun:
            with self._blaming(sink):
                sink.step(record)

    def end(self, result: Result) -> None:
        """Each sink hears of it, even if another fails."""
        begun, self._begun = self._begun, []
        with contextlib.ExitStack() as in_turn:
            for sink in reversed(begun):
                in_turn.callback(self._end, sink, result)

    def _end(self, sink: Sink, result: Result) -> None:
        with self._blaming(sink):
            sink.end(result)

    @contextlib.contextmanager
    def _blaming(self, sink: Sink) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if sink is self._writer or isinstance(error, ForkenvError):
                raise
            raise RecordError(f"sink {type(sink).__name__} failed: {describe(error)}") from error
