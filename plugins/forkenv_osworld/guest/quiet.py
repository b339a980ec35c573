"""Waiting for a quiet desktop, inside the guest: each `/screenshot` would leak a connection."""

import contextlib
import glob
import os
import time

from PIL import ImageGrab


def main(quiet_s: float, timeout: float) -> bool:
    """Whether the screen stood still, with no program at work, before `timeout`."""
    picture = ImageGrab.grab().tobytes()
    last_drawn = time.monotonic()
    deadline, was_idle = last_drawn + timeout, False
    while time.monotonic() < deadline:
        time.sleep(quiet_s / 2)
        is_idle = not _is_busy()
        before, picture = picture, ImageGrab.grab().tobytes()
        if picture != before:
            last_drawn, is_idle = time.monotonic(), False
        if is_idle and was_idle:
            return True
        was_idle = is_idle
    # Something computes without end; the picture counts if it has long stood still.
    return time.monotonic() - last_drawn > timeout / 2


def _is_busy() -> bool:
    for path in glob.glob("/proc/[0-9]*/stat"):
        with contextlib.suppress(OSError), open(path, "rb") as file:  # It may have just ended.
            before_name, _, after_name = file.read().rpartition(b") ")
            if after_name[:1] in (b"R", b"D") and int(before_name.split()[0]) != os.getpid():
                return True
    return False
