"""Python's and numpy's global random generators, installed for one environment at a time."""

from __future__ import annotations

import contextlib
import hashlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy

_one_at_a_time = threading.RLock()


class GlobalGenerators:
    """An environment's own states for both, so that forks and the user's code do not share them."""

    def __init__(self, seed: int) -> None:
        self._python: Any = random.Random(seed).getstate()
        self._numpy: Any = numpy.random.RandomState(seed % 2**32).get_state()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        with _one_at_a_time:
            users = random.getstate(), numpy.random.get_state(legacy=False)
            random.setstate(self._python)
            numpy.random.set_state(self._numpy)
            try:
                yield
            finally:
                self._python, self._numpy = random.getstate(), numpy.random.get_state()
                random.setstate(users[0])
                numpy.random.set_state(users[1])

    def digests(self) -> dict[str, str]:
        _, keys, *position = self._numpy
        return {
            "random": _digest(repr(self._python).encode()),
            "numpy": _digest(keys.tobytes() + repr(position).encode()),
        }


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
