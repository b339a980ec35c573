"""Making a run's edits of network responses again, during its replay."""

from __future__ import annotations

from collections.abc import Sequence

import attrs

from forkenv.contract.records import ResponseEdit
from forkenv.contract.values import Response
from forkenv.plumbing.errors import RestoreDiverged
from forkenv.plumbing.files import sha256
from forkenv.restore.point import ReplayStep
from forkenv.restore.three_way_merge import merged


class RecordedEdits:
    def __init__(self, replay: Sequence[ReplayStep]) -> None:
        self._waiting = {
            (edit.url, edit.nth): (one.step, edit) for one in replay for edit in one.edits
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
