"""The files of the working folder, for the state."""

from __future__ import annotations

import collections
import os
import stat
from pathlib import Path

import attrs

from forkenv.kit import file_digest

MOST_ENTRIES = 2000
LARGEST_TO_READ = 1 << 20
SKIPPED = (".cache", ".git", ".venv", "__pycache__", "node_modules")
# For a working folder that is /. These change by themselves, or are this computer's.
_NOT_FILES = ("/dev", "/proc", "/sys", "/.forkenv")


@attrs.define
class Listing:
    """It is taken at every step, so it reads only the files that have changed."""

    folder: Path
    _digests: dict[tuple[str, int, int, int], str] = attrs.field(factory=dict)

    def take(self) -> tuple[dict[str, str], bool]:
        """Each path, nearest first, with a few words on it; and whether those are all."""
        found: dict[str, str] = {}
        known, self._digests = self._digests, {}
        folders = collections.deque([str(self.folder)])
        while folders:
            for entry in _entries(folders.popleft()):
                if len(found) == MOST_ENTRIES:
                    return found, False
                name = os.path.relpath(entry.path, self.folder)
                try:
                    found[name] = self._describe(entry, known)
                except FileNotFoundError:  # A job has removed it meanwhile.
                    continue
                except OSError:
                    found[name] = "unreadable"
                if (
                    found[name] == "folder"
                    and entry.name not in SKIPPED
                    and entry.path not in _NOT_FILES
                ):
                    folders.append(entry.path)
        return found, True

    def _describe(
        self, entry: os.DirEntry[str], known: dict[tuple[str, int, int, int], str]
    ) -> str:
        about = entry.stat(follow_symlinks=False)
        if stat.S_ISLNK(about.st_mode):
            return f"link to {os.readlink(entry)}"
        if not stat.S_ISREG(about.st_mode):
            return "folder" if stat.S_ISDIR(about.st_mode) else "special"
        size = f"{stat.filemode(about.st_mode)}, {about.st_size} bytes"
        if about.st_size > LARGEST_TO_READ:
            return size
        key = entry.path, about.st_size, about.st_mtime_ns, about.st_ctime_ns
        self._digests[key] = known.get(key) or file_digest(Path(entry))[:16]
        return f"{size}, {self._digests[key]}"


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:  # The agent has closed or removed it, which its own entry shows.
        return []
