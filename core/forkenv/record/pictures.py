"""A run's pictures: encoded on a thread, stored once each, and checked when read.

The log names a picture before it is encoded. When its file is whole, a line is added to the index:
that name, the file that holds the pixels (an earlier one, if they are equal) and the file's digest.
"""

from __future__ import annotations

import collections
import functools
import os
import re
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from forkenv.contract.frame import Frame
from forkenv.contract.values import SCREENS
from forkenv.plumbing.background import Background
from forkenv.plumbing.codec import array_from_bytes, array_to_bytes
from forkenv.plumbing.errors import RecordError, describe
from forkenv.plumbing.files import open_private, sha256, write_whole
from forkenv.record.layout import FRAME_INDEX, FRAMES, inside, read_part

_QUEUED = 8
_REMEMBERED = 256
_NAME = r"frame_\d+\.(?:png|npy)"


class PictureWriter:
    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._owner = os.getpid()
        self._is_closed = False
        self._count = 0
        self._last: dict[str, tuple[Any, str]] = {}
        self._named: list[tuple[str, Any]] = []
        self._stored: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._encoder = Background("forkenv-frames")
        self._queued: collections.deque[tuple[str, Future[None]]] = collections.deque()

    def name(self, role: str, picture: Any) -> str:
        """Name a frame or an array. Nothing is written until `submit`."""
        last, name = self._last.get(role, (None, ""))
        if picture is not last:
            is_depth = not isinstance(picture, Frame) and picture.ndim == 2
            name = f"frame_{self._count:05d}.{'npy' if is_depth else 'png'}"
            self._named.append((name, picture))
            self._last[role] = picture, name
        self._count += 1
        return name

    def submit(self) -> None:
        """Queue what was named. Waits if the encoder is behind: nothing is ever dropped."""
        while self._named:
            name, picture = self._named.pop(0)
            if self._is_closed:  # After its ending, an episode can still be looked at.
                self._store(name, picture)
            else:
                self._queued.append((name, self._encoder.submit(self._store, name, picture)))
        self._wait_until(_QUEUED)

    def flush(self) -> None:
        self.submit()
        self._wait_until(0)

    def path(self, frame: Frame) -> Path:
        """The file of a frame, once it is written."""
        known = (name for last, name in self._last.values() if last is frame)
        name = next(known, None) or self.name("capture", frame)
        self.flush()
        if name not in self._files:
            return PictureReader(self._run_dir).path(name)
        return self._run_dir / FRAMES / self._files[name]

    def close(self) -> None:
        if os.getpid() == self._owner:  # A forked copy has no such thread.
            self._is_closed = True
            self._encoder.wait()
            self._wait_until(0)

    def _wait_until(self, most_queued: int) -> None:
        while self._queued and (len(self._queued) > most_queued or self._queued[0][1].done()):
            name, storing = self._queued.popleft()
            if error := storing.exception():
                raise RecordError(f"cannot write {name} in {self._run_dir}: {describe(error)}")

    def _store(self, name: str, picture: Any) -> None:
        if name.endswith(".png") and not isinstance(picture, Frame):
            from PIL import Image

            picture = Frame.of(Image.fromarray(picture))
        # Compressing a screen takes less time than hashing its pixels would.
        data = picture.png() if isinstance(picture, Frame) else array_to_bytes(picture)
        digest = sha256(data)
        file = self._stored.pop(digest, name)  # It goes back in below, as the most recent.
        if file == name:
            (self._run_dir / FRAMES).mkdir(mode=0o700, exist_ok=True)
            write_whole(self._run_dir / FRAMES / name, data)
        with open(self._run_dir / FRAME_INDEX, "a", opener=open_private) as index:
            index.write(f"{name} {file} {digest}\n")
        self._stored[digest] = self._files[name] = file
        for recent in (self._stored, self._files):
            if len(recent) > _REMEMBERED:
                del recent[next(iter(recent))]


class PictureReader:
    def __init__(self, run_dir: Path) -> None:
        self._run_dir = run_dir
        self._index = b""

    def path(self, name: str) -> Path:
        """The file of a picture, which is checked first."""
        return self._checked(name)[0]

    def load(self, modality: str, name: str, size: tuple[int, int]) -> Any:
        """A screen as a `Frame` that reads nothing until drawn, or a camera or depth array."""
        if modality in SCREENS:
            return Frame(size, functools.partial(self._image, name))
        if modality == "depth":
            return array_from_bytes(self._checked(name)[1])
        import numpy

        return numpy.array(self._image(name))

    def _image(self, name: str) -> Any:
        return Frame.from_png(self._checked(name)[1]).image()

    def _checked(self, name: str) -> tuple[Path, bytes]:
        start = f"{name} ".encode()
        if start not in self._index and inside(self._run_dir, FRAME_INDEX).exists():
            self._index = b"\n" + read_part(self._run_dir, FRAME_INDEX)
        line = re.compile(rf"\n{_NAME} ({_NAME}) (\w{{64}})\n".encode())
        position = self._index.find(b"\n" + start)
        if position < 0 or not (entry := line.match(self._index, position)):
            raise RecordError(
                f"{self._run_dir / FRAMES / name} is not in {FRAME_INDEX}: it was still being"
                " written when the run stopped, or the index is damaged"
            )
        file = f"{FRAMES}/{entry[1].decode()}"
        data = read_part(self._run_dir, file)
        if sha256(data) != entry[2].decode():
            raise RecordError(f"{self._run_dir / file} is damaged: its digest has changed")
        return self._run_dir / file, data
