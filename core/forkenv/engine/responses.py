"""A driver's `edit_response`: it runs the interventions, or repeats their recorded edits."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence

from forkenv.contract.records import ResponseEdit
from forkenv.contract.values import Response
from forkenv.engine.interventions import Interventions
from forkenv.plumbing.errors import ForkenvError, InterventionError, RestoreDiverged
from forkenv.plumbing.files import sha256
from forkenv.restore.point import ReplayStep
from forkenv.restore.response_edits import RecordedEdits


class ResponseEditor:
    """Drivers call it from their own threads, so an error is kept and raised on ours."""

    def __init__(self, interventions: Interventions, seen: Mapping[str, int]) -> None:
        self._interventions = interventions
        self._seen = collections.Counter(seen)
        self._edits: list[ResponseEdit] = []
        self._replay: RecordedEdits | None = None
        self._error: ForkenvError | None = None
        self._lock = threading.Lock()

    def __call__(self, response: Response) -> Response:
        with self._lock:
            self._seen[response.url] += 1
            nth = self._seen[response.url]
            try:
                if self._replay:
                    return self._replay.edit(response, nth)
                return self._edit(response, nth)
            except (InterventionError, RestoreDiverged) as error:
                self._error = self._error or error
                return response

    @contextlib.contextmanager
    def replaying(self, steps: Sequence[ReplayStep]) -> Iterator[None]:
        """Repeat the steps' edits. One that could not be made raises `RestoreDiverged`."""
        self._replay = replay = RecordedEdits(steps)
        try:
            yield
        except RestoreDiverged:
            self._raise_error()  # It is the cause, and what the proof saw only the effect.
            raise
        finally:
            self._replay = None
        self._raise_error()
        replay.check_all_were_made()

    def rewind(self, seen: Mapping[str, int]) -> None:
        with self._lock:
            self._seen = collections.Counter(seen)

    def seen(self) -> dict[str, int]:
        with self._lock:
            return dict(self._seen)

    def take_edits(self) -> tuple[ResponseEdit, ...]:
        with self._lock:
            self._raise_error()
            edits, self._edits = tuple(self._edits), []
            return edits

    def _raise_error(self) -> None:
        if self._error:
            raise self._error from self._error.__cause__

    def _edit(self, response: Response, nth: int) -> Response:
        new = self._interventions.on_response(response)
        if new != response:
            edit = ResponseEdit(
                url=response.url,
                nth=nth,
                was=sha256(response.body),
                body=new.body,
                status=new.status,
                content_type=new.content_type,
                original_body=response.body,
                charset=new.charset,
            )
            self._edits.append(edit)
        return new
