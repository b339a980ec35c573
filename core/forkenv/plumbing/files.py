"""Digests, links and the user's cache."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from forkenv.plumbing.errors import ManifestError

_LONGEST_TASK_FILE = 4 << 20
# Disk images are hashed once for each change, and not once for each run.
_REMEMBER_ABOVE_BYTES = 32 << 20
_log = logging.getLogger(__name__)


def read_task_file(file: Path) -> str:
    """The text of a manifest or the like. Raises `ManifestError`."""
    try:
        if file.stat().st_size > _LONGEST_TASK_FILE:
            raise ManifestError(f"{file}: it may hold at most {_LONGEST_TASK_FILE >> 20} MiB")
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise ManifestError(f"{file}: not UTF-8 ({error.reason}); save it as UTF-8") from None
    except OSError as error:
        raise ManifestError(f"{file}: {error.strerror}") from None


def cache_dir(name: str) -> Path:
    """The folder `$XDG_CACHE_HOME/forkenv/NAME`, made if needed and private to the user."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "forkenv"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    (root / name).mkdir(mode=0o700, exist_ok=True)
    return root / name


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """A file's SHA-256. That of a large file is remembered until its size or time changes.

    So it notices an edit, and not a failing disk. For that, use `content_digest`.
    """
    stat = path.stat()
    if stat.st_size <= _REMEMBER_ABOVE_BYTES:
        return content_digest(path)
    note = cache_dir("digests") / f"{stat.st_dev}-{stat.st_ino}-{stat.st_size}-{stat.st_mtime_ns}"
    if note.exists() and len(digest := note.read_text()) == 64:
        return digest
    note.write_text(digest := content_digest(path))
    return digest


def content_digest(path: Path) -> str:
    """The SHA-256 of what a file holds now."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tree_digests(
    root: Path,
    skip: Callable[[Path], bool] = lambda _: False,
    digest: Callable[[Path], str] = file_digest,
) -> dict[str, str]:
    """The digest of each file below `root`, by relative path. Links are not followed."""
    digests = {}
    for path in sorted(root.iterdir()):
        if path.is_symlink():
            digests[path.name] = f"link to {os.readlink(path)}"
        elif path.is_file():
            digests[path.name] = digest(path)
        elif path.is_dir() and not skip(path):
            below = tree_digests(path, skip, digest)
            digests |= {f"{path.name}/{name}": found for name, found in below.items()}
    return digests


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Give a file that never changes a second name; across file systems, copy it."""
    try:
        os.link(source, target)
    except FileExistsError:
        raise
    except OSError as error:
        _log.debug("copying %s, which cannot be linked: %s", source, error)
        shutil.copy2(source, target)


def link_tree(source: Path, target: Path, without: Path | None = None) -> None:
    def left_out(folder: str, _: object) -> list[str]:
        return [without.name] if without and without.parent == Path(folder) else []

    shutil.copytree(source, target, True, left_out, link_or_copy, dirs_exist_ok=True)


def open_private(path: str, flags: int) -> int:
    """An opener for `open` that makes files readable by their owner alone."""
    return os.open(path, flags, 0o600)


def write_whole(path: Path, data: bytes) -> None:
    """Write a private file that appears whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    partial.unlink(missing_ok=True)  # In someone else's run it could be a link to anywhere.
    try:
        with open(partial, "xb", opener=open_private) as file:
            file.write(data)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise
