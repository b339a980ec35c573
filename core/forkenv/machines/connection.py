"""One sandbox from outside: calls to its guest, and saves that run while the agent thinks."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, TypeVar

from forkenv.contract.machine import Lanes, Sandbox
from forkenv.contract.values import EditResponse
from forkenv.guest.rpc import Disconnected, NoReply, RemoteError, RpcError
from forkenv.machines import messages
from forkenv.machines.gateway import Gateway
from forkenv.machines.link import Link
from forkenv.machines.parking import Parking
from forkenv.planning.driver import ANSWERS
from forkenv.planning.placement import MachineKeys
from forkenv.plumbing.background import Background
from forkenv.plumbing.errors import (
    DriverError,
    Forfeit,
    ForkenvError,
    InvalidAction,
    RequirementError,
    RestoreDiverged,
    describe,
)
from forkenv.plumbing.process import Scratch, light_scratch
from forkenv.plumbing.text import printable

T = TypeVar("T")

_LONGEST_MESSAGE = 6000
# The errors by which a driver says no, and the calls in which it may. Any other is a DriverError.
_REFUSALS: dict[str, tuple[type[ForkenvError], ...]] = {
    "validate": (InvalidAction,),
    "act": (InvalidAction, RestoreDiverged),
    "preflight": (RequirementError,),
    "reset": (RequirementError,),
}


class GuestConnection:
    def __init__(
        self, sandbox: Sandbox, label: str, keys: MachineKeys, park_after_s: float | None
    ) -> None:
        self.sandbox = sandbox
        self.edit_response: EditResponse | None = None
        self._label = label
        self._keys = keys
        self.parking = Parking(self._put_away, self.restore, park_after_s, keys.max_live)
        self.gateway = Gateway(keys)
        self._link: Link | None = None
        self._copier = Background("forkenv-save")
        self._storer = Background("forkenv-store")
        self._copying: Future[Any] | None = None
        self._storing: list[Future[None]] = []
        self._restored_from: Scratch | None = None
        """The sandbox may go on reading it."""
        self._last_saved: Scratch | None = None
        """Removing a folder takes as long as a short step, so the storer lets go of these two."""
        self._unchanged_since: Scratch | None = None
        """The last save or restore, if the guest has had no call since."""
        self.agent_has_acted = False
        """Until it has, a sandbox that breaks is the task's fault."""
        self._broken: str | None = None
        """How the agent ended the sandbox, if it did."""

    def start(self) -> None:
        self._wait_for_saves()
        self._connect(self.sandbox.start())

    def restore(self, folder: Scratch) -> None:
        self._wait_for_saves()
        self._connect(self.sandbox.restore(folder.path))
        stale = [self._restored_from, self._last_saved]
        self._restored_from, self._last_saved, self._unchanged_since = folder, None, None
        self._storer.submit(stale.clear)
        now = self.call("restore", "release", self.edit_response is not None, True)
        self.sandbox.check_restored(now if isinstance(now, float) else None)
        self._unchanged_since = folder

    @contextlib.contextmanager
    def staying_as_saved(self) -> Iterator[None]:
        saved = self._unchanged_since
        yield
        self._unchanged_since = saved

    def call(self, doing: str, name: str, *arguments: Any, extra_s: float = 0) -> Any:
        """Call the guest. `doing` is the hook that a message will name."""
        if doing != "validate":
            self._unchanged_since = None
        if copying := self._copying:
            self._copying = None
            copying.result()
        return self._call(doing, name, *arguments, extra_s=extra_s)

    def parsed(self, hook: str, parse: Callable[[Any], T], reply: Any) -> T:
        try:
            return parse(reply)
        except Exception as error:  # Whatever is wrong with it, the guest sent it.
            raise self._fault(f"sent a malformed reply to {hook}: {describe(error)}") from None

    def save(self, folder: Scratch) -> Future[None]:
        """Returns at once. The next call waits for the copy, and the future for its storing."""
        while len(self._storing) > 1:  # An agent that does not think must not fill the disk.
            self._storing.pop(0).result()
        self.call("checkpoint", "hold")
        self._copying = copying = self._copier.submit(self._copy, folder.path)

        def store(_: Scratch) -> None:  # The folder must last, even if the checkpoint is dropped.
            try:
                copying.result()()
            except OSError as error:
                raise self._fault(f"could not be saved: {error}") from error

        self._storing.append(self._storer.submit(store, folder))
        stale = [self._last_saved]
        self._last_saved = self._unchanged_since = folder
        self._storer.submit(stale.clear)
        return self._storing[-1]

    def close(self) -> None:
        self.parking.close()
        self._copier.wait()
        self._storer.wait()
        self._disconnect()
        self.gateway.close()
        self.sandbox.close()
        self._restored_from = self._last_saved = self._unchanged_since = None

    def _put_away(self) -> Scratch:
        """On its last checkpoint, unless it may have done more since than let time pass."""
        folder = self._unchanged_since
        if folder is None or self._keys.has_network:
            self.save(folder := light_scratch())
        for storing in self._storing:
            storing.result()
        self._disconnect()
        self.sandbox.stop()
        return folder

    def _copy(self, directory: Path) -> Callable[[], None]:
        try:
            store = self.sandbox.save(directory)
        except (OSError, DriverError) as error:
            raise self._ended(f"could not be saved: {error}") from error
        self._call("checkpoint", "release", self.edit_response is not None, False)
        return store

    def _wait_for_saves(self) -> None:
        """Their failures are reported by those who hold their futures."""
        for storing in self._storing:
            storing.exception()
        self._copying, self._storing = None, []

    def _call(self, doing: str, name: str, *arguments: Any, extra_s: float = 0) -> Any:
        if self._broken:
            raise Forfeit(self._broken, reason="broke_world")
        link, timeout = self._running, self._keys.reply_timeout_s + extra_s
        try:
            return link.peer.call(name, *arguments, timeout=timeout)
        except RemoteError as error:
            message = _safe(str(error))
            for kind in _REFUSALS.get(doing, ()):
                if kind.__name__ in error.kinds:
                    raise kind(message) from None
            if "Forfeit" in error.kinds:
                raise Forfeit(message, reason="broke_world") from None
            if "DriverError" in error.kinds:
                if doing == "reset":  # A program that does not start says why on its output.
                    message = message.rstrip(".") + _safe(self._last_words())
                raise DriverError(message) from None
            raise self._fault(f"failed in {doing}: {error.kinds[0][:80]}: {message}") from None
        except OSError as error:
            if isinstance(error, ANSWERS.get(doing, ())):
                raise
            raise self._fault(f"failed in {doing}: {describe(error)}") from None
        except RpcError as error:
            what = _what_went_wrong(link.failure or error, doing, timeout)
            link.cut()
            raise self._ended(what) from None

    def _edit(self, plain: Any) -> Any:
        response = messages.response_from_plain(plain)
        edited = self.edit_response(response) if self.edit_response else response
        return None if edited == response else messages.response_to_plain(edited)

    def _connect(self, lanes: Lanes) -> None:
        self._disconnect()
        self._broken = None
        self._link = Link(lanes, {"edit_response": self._edit, "network": self.gateway.exchange})

    def _disconnect(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()
            self.gateway.forget()

    @property
    def _running(self) -> Link:
        if self._link is None:
            raise self._fault("is not running")
        return self._link

    def _last_words(self) -> str:
        words = self.sandbox.stop()
        return f". {words}" if words else ""

    def _ended(self, what: str) -> ForkenvError:
        """Stop a sandbox that has failed, and say whose fault that was."""
        last_words = self._last_words()
        if self.agent_has_acted and (how := self.sandbox.broken_from_inside()):
            self._broken = _safe(how)
            return Forfeit(self._broken, reason="broke_world")
        return self._fault(f"{what}{last_words}")

    def _fault(self, what: str) -> DriverError:
        return DriverError(f"{self._label} {_safe(what)}")


def _what_went_wrong(error: RpcError, doing: str, timeout: float) -> str:
    if isinstance(error, NoReply):
        return f"did not answer {doing} within {timeout:g} s (reply_timeout_s raises the limit)"
    if isinstance(error, Disconnected):
        return f"ended during {doing}"
    return f"answered {doing} with {error}"


def _safe(text: str) -> str:
    """Text from inside, short, and with nothing in it that a terminal would obey."""
    return "\n".join(map(printable, text[:_LONGEST_MESSAGE].split("\n")))
