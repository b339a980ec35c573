"""Forking: restoring one checkpoint in several new environments."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from forkenv.machines.host import RESTORES_AT_ONCE
from forkenv.plumbing.errors import InputError

E = TypeVar("E")


def check_count(n: object) -> None:
    if not isinstance(n, numbers.Integral) or n < 1:
        raise InputError(f"fork needs at least 1 copy, not {n!r}")


def waves(forks: Sequence[E], room: Callable[[], int | None]) -> Iterator[Sequence[E]]:
    """The forks to restore now, as many at a time as there is `room` for. None is no limit.

    The rest would only be parked, and wait for their first use. One always shows that they can be.
    """
    count = room()
    count = len(forks) if count is None else max(count, 1)
    while wave := forks[:count]:
        yield wave
        forks, count = forks[count:], room() or 0


def restore_each(forks: Sequence[E], restore: Callable[[E], object], side_by_side: bool) -> None:
    if side_by_side and len(forks) > 1:
        with ThreadPoolExecutor(RESTORES_AT_ONCE, "forkenv-fork") as pool:
            list(pool.map(restore, forks))
    else:
        for fork in forks:
            restore(fork)
