"""`forkenv view --watch`: write the page again whenever a run or a batch has moved on.

A page that opens from disk cannot ask a server. It polls a small script beside it, which names
the page's latest version.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from forkenv.kit import write_whole
from forkenv_viewer.discovery import being_written, find_folders

_SHORTEST_PAUSE_S = 1.0
_PAUSE_PER_WORK = 4
"""So that watching a large batch takes at most a fifth of a core from it."""


def version_file(page: Path) -> Path:
    return page.with_name(f"{page.stem}_version.js")


def watch(
    root: Path, page: Path, write: Callable[[str | None], object], announce: Callable[[], None]
) -> None:
    """Until Ctrl-C. `write` is given the page's version, and at the end None."""
    written: list[object] = []
    try:
        while True:
            began = time.monotonic()
            if (now := _progress(root)) and now != written:
                write(version := os.urandom(8).hex())
                write_whole(version_file(page), f"noteVersion({json.dumps(version)});\n".encode())
                is_first, written = not written, now
                if is_first:
                    announce()
            time.sleep(max(_SHORTEST_PAUSE_S, _PAUSE_PER_WORK * (time.monotonic() - began)))
    except KeyboardInterrupt:
        if written:
            write(None)
    finally:
        version_file(page).unlink(missing_ok=True)


def _progress(root: Path) -> list[object]:
    """Differs once a step or an outcome is added, or a writer has gone. Empty without a run."""
    found = find_folders(root)
    files = [run / name for run in found.runs for name in ("steps.jsonl", "result.json")]
    for name in ("batch.json", "outcomes", "summary.json", "blame.json"):
        files += [batch / name for batch in found.batches]
    progress: list[object] = []
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            status = file.stat()
            progress.append((file, status.st_size, status.st_mtime_ns))
    unfinished = [run / "steps.jsonl" for run in found.runs if not (run / "result.json").exists()]
    locks = [batch / ".lock" for batch in found.batches]
    return [*progress, *sorted(being_written([*unfinished, *locks]))]
