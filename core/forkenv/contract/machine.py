"""What a machine is: a place in which any driver runs, and which can be saved whole.

The core runs a guest program in it, which holds the driver and answers its hooks. The machine
only has to start that program, connect two sockets to it, and save and restore everything.
"""

from __future__ import annotations

import abc
import datetime
import socket
from collections.abc import Callable, Mapping
from pathlib import Path

import attrs


@attrs.frozen(kw_only=True)
class Contents:
    """What a sandbox needs of this computer, beyond its programs and this Python's libraries."""

    main: str
    """The module to run as `__main__`, with this Python and with `Lanes` as descriptors 0 and 1.

    If it is given a function as its global `after_restore`, it calls that after each restore.
    It calls one named `on_open` before it makes the driver, with the variables of the network.
    One named `take_logs` returns what programs have printed since its last call, as bytes by name.
    The text `prelude` goes before each command of the set-up and the verifiers.
    """
    code: tuple[Path, ...]
    """Packages and modules from outside this Python's own folders. They must be importable."""
    files: tuple[Path, ...]
    """What the driver's options name. It must be readable at the same paths."""
    variables: Mapping[str, str]
    """The environment variables that the driver's options refer to."""
    private_folders: tuple[Path, ...]
    """Folders of which nothing may be seen, but for the `code` and `files` in them."""
    is_hidden: Callable[[Path], bool]
    """Whether a file or folder must stay outside even so, as a manifest or a verifier must."""
    task_files: tuple[Path, ...] = ()
    """The task's own files and folders that `is_hidden` is true of, wherever they lie."""
    packages: tuple[str, ...] = ()
    """What the guest may import later, as requirements such as "forkenv[x11]"."""
    start_time: datetime.datetime | None = None
    """The date on which the driver's own clock starts, if it has one. Its server should agree."""


@attrs.frozen
class Lanes:
    """Our ends of the guest's two sockets."""

    calls: socket.socket
    """Its descriptor 0, on which we call it."""
    callbacks: socket.socket
    """Its descriptor 1, on which its own threads call us."""


class Sandbox(abc.ABC):
    """One world at a time, on a machine. `start` and `restore` replace the one that is running."""

    @abc.abstractmethod
    def start_key(self) -> str:
        """Text that changes whenever a start from nothing could come out differently."""

    @abc.abstractmethod
    def start(self) -> Lanes:
        """Start the guest from nothing."""

    @abc.abstractmethod
    def save(self, directory: Path) -> Callable[[], None]:
        """Copy the whole sandbox as it is now, and let it run on.

        Returns a function that stores the copy in `directory`. That is called on another thread,
        while the sandbox is in use again, and in the order of the saves.

        A symbolic link `directory/kept/SHA256` asks the run to keep a copy of its target, such as
        an image. In a restore, `forkenv.kit.kept_file` finds that copy.
        """

    @abc.abstractmethod
    def restore(self, directory: Path) -> Lanes:
        """Become what was saved. Raise `NotResumable`, and change nothing, if it does not fit."""

    def check_restored(self, guest_time: float | None) -> None:  # noqa: B027
        """Called when the guest first answers after a restore, with what its clock says.

        That is None if the guest is of an earlier release.
        """

    def expect_same_restore(self) -> None:  # noqa: B027
        """A hint that the last restore may be asked for again, and that there is memory to spare.

        The machine can then make it ready beforehand. Its clocks must not run meanwhile.
        """

    def crashed_since_restore(self) -> list[str]:
        """Each process that ran at the save and has crashed since, in words. It fails a proof."""
        return []

    @abc.abstractmethod
    def stop(self) -> str:
        """End the world, if one runs. Returns what is known of why it may have failed."""

    def broken_from_inside(self) -> str | None:
        """How a program inside ended the world, if one did: by a signal, say, or past a limit.

        It is asked after `stop`, once the guest has failed to answer. The agent then forfeits.
        """
        return None

    @abc.abstractmethod
    def close(self) -> None:
        """Stop, and remove all that was kept on the way."""


class Machine(abc.ABC):
    """An attrs class under `forkenv.machines`, whose fields are the keys of its table."""

    @property
    def has_own_programs(self) -> bool:
        """Whether its programs are others than this computer's, as with an image."""
        return False

    @property
    def has_logs(self) -> bool:
        """Whether its guest is given `take_logs`; see `Contents.main`."""
        return False

    def preflight(self) -> str | None:
        """Raise `RequirementError` if it cannot work here. `forkenv doctor` shows any note."""
        return None

    @abc.abstractmethod
    def open(self, contents: Contents) -> Sandbox:
        """A sandbox in which nothing runs yet."""
