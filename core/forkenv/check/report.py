"""What a check found."""

from __future__ import annotations

from typing import Literal

import attrs


@attrs.frozen
class Finding:
    name: str
    status: Literal["pass", "fail", "skipped"]
    detail: str = ""


@attrs.frozen
class Report:
    checks: tuple[Finding, ...]
    costs_ms: dict[str, float]
    """The median cost of each hook that was called."""

    @property
    def passed(self) -> bool:
        return all(finding.status != "fail" for finding in self.checks)


@attrs.frozen
class Request:
    """What a child process is to check. `folder` is shared by the children of one request."""

    manifest: str
    task_id: str | None
    overrides: object
    restore_points: tuple[int, ...] | None
    folder: str


class Skip(Exception):
    """A check does not apply, for the reason given."""


class Differs(AssertionError):
    """Two worlds that should be equal are not. The fields decide which advice fits."""

    def __init__(self, message: str, only_pixels: bool, changes_by_itself: bool) -> None:
        super().__init__(message)
        self.only_pixels = only_pixels
        self.changes_by_itself = changes_by_itself
