"""Finding the runs and batches below a folder, and which runs are still being written."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

import attrs
import psutil

from forkenv import ForkenvError, load_run


@attrs.frozen
class Folders:
    runs: list[Path]
    batches: list[Path]


def find_folders(root: Path) -> Folders:
    runs, batches = [], []
    for folder, children, files in os.walk(root):
        if "run.json" in files or ("steps.jsonl" in files and "checkpoints" in children):
            children[:] = set(children) - {"frames", "checkpoints"}
            runs.append(folder)
        elif "batch.json" in files and "outcomes" in children:
            children.remove("outcomes")
            batches.append(folder)
    return Folders(_in_order(runs), _in_order(batches))


def ancestors(run: Path, parent: dict[str, object], known_ids: set[str]) -> list[Path]:
    """The folders of a run's parents that are not known yet, for as long as they can be found."""
    found = []
    path, wanted = str(parent["path"]), str(parent["id"])
    while wanted not in known_ids:
        known_ids.add(wanted)
        run = Path(os.path.normpath(run / path))
        try:
            saved = load_run(run)
        except (ForkenvError, OSError):  # The page says that the parent is gone.
            break
        if saved.id != wanted:
            break
        found.append(run)
        if saved.parent:
            path, wanted = saved.parent.path, saved.parent.id
    return found


def being_written(files: Iterable[Path]) -> set[Path]:
    """Those that a process of this machine has open for writing."""
    wanted = {os.path.realpath(file): file for file in files}
    if not wanted:
        return set()
    return {
        wanted[file.path]
        for process in psutil.process_iter(["open_files"])
        for file in process.info["open_files"] or ()
        if file.path in wanted and getattr(file, "mode", "w") != "r"  # Only Linux gives the mode.
    }


def _in_order(folders: list[str]) -> list[Path]:
    """Numbers in names are padded, so that seed 2 comes before seed 10."""
    ordered = sorted(folders, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))
    return [Path(folder) for folder in ordered]
