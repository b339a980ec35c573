"""Waiting for a quiet desktop, inside the guest: each `/screenshot` would leak a connection."""

import os
import time

from PIL import ImageGrab

from forkenv.kit import Painted, ProcessWatch, Settled, Settler

_GRAB_EVERY_S = 0.1
_RGB_BYTES = 3


class _Screen:
    """There is no XDamage here, so the whole screen is compared, and less often."""

    def __init__(self, work: ProcessWatch) -> None:
        self._work = work
        self._size, self._grabbed_at = (0, 0), 0.0

    def painted(self) -> Painted:
        if time.monotonic() - self._grabbed_at < _GRAB_EVERY_S:
            return Painted(self._size, [], _RGB_BYTES)
        picture = ImageGrab.grab().convert("RGB")
        self._size, self._grabbed_at = picture.size, time.monotonic()
        self._work()  # What the X server has just done for us is not the desktop's work.
        return Painted(self._size, [((0, 0, *self._size), picture.tobytes())], _RGB_BYTES)


def main(quiet_s: float, timeout: float, patient: bool) -> Settled:
    work = ProcessWatch(_other_processes)
    return Settler(_Screen(work).painted, work, quiet_s).settle(timeout, patient)


def _other_processes() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}
