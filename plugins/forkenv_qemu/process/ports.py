"""Reaching a guest's TCP ports, without opening them to this computer's other users.

QEMU forwards a port for whoever connects, and before 10.1 it cannot listen on a Unix socket. So we
listen ourselves and check who calls. QEMU listens only for a moment, while the guest is paused.
"""

from __future__ import annotations

import contextlib
import logging
import os
import socket
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from forkenv import ForkenvError
from forkenv.kit import keep_from_forks
from forkenv_qemu.process.monitor import QemuProcess

HOST = "127.0.0.1"
_ESTABLISHED = "01"
_log = logging.getLogger("forkenv.qemu")


class ForwardedPort:
    """A loopback `port` that leads this user's programs to `guest_port` of the running VM."""

    def __init__(self, running: Callable[[], QemuProcess], guest_port: int) -> None:
        self._running, self._guest_port = running, guest_port
        self._listener = socket.create_server((HOST, 0))
        keep_from_forks(self._listener)
        self.port: int = self._listener.getsockname()[1]
        self._thread = threading.Thread(target=self._accept, name="forkenv-qemu-port", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Connections that are open end with the VM."""
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):  # That is how `close` ends it.
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        # The client learns of a failure by the hang-up, and the driver's next call says why.
        with client, contextlib.suppress(OSError, ForkenvError):
            if _user_of(client) != os.geteuid():
                _log.warning("A connection to the VM was refused, since it is not this user's.")
                return
            with _connect(self._running(), self._guest_port) as guest:
                sending = threading.Thread(target=_copy, args=[client, guest], daemon=True)
                sending.start()
                _copy(guest, client)
                sending.join()


def _user_of(client: socket.socket) -> int | None:
    """Who owns the other end of a loopback connection."""

    def as_listed(host: str, port: int) -> str:
        return f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"

    # Only while it is established: the kernel lists a closed socket as root's.
    wanted = [as_listed(*client.getpeername()), as_listed(*client.getsockname()), _ESTABLISHED]
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return next((int(row[7]) for row in rows if row[1:4] == wanted), None)


def _connect(qemu: QemuProcess, guest_port: int) -> socket.socket:
    with qemu.pausing:
        qemu.check()
        qemu.call("stop")
        if refusal := qemu.ask(f"hostfwd_add net tcp:{HOST}:0-:{guest_port}").strip():
            raise qemu.failure(f"QEMU cannot forward the guest's port {guest_port}: {refusal}")
        (port,) = _host_ports(qemu, listening=True)
        link = socket.create_connection((HOST, port))
        qemu.wait_until(lambda: port in _host_ports(qemu), "QEMU took no connection")
        qemu.ask(f"hostfwd_remove net tcp:{HOST}:{port}")
        # If QEMU took another's connection and not ours, then ours has now been reset.
        was_reset = link.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)
        if was_reset or _host_ports(qemu).count(port) != 1:
            _log.error("Another program has connected to the VM, which is therefore ended.")
            qemu.kill()
            return link
        qemu.call("cont")
    return link


def _host_ports(qemu: QemuProcess, listening: bool = False) -> list[int]:
    """The port on our side of each forwarded connection, or of each socket that waits for one."""
    rows = (line.split() for line in qemu.ask("info usernet").splitlines())
    return [
        int(row[3])
        for row in rows
        if row[2:3] == [HOST]
        and row[0].startswith("TCP[")
        and (row[0] == "TCP[HOST_FORWARD]") == listening
    ]


def _copy(source: socket.socket, target: socket.socket) -> None:
    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)
