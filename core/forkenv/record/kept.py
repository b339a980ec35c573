"""The files that a run keeps of what it ran on, such as an image or a library that was open.

A machine names them with symbolic links in a checkpoint's folder `kept`, each called by its
target's SHA-256. A run holds them in `checkpoints/kept`, as hard links to one copy in the cache.
They are read only when this computer no longer has the same, and are checked then.
"""

from __future__ import annotations

import contextlib
import logging
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from forkenv.plumbing.files import cache_dir, content_digest, file_digest, link_or_copy
from forkenv.record.layout import CHECKPOINTS

KEPT = "kept"
_DIGEST = re.compile(r"[0-9a-f]{64}")
_log = logging.getLogger(__name__)


def kept_file(checkpoint: Path, digest: str) -> Path | None:
    """A sound copy, in the cache, of a file that a checkpoint's `kept` names, if there is one."""
    if not _DIGEST.fullmatch(digest):
        return None
    cached, named = cache_dir(KEPT) / digest, (checkpoint / KEPT / digest).resolve()
    if cached.is_file() and file_digest(cached) == digest:
        return cached
    if not (named.is_file() and file_digest(named) == digest):
        return None
    with _appearing(cached) as partial:
        _duplicate(named, partial)
    return cached


def keep_in_run(run_dir: Path, digest: str, source: Path) -> None:
    target = run_dir / CHECKPOINTS / KEPT / digest
    if target.exists():
        return
    ours = source if _is_ours(source) and source.is_file() else _cached(digest, source)
    if ours is None:
        _log.warning("%s has changed or is gone, so the run cannot keep it", source)
        return
    target.parent.mkdir(mode=0o700, exist_ok=True)
    # On another file system than the cache's, the runs of one folder still share a copy.
    for same in _each_copy(ours, run_dir.parent, digest):
        with contextlib.suppress(OSError):
            os.link(same, target, follow_symlinks=False)
            return
    with _appearing(target) as partial:
        shutil.copy(ours, partial)


def named_to_keep(checkpoint: Path) -> dict[str, Path]:
    """By digest. Empty if the folder is a driver's own, which happens to have that name."""
    links = list((checkpoint / KEPT).glob("*"))
    if all(_DIGEST.fullmatch(link.name) and link.is_symlink() for link in links):
        return {link.name: link.readlink() for link in links}
    return {}


def kept_in(run_dir: Path) -> dict[str, Path]:
    """By digest. A link in someone else's run could lead anywhere, and does not count."""
    folder = run_dir / CHECKPOINTS / KEPT
    if folder.is_symlink() or not folder.is_dir():
        return {}
    files = (one for one in os.scandir(folder) if one.is_file(follow_symlinks=False))
    return {file.name: Path(file.path) for file in files if _DIGEST.fullmatch(file.name)}


def _each_copy(ours: Path, runs: Path, digest: str) -> Iterator[Path]:
    yield ours
    yield from runs.glob(f"*/{CHECKPOINTS}/{KEPT}/{digest}")


def _cached(digest: str, source: Path) -> Path | None:
    cached = cache_dir(KEPT) / digest
    if not cached.exists():
        with contextlib.suppress(FileNotFoundError), _appearing(cached) as partial:
            _duplicate(source, partial)
            if content_digest(partial) != digest:
                partial.unlink()
    return cached if cached.exists() else None


def _duplicate(source: Path, target: Path) -> None:
    """A file of the system is copied, or a `chmod` of a run would change it."""
    if _is_ours(source):
        link_or_copy(source, target)
    else:
        shutil.copyfile(source, target)
        target.chmod(0o555)


def _is_ours(file: Path) -> bool:
    return file.parent.name == KEPT or file.is_relative_to(cache_dir(KEPT).parent)


@contextlib.contextmanager
def _appearing(file: Path) -> Iterator[Path]:
    """Another name, under which to write it. Several processes may do so at once."""
    partial = file.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        yield partial
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
