"""Start states in the user's cache, so that a reset can be a restore."""

from __future__ import annotations

import contextlib
import json
import logging
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from isal import isal_zlib

from forkenv.plumbing.cache import Cache
from forkenv.plumbing.files import link_tree, tree_digests

_FILES, _VALUE, _CHECKSUMS = "files", "value.json", "checksums.json"
_cache = Cache("starts")
_log = logging.getLogger(__name__)


class StartCache:
    """One backend's start states. Each is a folder of files that never change, and a JSON value.

        with StartCache("mine").held(key) as start:
            if start.is_sound():
                value = start.copy_to(folder)
            else:
                start.fill(folder, boot_and_save(folder), "what it is, for people")

    `key` is a digest of all that shapes the start. Cache a set-up only if `Setup.is_cacheable`.
    Beyond `most_bytes` in all, those that were used longest ago make room.
    """

    cache = _cache

    def __init__(self, name: str, most_bytes: int = 4 << 30) -> None:
        self._name, self._most_bytes = name, most_bytes

    def entries(self) -> list[Path]:
        """Its folders in `cache`, to list or to remove."""
        return _cache.entries(_cache.section(self._name))

    @contextlib.contextmanager
    def held(self, key: str) -> Iterator[CachedStart]:
        """Others who want the same key wait here, so that it is made only once."""
        entry = _cache.section(self._name) / key
        with _cache.locked(entry):
            yield CachedStart(entry, self._most_bytes)


class CachedStart:
    """One key's place in the cache."""

    def __init__(self, entry: Path, most_bytes: int) -> None:
        self._entry, self._most_bytes = entry, most_bytes

    def is_sound(self) -> bool:
        """Whether it is there, with every byte as it was written. A damaged one is removed."""
        if not self._entry.exists():
            return False
        with contextlib.suppress(OSError, ValueError):
            if json.loads((self._entry / _CHECKSUMS).read_bytes()) == _checksums(self._entry):
                return True
        _log.warning("the cached start state %s is damaged, and is made again", self._entry)
        shutil.rmtree(self._entry)
        return False

    def copy_to(self, directory: Path) -> Any:
        """Link its files into `directory`, where pruning cannot reach them. Returns its value."""
        link_tree(self._entry / _FILES, directory)
        return self.value()

    def value(self) -> Any:
        (self._entry / Cache.ABOUT).touch()
        return json.loads((self._entry / _VALUE).read_bytes())

    def fill(self, directory: Path | None, value: Any, about: str) -> None:
        """Keep the files of `directory`, if there is one, and `value`."""
        with _cache.writing(self._entry, about) as folder:
            (folder / _FILES).mkdir()
            if directory:
                link_tree(directory, folder / _FILES)
            (folder / _VALUE).write_text(json.dumps(value))
            (folder / _CHECKSUMS).write_text(json.dumps(_checksums(folder)))
        self._make_room()

    def _make_room(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # Another process is making room too.
            kept = sorted(_cache.entries(self._entry.parent), key=_cache.last_used)
            for entry in list(kept):
                if _cache.size(kept) <= self._most_bytes:  # A file that they share counts once.
                    break
                if entry != self._entry and _cache.remove(entry):
                    kept.remove(entry)
                    _log.debug("removed the start state %s to make room", entry.name)
        for leftover in _cache.leftovers():
            _cache.remove(leftover)


def _checksums(entry: Path) -> dict[str, str]:
    return tree_digests(entry / _FILES, digest=_crc) | {"": _crc(entry / _VALUE)}


def _crc(path: Path) -> str:
    """Every reset reads it all, and a CRC is several times faster than SHA-256."""
    crc = 0
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(256 << 10):
            crc = isal_zlib.crc32(chunk, crc)
    return f"{crc:08x}"
