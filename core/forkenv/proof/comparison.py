"""Where two snapshots differ, leaving out what is declared volatile."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from forkenv.contract.equality import same
from forkenv.contract.frame import Frame
from forkenv.contract.records import Snapshot
from forkenv.contract.values import Region, Volatile
from forkenv.plumbing.codec import Unreadable, is_numpy
from forkenv.plumbing.errors import brief
from forkenv.plumbing.secrets import hide
from forkenv.proof.pixels import ScreenDifference, screen_difference, watched_pixels
from forkenv.proof.volatile import VolatileRules

Keys = tuple[Any, ...]
HAVE_PATHS = ("state", "structured")
_LISTED_WITH_VALUES = 100
_CONTEXT = 40


class _Nothing:
    def __repr__(self) -> str:
        return "nothing"


NOTHING = _Nothing()
"""The value on the side that lacks a key."""


@attrs.frozen
class Difference:
    """One value that differs. `keys` starts with "state" or a modality. Text rules are applied."""

    keys: Keys
    saved: Any
    found: Any

    def __str__(self) -> str:
        saved, found = self.saved, self.found
        if isinstance(saved, str) and isinstance(found, str):
            saved, found = hide(saved), hide(found)
            alike = itertools.takewhile(bool, map(operator.eq, saved, found))
            start = max(0, sum(alike) - _CONTEXT)
            saved, found = saved[start:], found[start:]
        elif is_numpy(saved) and is_numpy(found) and saved.ndim and saved.shape == found.shape:
            return f"{int((saved != found).sum())} of {saved.size} values differ"
        return f"saved {brief(saved)}, found {brief(found)}"


@attrs.define
class Comparison:
    volatile: Sequence[Volatile] = ()
    values: list[Difference] = attrs.field(factory=list)
    screens: dict[str, ScreenDifference] = attrs.field(factory=dict)
    compared: list[str] = attrs.field(factory=list)
    ignored: list[str] = attrs.field(factory=list)
    unreadable: dict[str, str] = attrs.field(factory=dict)
    """The parts of the state that could not be read, and why."""

    @classmethod
    def of(cls, saved: Snapshot, found: Snapshot, volatile: Sequence[Volatile]) -> Comparison:
        self = cls(volatile, ignored=[f"volatile {rule}" for rule in volatile])
        masks = [rule.screen for rule in volatile if rule.screen]
        if any(rule.text or rule.selector for rule in volatile):
            masks += [*saved.covered.regions, *found.covered.regions]

        def add(name: str, was: Any, now: Any) -> None:
            if name in saved.covered.blanked and name in found.covered.blanked:
                was, now = saved.covered.blanked[name], found.covered.blanked[name]
            if isinstance(was, Frame):
                self._add_screen(name, was, now, masks)
            else:
                self._add_value(name, was, now)

        if saved.state is not None:
            add("state", saved.state, found.state)
        for name, value in saved.observation.items():
            if not saved.is_at_rest:
                self.ignored.append(f"{name}, which was taken unsettled")
            elif value is None:
                self.ignored.append(f"{name}, which was not recorded")
            elif name not in found.observation:
                self.ignored.append(f"{name}, which is not observed now")
            else:
                add(name, value, found.observation[name])
        return self

    @property
    def differs(self) -> bool:
        return bool(self.values or self.screens)

    @property
    def screen(self) -> ScreenDifference | None:
        return next(iter(self.screens.values()), None)

    @property
    def fields(self) -> dict[str, str]:
        """Each differing path, and what differs there."""
        values = {dotted(difference.keys): str(difference) for difference in self.values}
        return values | {name: str(difference) for name, difference in self.screens.items()}

    def __str__(self) -> str:
        listed, rest = self.values[:_LISTED_WITH_VALUES], self.values[_LISTED_WITH_VALUES:]
        lines = [f"{dotted(difference.keys)}: {difference}" for difference in listed]
        alike = collections.Counter(dotted(any_index(difference.keys)) for difference in rest)
        lines += [f"{path}: {count} more" for path, count in alike.items()]
        lines += [f"{name}: {difference}" for name, difference in self.screens.items()]
        return "\n  ".join(lines)

    def _add_screen(self, name: str, saved: Frame, found: Frame, masks: list[Region]) -> None:
        watched = watched_pixels(saved, found, masks)
        if difference := screen_difference(saved, found, watched):
            self.screens[name] = difference
        if watched.getbbox():
            self.compared.append(name)

    def _add_value(self, name: str, saved: Any, found: Any) -> None:
        rules = VolatileRules.of(self.volatile, paths=name in HAVE_PATHS)
        looked = False
        for keys, was, now in _leaves(saved, found, (name,), rules):
            if isinstance(was, Unreadable) or (isinstance(now, Unreadable) and was == now):
                # The second is a failure that was stored as a plain dict.
                self.unreadable[dotted(keys)] = was["failed"]
                self.ignored.append(f"{dotted(keys)}, which could not be read ({was['failed']})")
                continue
            looked = True
            if isinstance(was, str) and isinstance(now, str) and was != now:
                was, now = rules.blanked(was), rules.blanked(now)
            if not same(was, now):
                self.values.append(Difference(keys, was, now))
        is_empty = isinstance(saved, Mapping) and not saved
        if looked and not is_empty:
            self.compared.append(name)


def _leaves(
    saved: Any, found: Any, keys: Keys, rules: VolatileRules
) -> Iterator[tuple[Keys, Any, Any]]:
    """Each pair of values that no state rule covers."""
    if rules.cover_all:
        return
    if type(saved) not in (dict, list, tuple) or type(saved) is not type(found):
        yield keys, saved, found
        return
    left, right = _by_key(saved), _by_key(found)
    if not left and not right:
        yield keys, saved, found
    for key in left | right:
        was, now = left.get(key, NOTHING), right.get(key, NOTHING)
        yield from _leaves(was, now, (*keys, key), rules.below(key))


def dotted(keys: Keys) -> str:
    return ".".join(map(str, keys))


def any_index(keys: Keys) -> Keys:
    """The same path, for any item of each list on the way."""
    return tuple("*" if isinstance(key, int) else key for key in keys)


def _by_key(branch: Any) -> dict[Any, Any]:
    return branch if isinstance(branch, dict) else dict(enumerate(branch))
