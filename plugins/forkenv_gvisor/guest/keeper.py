"""The process that runs one service, starts it again if asked to, and runs programs in it."""

from __future__ import annotations

import contextlib
import hmac
import itertools
import json
import os
import select
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from forkenv_gvisor.guest import boot, compose_exec, roots

STARTED = b"started"
NEW_MOUNTS, _NEW_HOST_NAME, NEW_PIDS = 0x20000, 0x4000000, 0x20000000
_LONGEST_REQUEST = 1 << 20
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 10


class Keeper:
    """On `control` it hears the network's variables, and says `STARTED` and the last status."""

    def __init__(
        self, name: str, project: dict[str, Any], key: str, control: socket.socket, log: int
    ) -> None:
        self._name, self._project, self._key = name, project, key
        self._service = project["services"][name]
        self._control, self._log = control, log
        # The driver's service has been entered already, and cannot mount.
        self._is_apart = name != project["main"]

    def start(self) -> None:
        _fork(self._keep)

    def _keep(self) -> int:
        os.setsid()
        boot.name_process("forkenv-keeper")
        for number, descriptor in enumerate((os.open(os.devnull, os.O_RDONLY), *[self._log] * 2)):
            os.dup2(descriptor, number)
        os.closerange(3, control := self._control.fileno())
        os.closerange(control + 1, 1024)
        service = self._service
        service["variables"] |= json.loads(self._control.recv(_LONGEST_REQUEST))
        for restarts in itertools.count():
            status = _status(os.waitpid(_fork(self._run), 0)[1])
            print(f"forkenv: the service ended with status {status}", file=sys.stderr, flush=True)
            again = service["restart"] == "always" or (service["restart"] != "no" and status)
            if not again or restarts == service["most_restarts"]:
                break
            time.sleep(min(_FIRST_PAUSE_S * 2 ** min(restarts, 10), _LONGEST_PAUSE_S))
        self._control.send(b"%d" % status)
        return 0

    def _run(self) -> int:
        """Its first child is process 1 of the service. The later ones join that."""
        if self._is_apart:
            boot.call_libc("unshare", NEW_MOUNTS | _NEW_HOST_NAME | NEW_PIDS)
            roots.enter(self._name, self._project)
        listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        listener.bind(compose_exec.address_of(self._name))
        listener.listen(64)
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        first = _fork(self._be_first)
        callers: dict[int, socket.socket] = {}
        while True:
            watched: list[Any] = [woken, listener, *callers.values()]
            ready = select.select(watched, [], [])[0]
            if listener in ready:
                callers |= self._answer(listener.accept()[0])
            for pid in [pid for pid, caller in callers.items() if caller in ready]:
                callers.pop(pid).close()
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(pid, signal.SIGKILL)
            if woken in ready:
                os.read(woken, 1 << 12)
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == first:
                    return _status(ended[1])
                if caller := callers.pop(ended[0], None):
                    with caller, contextlib.suppress(OSError):
                        caller.send(b"%d" % _status(ended[1]))

    def _be_first(self) -> NoReturn:
        if self._is_apart:
            boot.mount_forgetful_proc()
        account = boot.find_account(self._service["user"])
        os.fchown(1, account.uid, account.gid)  # Servers open /dev/stdout again.
        with contextlib.suppress(BlockingIOError):  # Only the first start is listened for.
            self._control.send(STARTED, socket.MSG_DONTWAIT)
        stdin = 0
        if self._service["has_input"]:  # An input that never ends keeps a shell alive.
            stdin, writer = os.pipe()
            os.set_inheritable(writer, True)
        self._become({"words": self._service["words"]}, (stdin, 1, 2))

    def _answer(self, caller: socket.socket) -> dict[int, socket.socket]:
        streams: list[int] = []
        try:
            if select.select([caller], [], [], 5)[0]:
                message, streams, _, _ = socket.recv_fds(caller, _LONGEST_REQUEST, 3)
                request = json.loads(message)
                if hmac.compare_digest(request["key"], self._key):
                    return {_fork(lambda: self._become(request, streams)): caller}
                caller.send(b"%d" % compose_exec.NOT_STARTED)
        except (OSError, ValueError, LookupError, TypeError):
            pass  # Any program of the sandbox can call, and none may end the service that way.
        finally:
            for descriptor in streams:
                os.close(descriptor)
        caller.close()
        return {}

    def _become(self, request: dict[str, Any], streams: Sequence[int]) -> NoReturn:
        os.setsid()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        for descriptor in streams:
            os.set_inheritable(descriptor, descriptor < 3)
        if self._is_apart:
            boot.give_up_mounting()
        service = self._service
        folder = os.path.join(service["folder"], request.get("folder") or "")
        variables = service["variables"] | request.get("variables", {})
        account = boot.find_account(request.get("user") or service["user"])
        boot.become(account, variables, folder)
        boot.execute(request["words"])


def _fork(work: Callable[[], int]) -> int:
    if pid := os.fork():
        return pid
    status = compose_exec.NOT_STARTED
    try:
        signal.set_wakeup_fd(-1)
        status = work()
    except (Exception, SystemExit) as error:  # The child must never return to its parent's code.
        print(f"forkenv: {error}", file=sys.stderr, flush=True)
    finally:
        os._exit(status)


def _status(waited: int) -> int:
    status = os.waitstatus_to_exitcode(waited)
    return 128 - status if status < 0 else status
