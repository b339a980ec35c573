"""A driver's `edit_response`: it runs the interventions, or repeats their recorded edits."""

from __future__ import annotations

import collections
import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence

import attrs

from forkenv.contract.sink import ResponseEdit
from forkenv.contract.values import Response
from forkenv.engine.interventions import Interventions
from forkenv.engine.merging import merged
from forkenv.plumbing.errors import ForkenvError, InterventionError, RestoreDiverged
from forkenv.plumbing.files import sha256
from forkenv.proof.snapshot import Played


class ResponseEditor:
    """Drivers call it from their own threads, so an error is kept and raised on ours."""

    def __init__(self, interventions: Interventions, seen: Mapping[str, int]) -> None:
        self._interventions = interventions
        self._seen = collections.Counter(seen)
        self._edits: list[ResponseEdit] = []
        self._replay: _Replay | None = None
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
    def replaying(self, trail: Sequence[Played]) -> Iterator[None]:
        """Repeat the trail's edits. One that could not be made raises `RestoreDiverged`."""
        self._replay = replay = _Replay(trail)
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
            )
            self._edits.append(edit)
        return new


class _Replay:
    def __init__(self, trail: Sequence[Played]) -> None:
        self._waiting = {
            (edit.url, edit.nth): (played.step, edit) for played in trail for edit in played.edits
        }
        self._edited_urls: set[str] = set()

    def edit(self, response: Response, nth: int) -> Response:
        if (response.url, nth) not in self._waiting:
            return response
        step, edit = self._waiting.pop((response.url, nth))
        self._edited_urls.add(edit.url)
        body: bytes | None = edit.body
        if sha256(response.body) != edit.was:
            # The recorded body would bring back an old token, and hide that the server diverged.
            original = edit.original_body
            if original is None:
                raise _not_made(step, edit, "it differs now, and the run has only the edited body")
            body = merged(original, edit.body, response.body)
        if body is None:
            raise _not_made(step, edit, "the very part that was edited differs now")
        return attrs.evolve(response, body=body, status=edit.status, content_type=edit.content_type)

    def check_all_were_made(self) -> None:
        for step, edit in self._waiting.values():
            # A page that polls may ask fewer times in a replay, and has still had its treatment.
            if edit.url not in self._edited_urls:
                raise _not_made(step, edit, "the replay never asked for it")


def _not_made(step: int, edit: ResponseEdit, why: str) -> RestoreDiverged:
    return RestoreDiverged(
        f"the restored world diverged at step {step}: the recorded edit of the response from"
        f" {edit.url} cannot be made again, because {why}.",
        step=step,
        fields=[f"response {edit.url}"],
    )
