"""The digests of a checkpoint's files as they are on the disk, which can hold gigabytes."""

from __future__ import annotations

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from forkenv.plumbing.files import content_digest, tree_digests

_LARGE_BYTES = 8 << 20


class Digests:
    """A large file is read once, however many checkpoints link to it, and beside the others."""

    def __init__(self) -> None:
        self._of_large: dict[tuple[int, int], str] = {}

    def below(self, folder: Path) -> dict[str, str]:
        large = {path: key for path in folder.rglob("*") if (key := _key_if_large(path.lstat()))}
        if unread := {key: path for path, key in large.items() if key not in self._of_large}:
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                digests = pool.map(content_digest, unread.values())
                self._of_large |= zip(unread, digests, strict=True)

        def digest(path: Path) -> str:
            return self._of_large[large[path]] if path in large else content_digest(path)

        return tree_digests(folder, digest=digest)


def _key_if_large(found: os.stat_result) -> tuple[int, int] | None:
    if stat.S_ISREG(found.st_mode) and found.st_size > _LARGE_BYTES:
        return found.st_dev, found.st_ino
    return None
