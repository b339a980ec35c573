"""A task's solution/ as actions, so that only an agent that plays them ever has it."""

from __future__ import annotations

import base64
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any

MOST_BYTES = 16 << 20
_BYTES_IN_A_COMMAND = 150_000


def solution_actions(
    folder: Path, variables: Mapping[str, str], timeout_s: float
) -> list[dict[str, Any]]:
    """Nothing if there is no solve.sh, or if the folder is too large for a manifest."""
    # A link could lead to any file of this computer.
    inside = (path for path in folder.rglob("*") if path.resolve().is_relative_to(folder))
    files = sorted(filter(Path.is_file, inside))
    if folder / "solve.sh" not in files or sum(one.stat().st_size for one in files) > MOST_BYTES:
        return []
    given = {"DEBIAN_FRONTEND": "noninteractive", **variables}
    solve = shlex.join(["env", *(f"{k}={v}" for k, v in given.items()), "/solution/solve.sh"])
    commands = [command for file in files for command in _writing(file, folder)]
    return [
        *({"type": "run", "command": command} for command in commands),
        {"type": "run", "command": solve, "timeout_s": timeout_s},
    ]


def _writing(file: Path, folder: Path) -> Iterator[str]:
    path = PurePosixPath("/solution", file.relative_to(folder))
    target, data = shlex.quote(str(path)), file.read_bytes()
    first = f"mkdir -p {shlex.quote(str(path.parent))} && : > {target} && "
    if file.stat().st_mode & 0o100 or file == folder / "solve.sh":
        first += f"chmod +x {target} && "
    for start in range(0, len(data) or 1, _BYTES_IN_A_COMMAND):
        printing = _printing(data[start : start + _BYTES_IN_A_COMMAND])
        yield f"{'' if start else first}{printing} >> {target}"


def _printing(data: bytes) -> str:
    """Plain text stays readable in the record."""
    if data.isascii() and b"\0" not in data:
        return f"printf %s {shlex.quote(data.decode())}"
    return f"printf %s {base64.b64encode(data).decode()} | base64 -d"
