"""Forking: restoring one checkpoint in several new environments."""

from __future__ import annotations

import contextlib
import numbers
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from forkenv.plumbing.errors import InputError

E = TypeVar("E", bound=contextlib.AbstractContextManager[Any])


def check_count(n: object) -> None:
    if not isinstance(n, numbers.Integral) or n < 1:
        raise InputError(f"fork needs at least 1 copy, not {n!r}")


def restore_all(forks: list[E], restore: Callable[[E], object], side_by_side: bool) -> list[E]:
    """If one fails, all are closed."""
    with contextlib.ExitStack() as on_failure:
        for fork in forks:
            on_failure.enter_context(fork)
        if side_by_side and len(forks) > 1:
            # More at once would only starve each other until their time-outs end.
            with ThreadPoolExecutor(2 * (os.cpu_count() or 1), "forkenv-fork") as pool:
                list(pool.map(restore, forks))
        else:
            for fork in forks:
                restore(fork)
        on_failure.pop_all()
    return forks
