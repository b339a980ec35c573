"""A plugin's part of the user's cache: folders that are built once, and appear whole."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from forkenv.plumbing.files import cache_dir

_PARTIAL = ".partial"


class Cache:
    """Entries are folders, in sections such as "images". Several processes may use it at once."""

    ABOUT = "about"
    """The file in each entry that says what it is. Touch it to mark the entry as used."""

    def __init__(self, name: str) -> None:
        self.name = name

    def section(self, name: str) -> Path:
        folder = cache_dir(self.name) / name
        folder.mkdir(exist_ok=True)
        return folder

    def entries(self, section: Path) -> list[Path]:
        found = (about.parent for about in section.glob(f"*/{self.ABOUT}"))
        return sorted(entry for entry in found if entry.suffix != _PARTIAL)

    def about(self, entry: Path) -> str:
        return (entry / self.ABOUT).read_text(encoding="utf-8")

    def last_used(self, entry: Path) -> float:
        return (entry / self.ABOUT).stat().st_mtime

    def size(self, folders: Iterable[Path]) -> int:
        """The bytes that `folders` take on disk, counting a file that they share once."""
        blocks = {}
        for path in (path for folder in folders for path in folder.rglob("*")):
            with contextlib.suppress(FileNotFoundError):  # Another process may be at work.
                stat = path.lstat()
                blocks[stat.st_ino] = stat.st_blocks
        return 512 * sum(blocks.values())

    @contextlib.contextmanager
    def locked(self, entry: Path, wait: bool = True) -> Iterator[None]:
        """Hold an entry against other processes. Without `wait`, may raise `BlockingIOError`."""
        import filelock  # Here, because it is slow to import.

        lock = filelock.FileLock(self.section("locks") / f"{entry.parent.name}-{entry.name}")
        try:
            lock.acquire(blocking=wait, poll_interval=0.01)
        except filelock.Timeout:
            raise BlockingIOError(f"{entry} is in use") from None
        try:
            yield
        finally:
            lock.release()

    @contextlib.contextmanager
    def writing(self, entry: Path, about: str) -> Iterator[Path]:
        """A folder that becomes the locked `entry` if the block ends well."""
        partial = entry.with_suffix(_PARTIAL)
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            yield partial
            (partial / self.ABOUT).write_text(about, encoding="utf-8")
            shutil.rmtree(entry, ignore_errors=True)
            partial.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def leftovers(self) -> list[Path]:
        """What killed processes were writing, and what live ones still are."""
        return sorted(cache_dir(self.name).glob(f"*/*{_PARTIAL}"))

    def remove(self, folder: Path) -> bool:
        """Remove an entry or a leftover, unless another process is at work on it."""
        try:
            with self.locked(folder.with_suffix(""), wait=False):
                if folder.exists():
                    # Renamed first, so that an interrupted removal leaves no half of an entry.
                    doomed = folder.with_suffix(_PARTIAL)
                    if doomed != folder:
                        shutil.rmtree(doomed, ignore_errors=True)
                    shutil.rmtree(folder.rename(doomed))
        except BlockingIOError:
            return False
        return True
