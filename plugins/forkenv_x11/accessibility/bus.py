"""A D-Bus of the desktop's own, on which its programs describe their windows through AT-SPI.

This uses dbus-fast, where the rest of forkenv uses dbus-next, because an outline takes thousands of
calls. Reading LibreOffice Calc's costs us 0.14 s of processor time with it, and 0.69 s with
dbus-next. For a small Qt form, the times are 10 and 47 ms.
"""

from __future__ import annotations

import asyncio
import os
import shutil
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from dbus_fast import Message, MessageType
from dbus_fast.aio import MessageBus
from dbus_fast.auth import UID_NOT_SPECIFIED, AuthExternal

from forkenv import RequirementError
from forkenv_x11.supervisor_client import SupervisorClient

_CONFIGURATION = Path("/usr/share/defaults/at-spi2/accessibility.conf")
_SOCKET = ".accessibility-bus"
_PREFIX = "org.a11y.atspi."
# dbus-fast drops the connection if the socket's buffer fills, which takes about 200 calls.
_MOST_CALLS_AT_ONCE = 96


class Ref(NamedTuple):
    """An accessible object: its program's name on the bus, and its path there."""

    program: str
    path: str


DESKTOP = Ref("org.a11y.atspi.Registry", "/org/a11y/atspi/accessible/root")


def require_at_spi() -> None:
    if not (_CONFIGURATION.exists() and shutil.which("dbus-daemon")):
        raise RequirementError("accessibility needs AT-SPI: apt install at-spi2-core dbus-daemon")


def start_daemon(supervisor: SupervisorClient, timeout: float) -> str:
    """Start the bus, and return its address. Programs that start from now on will join it."""
    address = f"unix:path={quote(str(supervisor.tmp_inside / _SOCKET))}"
    # The registry, which the daemon starts when it is first needed, finds the bus by this too.
    supervisor.set_variables({"AT_SPI_BUS_ADDRESS": address})
    command = ["dbus-daemon", "--nofork", f"--config-file={_CONFIGURATION}", f"--address={address}"]
    supervisor.start_server(command, "--print-address", timeout)
    # Qt 5 offers no tree unless it has a session bus. This one starts no other service.
    supervisor.set_default_variables(
        {"QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1", "DBUS_SESSION_BUS_ADDRESS": address}
    )
    return address


class Bus:
    """Its calls give None when the object is gone or lacks the method, both of which are usual."""

    def __init__(self, connection: MessageBus) -> None:
        self._connection = connection
        self._room = asyncio.Semaphore(_MOST_CALLS_AT_ONCE)

    @classmethod
    async def connect(cls, supervisor: SupervisorClient) -> Bus:
        # Through the folder's descriptor, since a socket's path may hold only 107 bytes.
        folder = os.open(supervisor.tmp_outside, os.O_PATH)
        try:
            address = f"unix:path=/proc/self/fd/{folder}/{_SOCKET}"
            # The sandbox knows us by another user id, so the kernel is left to say who we are.
            return cls(await MessageBus(address, auth=AuthExternal(UID_NOT_SPECIFIED)).connect())
        finally:
            os.close(folder)

    async def call(self, ref: Ref, method: str, signature: str = "", *arguments: Any) -> Any:
        """`method` names its interface too, as in "Text.GetText"."""
        interface, _, member = method.partition(".")
        return await self._send(ref, _PREFIX + interface, member, signature, list(arguments))

    async def get(self, ref: Ref, name: str) -> Any:
        """A property, such as "Accessible.Name"."""
        interface, _, member = name.partition(".")
        body = [_PREFIX + interface, member]
        variant = await self._send(ref, "org.freedesktop.DBus.Properties", "Get", "ss", body)
        return variant.value if variant else None

    async def find(self, ref: Ref, method: str, signature: str, *arguments: Any) -> Ref | None:
        """Call a method that returns an object."""
        found = await self.call(ref, method, signature, *arguments)
        return Ref(*found) if found and not found[1].endswith("/null") else None

    async def close(self) -> None:
        if self._connection.connected:
            self._connection.disconnect()
            await self._connection.wait_for_disconnect()  # type: ignore[no-untyped-call]

    async def _send(
        self, ref: Ref, interface: str, member: str, signature: str, body: list[Any]
    ) -> Any:
        message = Message(ref.program, ref.path, interface, member, signature=signature, body=body)
        async with self._room:
            reply = await self._connection.call(message)
        has_value = reply.message_type is MessageType.METHOD_RETURN and reply.body
        return reply.body[0] if has_value else None
