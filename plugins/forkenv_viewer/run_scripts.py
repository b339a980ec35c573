"""The folder beside a large page, from which it loads each run when it is opened.

A page that opens from disk can load scripts but no data, so each run is a script of one call.
"""

from __future__ import annotations

import hashlib
import json
import logging
import multiprocessing
import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from forkenv import InputError
from forkenv.kit import write_whole
from forkenv_viewer.content import read_run

_OUR_FILE = re.compile(r"[0-9a-f]{20}\.js")
_RUNS_FOR_A_WORKER = 200
_log = logging.getLogger(__name__)


class RunScripts:
    """A run's file is named by the state of the run's own files, and is written only once."""

    def __init__(self, folder: Path) -> None:
        if folder.is_symlink():
            raise InputError(f"{folder} is a link, and may lead anywhere; choose another --out")
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder = folder
        self._entries_file = folder / "entries.json"

    def update(self, runs: Sequence[Path], workers: int) -> list[dict[str, Any]]:
        """Write what is new, remove what is outdated, and return each run's entry."""
        code = "".join(_file_states(Path(__file__).parent, deep=()))
        names = [_name_for(run, code) for run in runs]
        present, entries = set(os.listdir(self._folder)), self._earlier_entries()
        missing = {
            name: run
            for name, run in zip(names, runs, strict=True)
            if name not in present or name not in entries
        }
        files = [self._folder / name for name in missing]
        written = _write_all(list(missing.values()), files, workers)
        entries.update(zip(missing, written, strict=True))
        for name in present.difference(names):
            if _OUR_FILE.fullmatch(name):
                (self._folder / name).unlink()
        current = {name: entries[name] for name in names}
        write_whole(self._entries_file, json.dumps(current).encode())
        return [entries[name] | {"file": name} for name in names]

    def _earlier_entries(self) -> dict[str, Any]:
        if not self._entries_file.exists():
            return {}
        try:
            return dict(json.loads(self._entries_file.read_bytes()))
        except (ValueError, TypeError, RecursionError):
            _log.warning("%s is damaged, so every run is read again", self._entries_file)
            return {}


def _write_all(runs: list[Path], files: list[Path], workers: int) -> list[dict[str, Any]]:
    workers = min(workers, len(runs) // _RUNS_FOR_A_WORKER)
    if workers < 2:
        return list(map(_write, runs, files))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        return list(pool.map(_write, runs, files, chunksize=25))


def _write(run: Path, file: Path) -> dict[str, Any]:
    content = read_run(run)
    write_whole(file, f"deliver({json.dumps(content.json)});\n".encode())
    return content.entry


def _name_for(run: Path, code: str) -> str:
    """Nobody can foretell inodes and change times, so a script sent with a folder never runs."""
    states = "".join([code, *_file_states(run, deep=("frames", "checkpoints"))])
    return f"{hashlib.sha256(os.fsencode(states)).hexdigest()[:20]}.js"


def _file_states(folder: str | Path, deep: Sequence[str] | None) -> Iterator[str]:
    """`deep` names the folders to go into; None means all. Pages are no part of a run."""
    for entry in os.scandir(folder):
        if entry.is_dir(follow_symlinks=False):
            if deep is None or entry.name in deep:
                yield from _file_states(entry.path, None)
        elif deep is None or not entry.name.endswith(".html"):
            status = entry.stat(follow_symlinks=False)
            yield f"{entry.name} {status.st_ino} {status.st_size} {status.st_ctime_ns}\n"
