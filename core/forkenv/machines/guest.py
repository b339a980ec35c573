"""The program inside a sandbox: it holds the driver, and answers the calls of `sandboxed.py`."""

from __future__ import annotations

import collections
import errno
import functools
import os
import string
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from forkenv.contract.frame import Frame
from forkenv.contract.observation import checked_observation
from forkenv.contract.task import Task
from forkenv.contract.values import CommandResult, Response, Setup
from forkenv.guest import shell_jobs
from forkenv.guest.rpc import Channel, Peer, answer
from forkenv.machines import messages
from forkenv.machines.imports import find_class
from forkenv.manifest.document import Document
from forkenv.manifest.tables import configure
from forkenv.planning.driver import Driver
from forkenv.plumbing.codec import PLAIN, Unencodable
from forkenv.plumbing.structuring import structure, unstructure


class Guest:
    def __init__(
        self,
        calls: Channel,
        callbacks: Channel,
        after_restore: Callable[[], object] | None = None,
        on_open: Callable[[dict[str, str]], object] | None = None,
        take_logs: Callable[[], dict[str, bytes]] = dict,
        prelude: str = "",
    ) -> None:
        handlers = {name: getattr(self, name) for name in ("open", "hook", "hold", "release")}
        handlers["logs"], self._prelude = take_logs, prelude
        self.peer = Peer(calls, handlers)
        self._callbacks = Peer(callbacks)
        self._after_restore, self._on_open = after_restore, on_open
        self._folder = Path.cwd()
        self._calling_back = threading.Lock()
        self._is_editing = False
        self._screens: dict[str, messages.ScreenSender] = collections.defaultdict(
            messages.ScreenSender
        )

    def open(self, about: Mapping[str, Any]) -> None:
        """Construct the driver, and let it say whether it can run here."""
        network = {}
        if about["has_network"]:
            from forkenv.machines.proxy import Proxy

            os.environ.update(network := Proxy(self._exchange).variables())
        if self._on_open:
            self._on_open(network)
        self._driver = Driver(about["name"], _construct(about))
        self._has_shell = about["has_shell"]
        observe = None if about["observe"] is None else tuple(about["observe"])
        own_actions = self._driver.call("actions", observe=observe) or {}
        brought = {name: find_class(place) for name, place in about["actions"].items()}
        self._action_types = brought | own_actions
        self._is_editing = about["is_editing"]
        self._driver.call("preflight", restore=about["restore"], machine=about["machine"])

    def hook(self, name: str, arguments: dict[str, Any]) -> Any:
        if name == "execute":
            arguments["command"] = self._prelude + arguments["command"]
        try:
            if name == "observe":
                return self._observe(tuple(arguments["modalities"]))
            if name in messages.SHELL_HOOKS and not self._has_shell:
                returned = self._shell(name, arguments)
            else:
                returned = self._driver.call(name, **self._as_given(name, arguments))
            if name == "read_file" and len(returned) >= messages.REPLY_LIMIT - 1024:
                raise PermissionError(errno.EACCES, "It is too large to read", arguments["path"])
            if name == "volatile":
                returned = [unstructure(rule) for rule in returned or ()]
            return messages.result_to_plain(returned)
        except Unencodable as error:
            raise self._driver.fault(f"failed in {name}: {error}") from None

    def _wait_for_setup(self) -> None:
        """The driver has called `setup`, which runs outside. Its `reset` stands still meanwhile.

        This answers the call of `reset` early. What `reset` returns then answers "finish_reset".
        So the sandbox can be saved here, and each later reset can begin with that.
        """
        channel = self.peer.channel
        channel.send({"value": messages.result_to_plain(messages.WANTS_SETUP)})
        while (call := channel.receive())["call"] != "finish_reset":
            channel.send(answer(self.peer.handlers, call))

    def hold(self) -> None:
        """Before a save: a call of ours that was on its way would get no answer after a restore."""
        self._calling_back.acquire()

    def release(self, is_editing: bool, is_restored: bool) -> float:
        """Returns the time, by which a machine can tell whether its clock has jumped."""
        self._is_editing = is_editing
        if is_restored:
            self._screens.clear()  # Whoever is outside now has seen no screen.
            if self._after_restore:
                self._after_restore()
        self._calling_back.release()
        return time.time()

    def _as_given(self, hook: str, plain: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the hook would have had them outside."""
        arguments = messages.arguments_from_plain(plain, self._action_types)
        if hook != "reset":
            return arguments
        return arguments | {
            "task": structure(PLAIN.decode(plain["task"]), Task),
            "workdir": Path(tempfile.mkdtemp(prefix="forkenv-")),
            "setup": Setup(functools.cache(self._wait_for_setup), None),
            "edit_response": self._edit_response if plain["edit_response"] else None,
        }

    def _observe(self, modalities: tuple[str, ...]) -> dict[str, Any]:
        returned = self._driver.call("observe", modalities=modalities)
        try:
            observation = checked_observation(returned, modalities)
        except ValueError as error:
            raise self._driver.fault(f"failed in observe: {error}") from None
        return {
            name: self._screens[name].to_plain(value)
            if isinstance(value, Frame)
            else PLAIN.encode(value)
            for name, value in observation.items()
        }

    def _edit_response(self, response: Response) -> Response:
        with self._calling_back:
            if not self._is_editing:
                return response
            edited = self._callbacks.call("edit_response", messages.response_to_plain(response))
        return response if edited is None else messages.response_from_plain(edited)

    def _exchange(self, asks: Any) -> Any:
        with self._calling_back:
            return self._callbacks.call("network", asks)

    def _shell(self, hook: str, arguments: dict[str, Any]) -> Any:
        """The machine's shell, for a driver that has none. Its jobs end with the sandbox."""
        variables = {**(self._driver.call("shell_variables") or {})}
        if hook == "execute":
            job = shell_jobs.ShellJob(arguments["command"], self._folder, os.environ | variables)
            return CommandResult(*job.result(arguments["timeout"]))
        path = string.Template(arguments["path"]).safe_substitute(variables, HOME=Path.home())
        if hook == "read_file":
            return shell_jobs.read_file(path, self._folder)
        return shell_jobs.write_file(path, arguments["data"], self._folder)


def _construct(about: Mapping[str, Any]) -> Any:
    origins = {tuple(keys): Path(file) for keys, file in about["origins"]}
    document = Document({"environment": {"options": PLAIN.decode(about["options"])}}, origins)
    cls = find_class(about["class"])
    # In a path that an option names, "~" is the user's home outside.
    home, os.environ["HOME"] = os.environ["HOME"], about["home"]
    try:
        return configure(document, ("environment", "options"), cls)
    finally:
        os.environ["HOME"] = home


def main() -> None:
    # The sockets leave the standard streams, so that no child or print can reach them.
    calls, callbacks = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    # A machine may start this module with these globals; see `Contents.main`.
    names = globals().keys() & {"after_restore", "on_open", "take_logs", "prelude"}
    given = {name: globals()[name] for name in names}
    Guest(Channel(calls), Channel(callbacks), **given).peer.serve()
    os._exit(0)  # The driver's threads must not keep the sandbox alive.


if __name__ == "__main__":
    main()
