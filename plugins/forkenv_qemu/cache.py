"""The user's cache: built images, and the start states that `reset` restores."""

from __future__ import annotations

import contextlib
import fcntl
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from forkenv import RequirementError
from forkenv.kit import cache_dir

ABOUT = "about"
"""The file in each entry that says what it is. A start state's is touched at each use."""
_PARTIAL = ".partial"


def images() -> Path:
    return _section("images")


def starts() -> Path:
    return _section("starts")


def image_folder(name: str) -> Path:
    if not re.fullmatch(r"\w[\w-]*", name):
        raise RequirementError(f"{name!r} cannot name a build: use letters, digits, - and _")
    return images() / name


def entries(section: Path) -> list[Path]:
    return sorted(about.parent for about in section.glob(f"*/{ABOUT}"))


def last_used(entry: Path) -> float:
    return (entry / ABOUT).stat().st_mtime


def size(folders: Iterable[Path]) -> int:
    """The bytes that `folders` take on disk, counting a file that they share once."""
    blocks = {}
    for path in (path for folder in folders for path in folder.rglob("*")):
        with contextlib.suppress(FileNotFoundError):  # Another process may be at work.
            stat = path.lstat()
            blocks[stat.st_ino] = stat.st_blocks
    return 512 * sum(blocks.values())


@contextlib.contextmanager
def locked(entry: Path, wait: bool = True) -> Iterator[None]:
    """Hold an entry against other processes. Without `wait`, may raise `BlockingIOError`."""
    with (_section("locks") / f"{entry.parent.name}-{entry.name}").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield


@contextlib.contextmanager
def writing(entry: Path, about: str) -> Iterator[Path]:
    """A folder that becomes the locked `entry` if the block ends well."""
    partial = entry.with_suffix(_PARTIAL)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    try:
        yield partial
        (partial / ABOUT).write_text(about, encoding="utf-8")
        shutil.rmtree(entry, ignore_errors=True)
        partial.rename(entry)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def leftovers() -> list[Path]:
    """What killed processes were writing, and what live ones still are."""
    return sorted(cache_dir("qemu").glob(f"*/*{_PARTIAL}"))


def remove(folder: Path) -> bool:
    """Remove an entry or a leftover, unless another process is at work on it."""
    try:
        with locked(folder.with_suffix(""), wait=False):
            if folder.exists():
                # Renamed first, so that an interrupted removal leaves no half of an entry.
                doomed = folder.with_suffix(_PARTIAL)
                if doomed != folder:
                    shutil.rmtree(doomed, ignore_errors=True)
                shutil.rmtree(folder.rename(doomed))
    except BlockingIOError:
        return False
    return True


def _section(name: str) -> Path:
    folder = cache_dir("qemu") / name
    folder.mkdir(exist_ok=True)
    return folder
