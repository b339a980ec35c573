"""The names in a run folder, and where new runs go."""

from __future__ import annotations

import contextlib
import json
import os
import re
import threading
import zlib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from forkenv.contract.records import RUN_HEADER
from forkenv.plumbing.errors import InputError, RecordError
from forkenv.plumbing.files import write_whole

FORMAT = 3
HEADER = RUN_HEADER
STEPS = "steps.jsonl"
RESULT = "result.json"
FRAMES = "frames"
FRAME_INDEX = "frames/index.txt"
CHECKPOINTS = "checkpoints"
LOGS = "logs"
PACKED_FILES = "files"
"""In a packed run, the folder that has the task's files, each below its recorded path."""
BRANCHES = "branches"
DIFFERENCES = "differences"


def checkpoint_name(step: int) -> str:
    return f"{CHECKPOINTS}/step_{step:05d}"


def new_run_id() -> str:
    """Sorts by time, and is unique across processes and machines."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S%f}"[:-3] + f"-{os.urandom(3).hex()}"


def dump(data: Any) -> bytes:
    return json.dumps(data, separators=(",", ":")).encode()


def seal(line: dict[str, Any]) -> bytes:
    """A line of the log. Its last key, "crc", is the CRC-32 of all that comes before it."""
    body = dump(line)[:-1]
    return b'%s,"crc":%d}\n' % (body, zlib.crc32(body))


def unseal(raw: bytes) -> dict[str, Any] | None:
    """A line's content, or None if it is damaged."""
    body, _, crc = raw.rpartition(b',"crc":')
    if not body or crc != b"%d}\n" % zlib.crc32(body):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        return dict(json.loads(raw))
    return None


def inside(folder: Path, name: str) -> Path:
    """A path in a run that may be someone else's, and so may hold links that lead elsewhere."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise RecordError(f"{path} leads outside the run folder, and is not read")
    return path


def read_part(folder: Path, name: str) -> bytes:
    path = inside(folder, name)
    if not path.is_file():
        raise RecordError(f"{path} is missing")
    return path.read_bytes()


class RunFolders:
    """Hands out `out` for the first run, and a folder under `out/branches` for each later one."""

    def __init__(self, out: str | os.PathLike[str] | None, task_id: str) -> None:
        default = Path("runs", f"{re.sub(r'[^A-Za-z0-9_.-]+', '_', task_id)[:80]}-{new_run_id()}")
        self.out = Path(default if out is None else out).expanduser().absolute()
        self._out_is_taken = threading.Lock()
        self._maker = os.getpid()
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"{self.out} is a file; a run needs a folder")
        for name in (HEADER, STEPS, RESULT, FRAMES, CHECKPOINTS):
            if (self.out / name).exists():
                raise InputError(
                    f"{self.out} already holds a run ({name} exists), and a run is never"
                    " overwritten. Choose another folder."
                )

    def keep_difference(self, step: int, png: bytes) -> Path:
        path = self.out / DIFFERENCES / f"step_{step:05d}_{new_run_id()}.png"
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_whole(path, png)
        return path

    def take(self, run_id: str) -> Path:
        # Each forked copy of this process believes that `out` is free, until a log is there.
        taken_by_a_sibling = os.getpid() != self._maker and (self.out / STEPS).exists()
        if not taken_by_a_sibling and self._out_is_taken.acquire(blocking=False):
            return self.out
        return self.out / BRANCHES / run_id

    def give_back(self, folder: Path) -> None:
        if folder == self.out:
            self._out_is_taken.release()
