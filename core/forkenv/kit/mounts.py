"""The option with which a user shows a sandbox some of this computer's files."""

from __future__ import annotations

from pathlib import Path

import attrs


@attrs.frozen
class Mount:
    """A file or folder of this computer, seen read-only at `target` in the sandbox."""

    source: Path
    target: str

    def __attrs_post_init__(self) -> None:
        if not self.source.exists():
            raise ValueError(f"{self.source} does not exist")
