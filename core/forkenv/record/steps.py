"""The step log, read lazily: finding one step takes a bisection, however long the run."""

from __future__ import annotations

import bisect
import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO, overload

import attrs

from forkenv.contract.observation import with_edits
from forkenv.contract.values import PICTURES, Observation
from forkenv.plumbing.codec import PLAIN, Codec
from forkenv.plumbing.errors import RecordError
from forkenv.proof.snapshot import Snapshot
from forkenv.record.layout import STEPS, inside, unseal
from forkenv.record.pictures import PictureReader


class RecordedScreen(Mapping[str, Any]):
    """`resolution`, and unless pictures were left out, `path` and `image`, read when asked for."""

    def __init__(self, pictures: PictureReader, name: str | None, size: tuple[int, int]) -> None:
        self._readers: dict[str, Any] = {"resolution": lambda: list(size)}
        if name:
            self._readers["path"] = lambda: str(pictures.path(name))
            self._readers["image"] = pictures.load("screen", name, size).image

    def __getitem__(self, key: str) -> Any:
        return self._readers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


@attrs.frozen(repr=False)
class Step:
    """One finished step. Each attribute is a fresh copy, so editing it changes nothing."""

    _line: Mapping[str, Any]
    _pictures: PictureReader = attrs.field(eq=False)
    _codec: Codec = attrs.field(eq=False)

    def __repr__(self) -> str:
        return f"<Step {self.number}: {self.asked}>"

    @property
    def number(self) -> int:
        return int(self._line["step"])

    @property
    def asked(self) -> list[dict[str, Any]]:
        """The actions that the agent sent."""
        return list(self._read("asked", []))

    @property
    def executed(self) -> list[dict[str, Any]]:
        """The actions that the world received, after interventions."""
        return list(self._read("executed", []))

    @property
    def results(self) -> list[dict[str, Any]]:
        return list(self._read("results", []))

    @property
    def reward(self) -> float:
        return float(self._read("reward", 0))

    @property
    def reason(self) -> str | None:
        """Why the episode ended here, if it did."""
        reason: str | None = self._read("reason")
        return reason

    @property
    def state(self) -> Any:
        return self._read("state")

    @property
    def settled(self) -> bool:
        return bool(self._line["settled"])

    @property
    def fired(self) -> list[str]:
        """The names of the interventions that changed something."""
        return list(self._read("fired", []))

    @property
    def notes(self) -> dict[str, Any]:
        """What the agent recorded with its actions, such as a model's messages."""
        return dict(self._read("notes", {}))

    @property
    def observation(self) -> Observation:
        """What was true."""
        return self._opened(self._layers("observation"))

    @property
    def shown(self) -> Observation:
        """What the agent was shown."""
        return self._opened(self._layers("observation", "shown"))

    @property
    def view(self) -> Observation:
        """What an observer is shown."""
        return self._opened(self._layers("observation", "shown", "view"))

    def picture(self, modality: str = "screen", shown: bool = False) -> Path | None:
        """The checked file of a screen, camera or depth picture, if one was recorded."""
        stored = self._layers("observation", *["shown"] * shown).get(modality)
        return self._pictures.path(stored["frame"]) if stored and stored["frame"] else None

    def _picture_names(self) -> list[str]:
        layers = (self._line.get(role, {}) for role in ("observation", "shown", "view"))
        stored = (layer.get(modality) for layer in layers for modality in PICTURES)
        return [picture["frame"] for picture in stored if picture and picture["frame"]]

    def _read(self, key: str, default: Any = None) -> Any:
        return self._codec.decode(self._line.get(key, default))

    def _snapshot(self) -> Snapshot:
        return Snapshot(self._frames("observation"), self.state, self.settled)

    def _frames(self, role: str) -> Observation:
        """One layer in the engine's form. A picture that was not recorded is None."""
        return {name: self._loaded(name, value) for name, value in self._read(role, {}).items()}

    def _layers(self, *roles: str) -> Observation:
        return functools.reduce(with_edits, (self._read(role, {}) for role in roles))

    def _opened(self, stored: Observation) -> Observation:
        return {
            name: RecordedScreen(self._pictures, value["frame"], tuple(value["size"]))
            if name == "screen"
            else self._loaded(name, value)
            for name, value in stored.items()
        }

    def _loaded(self, name: str, value: Any) -> Any:
        if name not in PICTURES or value is None:
            return value
        return value["frame"] and self._pictures.load(name, value["frame"], tuple(value["size"]))


class Steps(Sequence[Step]):
    """Indexed by step number, so that a restored run's first step is `steps[steps.first]`.

    It holds the steps that were finished when it was opened. A torn last line is not a step.
    """

    def __init__(self, run_dir: Path, first: int, codec: Codec = PLAIN) -> None:
        self.first = first
        self._path = inside(run_dir, STEPS)
        self._pictures = PictureReader(run_dir)
        self._codec = codec
        if not self._path.is_file():
            raise RecordError(f"{self._path} is missing")
        self._size = self._path.stat().st_size

    @functools.cached_property
    def last(self) -> int:
        with self._path.open("rb") as file:
            end = self._bisect(file, math.inf)
            number = self._number_after(file, end - 1) if end else None
        return self.first - 1 if number is None else number

    def __len__(self) -> int:
        return self.last - self.first + 1

    def __iter__(self) -> Iterator[Step]:
        return self.between(self.first, self.last)

    def __reversed__(self) -> Iterator[Step]:
        return reversed(list(self))

    @overload
    def __getitem__(self, index: int) -> Step: ...
    @overload
    def __getitem__(self, index: slice) -> list[Step]: ...
    def __getitem__(self, index: int | slice) -> Step | list[Step]:
        if isinstance(index, slice):
            numbers = [n for n in range(self.last + 1)[index] if n >= self.first]
            found = list(self.between(min(numbers), max(numbers))) if numbers else []
            return [found[number - found[0].number] for number in numbers]
        number = index + self.last + 1 if index < 0 else index
        if not self.first <= number <= self.last:
            raise IndexError(f"no step {index}: this run has steps {self.first} to {self.last}")
        return next(self.between(number, number))

    def between(self, first: int, last: int) -> Iterator[Step]:
        """The steps from `first` to `last`, both included."""
        with self._path.open("rb") as file:
            _seek_line(file, self._bisect(file, first))
            for number in range(first, last + 1):
                line = unseal(file.readline())
                if line is None or line["step"] != number:
                    raise RecordError(f"{self._path} is damaged: step {number} cannot be read")
                yield Step(line, self._pictures, self._codec)

    def _bisect(self, file: BinaryIO, number: float) -> int:
        """The lowest offset after which the next whole line is that step or a later one."""

        def reached(offset: int) -> bool:
            found = self._number_after(file, offset)
            return found is None or found >= number

        return bisect.bisect_left(range(self._size), True, key=reached)

    def _number_after(self, file: BinaryIO, offset: int) -> int | None:
        _seek_line(file, offset)
        raw = file.readline()
        if not raw.endswith(b"\n") or file.tell() > self._size:
            return None
        if not (start := re.match(rb'\{"step":(\d+),', raw)):
            raise RecordError(f"{self._path} is damaged at the line that starts {raw[:40]!r}")
        return int(start[1])


def _seek_line(file: BinaryIO, offset: int) -> None:
    """Go to the first line that starts at or after `offset`."""
    file.seek(max(offset - 1, 0))
    if offset:
        file.readline()
