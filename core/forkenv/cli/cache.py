"""Show what forkenv keeps in its cache, or prune it."""

from __future__ import annotations

import argparse
import collections
import contextlib
import json
import os
import stat
from collections.abc import Iterator
from pathlib import Path

import attrs

from forkenv.machines.start_cache import StartCache
from forkenv.plumbing.cache import Cache
from forkenv.plumbing.files import cache_dir
from forkenv.plumbing.text import table
from forkenv.record.kept import KEPT

# Files that are made again when needed, and that nothing depends on.
_LOOSE_FILES = {
    KEPT: "libraries and images that sandboxes ran on",
    "digests": "the digests of large files",
    "imports": "what drivers import",
    "logs": "the logs of image builds",
    "node": "the code that Node.js compiled for Playwright",
}
# Of a plugin's sections, those that only save time.
_PRUNED_SECTIONS = ("layers", "pythons", "starts")


@attrs.frozen
class _Entry:
    name: str
    """Its path below the cache's folder."""
    what: str
    prunable: bool
    bytes: int
    shared_bytes: int
    """Those that a run, or another entry, has links to. Removing it does not free them."""


def _entry(root: Path, folder: Path, what: str, prunable: bool) -> _Entry:
    links: collections.Counter[int] = collections.Counter()
    files: dict[int, os.stat_result] = {}
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):  # Another process may be at work.
            if not stat.S_ISDIR((found := path.lstat()).st_mode):
                files[found.st_ino] = found
                links[found.st_ino] += 1
    blocks = sum(file.st_blocks for file in files.values())
    shared = sum(file.st_blocks for file in files.values() if file.st_nlink > links[file.st_ino])
    return _Entry(str(folder.relative_to(root)), what, prunable, 512 * blocks, 512 * shared)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=["prune"],
        help="remove all but images and downloads; this never ends a run",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    root = cache_dir(KEPT).parent
    if arguments.action:
        _prune(root)
    entries = [entry for entry in _entries(root) if entry.bytes]
    if arguments.json:
        print(json.dumps({"folder": str(root), "entries": list(map(attrs.asdict, entries))}))
        return 0
    rows = [("name", "size", "also in runs", "pruned", "what")]
    for entry in entries:
        size, shared = (f"{count / 1e6:.0f} MB" for count in (entry.bytes, entry.shared_bytes))
        rows.append((entry.name, size, shared, "yes" if entry.prunable else "no", entry.what[:60]))
    print(f"{root}\n\n{table(rows)}")
    return 0


def _entries(root: Path) -> Iterator[_Entry]:
    for area in sorted(filter(Path.is_dir, root.iterdir())):
        if area.name in _LOOSE_FILES:
            yield _entry(root, area, _LOOSE_FILES[area.name], prunable=True)
            continue
        cache = Cache(area.name)
        entries = [entry for section in sorted(area.iterdir()) for entry in cache.entries(section)]
        for entry in entries:
            prunable = area.name == StartCache.cache.name or entry.parent.name in _PRUNED_SECTIONS
            with contextlib.suppress(FileNotFoundError):
                yield _entry(root, entry, cache.about(entry), prunable)
        for leftover in cache.leftovers():
            yield _entry(root, leftover, "unfinished", prunable=True)
        if not entries and not (area / "locks").exists():
            yield _entry(root, area, "a plugin's downloads or files", prunable=False)


def _prune(root: Path) -> None:
    for entry in [entry for entry in _entries(root) if entry.prunable]:
        if entry.name not in _LOOSE_FILES:
            Cache(Path(entry.name).parts[0]).remove(root / entry.name)
            continue
        for file in filter(Path.is_file, (root / entry.name).rglob("*")):
            if not file.name.startswith("."):  # That one is being written.
                file.unlink(missing_ok=True)
