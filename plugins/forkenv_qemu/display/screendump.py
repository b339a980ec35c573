"""Frames by QMP's `screendump`, which every QEMU has."""

from __future__ import annotations

import os

from PIL import Image

from forkenv import Frame
from forkenv_qemu.process.monitor import QemuProcess


class Screendump:
    """QEMU writes into a file in memory, whose descriptor it inherited under the same number."""

    def __init__(self, qemu: QemuProcess, descriptor: int) -> None:
        self._qemu = qemu
        self._descriptor = descriptor
        self._ppm = b""
        self._frame: Frame | None = None

    def frame(self) -> Frame:
        self._qemu.check()
        self._qemu.call("screendump", {"filename": f"/proc/self/fd/{self._descriptor}"})
        ppm = os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0)
        if self._frame is None or ppm != self._ppm:
            self._ppm, self._frame = ppm, _frame_of(ppm)
        return self._frame

    def size(self) -> tuple[int, int]:
        """That of the last frame, in whose pixels an agent points."""
        return (self._frame or self.frame()).size

    def catch_up(self) -> None:
        """Every dump is current."""


def _frame_of(ppm: bytes) -> Frame:
    width, height = map(int, ppm[:32].split()[1:3])
    pixels = memoryview(ppm)[-3 * width * height :]
    return Frame((width, height), lambda: Image.frombytes("RGB", (width, height), pixels))
