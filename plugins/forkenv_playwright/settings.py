"""What the parts of a running episode need to know of the options and the manifest."""

from __future__ import annotations

from pathlib import Path

import attrs

from forkenv_playwright.network.hosts import Hosts
from forkenv_playwright.network.saved_login import SavedLogin

LONG_WAIT_FACTOR = 4
"""A long wait, such as that of the `wait` action for a late answer, is this times the patience."""


@attrs.frozen
class Settings:
    screen: tuple[int, int]
    scale: float
    hosts: Hosts
    uploads: dict[str, Path]
    login: SavedLogin | None
    controlled: bool
    action_ms: int
    patience_s: float
    timeout_s: float
    shows_ids: bool

    @property
    def long_patience_s(self) -> float:
        return self.patience_s * LONG_WAIT_FACTOR
