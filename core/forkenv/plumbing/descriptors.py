"""Keeping our pipes out of forked copies of this process, such as `multiprocessing` workers.

A child learns that we have finished, or died, when its pipe closes. That never happens while an
idle copy of us holds the other end.
"""

from __future__ import annotations

import os
import weakref
from typing import Protocol


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


_private: weakref.WeakSet[HasDescriptor] = weakref.WeakSet()


def keep_from_forks(*files: HasDescriptor | None) -> None:
    """In a process that is forked later, these files or sockets lead to /dev/null."""
    _private.update(file for file in files if file is not None)


def _disconnect() -> None:
    # Replaced and not closed: the objects will close their numbers again, which others may reuse.
    nowhere = os.open(os.devnull, os.O_RDWR)
    for file in list(_private):
        try:
            descriptor = file.fileno()
        except ValueError:  # It is closed.
            continue
        if descriptor >= 0:
            os.dup2(nowhere, descriptor, inheritable=False)
    os.close(nowhere)
    _private.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disconnect)
