"""Start states in the user's cache, so that a reset is a restore."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator
from pathlib import Path

from forkenv.plumbing.cache import Cache
from forkenv.plumbing.files import link_tree

# Beyond this, those that were used longest ago make room.
MOST_BYTES = 4 << 30
_FILES, _INSTRUCTION = "files", "instruction.json"
_cache = Cache("starts")
_log = logging.getLogger(__name__)


class Start:
    """One key's place in the cache."""

    def __init__(self, entry: Path) -> None:
        self._entry = entry

    @classmethod
    @contextlib.contextmanager
    def held(cls, key: str) -> Iterator[Start]:
        """Others who want the same key wait here, so that it is made only once."""
        entry = _cache.section("machines") / key
        with _cache.locked(entry):
            yield cls(entry)

    @property
    def is_filled(self) -> bool:
        return self._entry.exists()

    def copy_to(self, directory: Path) -> str | None:
        """Returns the instruction that the driver gave."""
        link_tree(self._entry / _FILES, directory)
        (self._entry / Cache.ABOUT).touch()
        instruction: str | None = json.loads((self._entry / _INSTRUCTION).read_text())
        return instruction

    def fill(self, directory: Path, instruction: str | None, about: str) -> None:
        with _cache.writing(self._entry, about) as folder:
            link_tree(directory, folder / _FILES)
            (folder / _INSTRUCTION).write_text(json.dumps(instruction))
        self._make_room()

    def _make_room(self) -> None:
        total = 0
        with contextlib.suppress(FileNotFoundError):  # Another process is making room too.
            entries = _cache.entries(self._entry.parent)
            for entry in sorted(entries, key=_cache.last_used, reverse=True):
                total += _cache.size([entry])
                if total > MOST_BYTES and entry != self._entry and _cache.remove(entry):
                    _log.debug("removed the start state %s to make room", entry.name)
        for leftover in _cache.leftovers():
            _cache.remove(leftover)
