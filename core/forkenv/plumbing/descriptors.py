"""File descriptors: having enough of them, and keeping ours out of forked processes."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from typing import Protocol


class HasDescriptor(Protocol):
    def fileno(self) -> int: ...


_private: weakref.WeakSet[HasDescriptor] = weakref.WeakSet()


def allow_more_files() -> None:
    """Raise the limit on open files once half are in use. The usual 1,024 serve few forks."""
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    os.close(lowest_free := os.open(os.devnull, os.O_RDONLY))
    if 0 < soft < 2 * lowest_free:
        wanted = 4 * soft if hard == resource.RLIM_INFINITY else min(4 * soft, hard)
        with contextlib.suppress(ValueError):  # macOS has a lower ceiling than it says.
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def keep_from_forks(*files: HasDescriptor | None) -> None:
    """In a process that is forked later, these files or sockets lead to /dev/null.

    A child learns that we have finished, or died, when its pipe closes. That never happens while
    an idle copy of us, such as a `multiprocessing` worker, holds the other end.
    """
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
