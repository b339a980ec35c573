"""Mending a fault of runsc 20240729, which gVisor mended in March 2026 (its commit 5d857245b).

A live epoll registration can still point at one that was deleted, which is then saved too. A
restore puts every registration on its list of ready ones, so the program gets an event for a
socket that it has closed. ZeroMQ, and so Jupyter's kernel, dies of that. A registration that says
that it is on the list already is left alone, so we make each deleted one say so.
"""

from __future__ import annotations

import re

from forkenv_gvisor.checkpoints.kernel_state import (
    BOOL,
    FIELDS,
    MAP,
    STRUCT,
    TYPE,
    UINT,
    Reader,
    encoded,
)

_KERNEL = b"pkg/sentry/kernel.Kernel"
_REGISTRATION = "pkg/sentry/vfs.epollInterest"
_NUMBER = re.compile(rb"(?:\0\0\0\x01[\x80-\xff]){0,9}\0\0\0\x01[\0-\x7f]\Z")


def without_deleted_registrations(state: bytes) -> bytes | None:
    """None if there are none."""
    table = state.index(encoded(TYPE, len(_KERNEL)) + len(_KERNEL).to_bytes(4) + _KERNEL)
    types = Reader(state, table).types()
    numbers = {one.name: number for number, one in enumerate(types, 1)}
    if _REGISTRATION not in numbers:
        return None
    fields = types[numbers[_REGISTRATION] - 1].fields
    live: set[int] = set()
    # Each epoll has a map of those that are registered. Its first key follows its size.
    for start, _ in _found(state, MAP, encoded(STRUCT, numbers[f"{_REGISTRATION}Key"])):
        live.update(registration for _, registration in Reader(state, start).value())
    pieces, copied = [], 0
    # Each object follows its number.
    head = encoded(STRUCT, numbers[_REGISTRATION], FIELDS, len(fields))
    for start, end in _found(state, UINT, head):
        if Reader(state, start).value() not in live:
            reader = Reader(state, end)
            for _ in range(fields.index("ready")):
                reader.value()
            pieces += [state[copied : reader.at], encoded(BOOL, True)]
            reader.value()
            copied = reader.at
    return b"".join([*pieces, state[copied:]]) if pieces else None


def _found(state: bytes, kind: int, after: bytes) -> list[tuple[int, int]]:
    """The start and end of each place that has `kind`, then any number, and then `after`."""
    places = []
    for found in re.finditer(re.escape(after), state):
        number = _NUMBER.search(state, found.start() - 50, found.start())
        if number and state.endswith(encoded(kind), 0, number.start()):
            places.append((number.start() - len(encoded(kind)), found.end()))
    return places
