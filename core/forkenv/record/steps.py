"""A saved run's steps, as users read them."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, overload

import attrs

from forkenv.contract.observation import with_edits
from forkenv.contract.records import ResponseEdit
from forkenv.contract.values import SCREENS, Observation
from forkenv.record.line import Line
from forkenv.record.log import StepLog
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

    _line: Line

    def __repr__(self) -> str:
        return f"<Step {self.number}: {self.asked}>"

    @property
    def number(self) -> int:
        return self._line.number

    @property
    def actor(self) -> str | None:
        """Who acted, in a task that has several actors."""
        actor: str | None = self._line.read("actor")
        return actor

    @property
    def asked(self) -> list[dict[str, Any]]:
        """The actions that the agent sent."""
        return list(self._line.read("asked", []))

    @property
    def executed(self) -> list[dict[str, Any]]:
        """The actions that the world received, after interventions."""
        return list(self._line.read("executed", []))

    @property
    def results(self) -> list[dict[str, Any]]:
        return list(self._line.read("results", []))

    @property
    def reward(self) -> float:
        return float(self._line.read("reward", 0))

    @property
    def elapsed_s(self) -> float:
        """The seconds so far that count towards the task's `timeout_s`."""
        return self._line.progress.elapsed_s

    @property
    def reason(self) -> str | None:
        """Why the episode ended here, if it did."""
        reason: str | None = self._line.read("reason")
        return reason

    @property
    def state(self) -> Any:
        return self._line.read("state")

    @property
    def settled(self) -> bool:
        """Whether the driver saw the world come to rest."""
        return bool(self._line.settling)

    @property
    def settling(self) -> str:
        """One of "quiet", "assumed" or "timed out"; or "unsettled" for a step that did not wait."""
        return self._line.settling.how

    @property
    def waited_for(self) -> str | None:
        """What had not come to rest, if the driver named it."""
        return self._line.settling.what

    @property
    def targets(self) -> list[Any]:
        """For each executed action, the driver's description of the element that it reached."""
        return list(self._line.read("targets", [None] * len(self.executed)))

    @property
    def blanked(self) -> dict[str, Any]:
        """The state and modalities that selector rules change, as a proof compares them."""
        return dict(self._line.read("blanked", {}))

    @property
    def response_edits(self) -> tuple[ResponseEdit, ...]:
        """The network responses that interventions changed."""
        return self._line.response_edits

    @property
    def fired(self) -> list[str]:
        """The names of the interventions that changed something."""
        return list(self._line.read("fired", []))

    @property
    def hosts(self) -> list[str]:
        """What a sandbox reached since the step before, each as "host:port"."""
        return [host for host, is_allowed in self._line.read("hosts", {}).items() if is_allowed]

    @property
    def refused_hosts(self) -> list[str]:
        return [host for host, is_allowed in self._line.read("hosts", {}).items() if not is_allowed]

    @property
    def notes(self) -> dict[str, Any]:
        """What the agent recorded with its actions, such as a model's messages."""
        return dict(self._line.read("notes", {}))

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
        stored = self._line.stored_picture(modality, shown)
        return self._line.pictures.path(stored["frame"]) if stored and stored["frame"] else None

    def _layers(self, *roles: str) -> Observation:
        return functools.reduce(with_edits, (self._line.read(role, {}) for role in roles))

    def _opened(self, stored: Observation) -> Observation:
        opened: Observation = {}
        for name, value in stored.items():
            if name in SCREENS:
                size = tuple(value["size"])
                opened[name] = RecordedScreen(self._line.pictures, value["frame"], size)
            else:
                opened[name] = self._line.loaded(name, value)
        return opened


class Steps(Sequence[Step]):
    """Indexed by step number, so that a restored run's first step is `steps[steps.first]`.

    It holds the steps that were finished when it was opened. A torn last line is not a step.
    """

    def __init__(self, log: StepLog) -> None:
        self.first = log.first
        self._log = log

    @property
    def last(self) -> int:
        return self._log.last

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
        return map(Step, self._log.between(first, last))
