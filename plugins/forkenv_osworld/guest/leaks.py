"""How many connections the service holds. It is this program's parent."""

import contextlib
import os
from pathlib import Path


def main() -> int:
    count = 0
    for descriptor in Path(f"/proc/{os.getppid()}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It may have just been closed.
            if os.readlink(descriptor).startswith("socket:"):
                count += 1
    return count
