"""The files of the terminal's folder, for its state. The agent may have done anything to them."""

from __future__ import annotations

import os
from pathlib import Path

from forkenv import Unreadable
from forkenv.kit import file_digest

SKIPPED_FOLDERS = ".cache"


def file_digests(home: Path) -> dict[str, str | Unreadable]:
    """By relative path. A link is given as its target, and is not followed."""
    found: dict[str, str | Unreadable] = {}
    paths = [home]
    while paths:
        path = paths.pop()
        name = str(path.relative_to(home))
        try:
            if path.is_symlink():
                found[name] = f"link to {os.readlink(path)}"
            elif path.is_file():
                found[name] = file_digest(path)
            elif path.is_dir() and path.name != SKIPPED_FOLDERS:
                paths += sorted(path.iterdir(), reverse=True)
        except (FileNotFoundError, NotADirectoryError):
            continue  # A running program has removed it meanwhile.
        except OSError as error:
            found[name] = Unreadable(error.strerror or str(error))
    return found
