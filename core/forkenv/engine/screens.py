"""Handing an observation to the caller: each screen as an image in memory, or as a file."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from forkenv.contract.frame import Frame
from forkenv.contract.observation import editable
from forkenv.contract.values import SCREENS, Observation
from forkenv.plumbing.process import Scratch, light_scratch
from forkenv.record.writer import RunWriter


class Screens:
    """One episode's. The files are those of its run, or temporary ones while it has no folder."""

    def __init__(self, fast_io: bool, writer: RunWriter | None) -> None:
        self._as_files = writer is not None and not fast_io
        self._writer = writer
        self._temporary: Scratch | None = None

    def present(self, shown: Observation) -> Observation:
        observation = editable(shown)
        for name in SCREENS:
            if name in observation:
                observation[name] = self._screen(observation[name])
        if self._writer and self._writer.pictures:
            self._writer.pictures.submit()  # Last, so that the encoder does not slow this step.
        return observation

    def close(self) -> None:
        if self._temporary:
            self._temporary.remove()

    def _screen(self, frame: Frame) -> dict[str, Any]:
        resolution = list(frame.size)
        if self._as_files:
            return {"path": str(self._file_of(frame)), "resolution": resolution}
        return {"image": frame.image(), "format": "pil", "mode": "RGB", "resolution": resolution}

    def _file_of(self, frame: Frame) -> Path:
        if self._writer and self._writer.pictures and self._writer.has_begun:
            return self._writer.pictures.path(frame)
        self._temporary = self._temporary or light_scratch()
        path = self._temporary.path / f"{os.urandom(4).hex()}.png"
        path.write_bytes(frame.png())
        return path
