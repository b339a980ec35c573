"""Frames from QEMU's D-Bus display, which pushes each changed rectangle as it is drawn."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable

import attrs
from dbus_next.constants import MessageType
from dbus_next.message import Message

from forkenv import Frame
from forkenv.kit import FrameBuffer
from forkenv_qemu.display.dbus_peer import Peer
from forkenv_qemu.display.screendump import Screendump
from forkenv_qemu.process.monitor import QemuProcess

_QEMU = "org.qemu"
_CONSOLE_PATH, _CONSOLE = "/org/qemu/Display1/Console_0", "org.qemu.Display1.Console"
# From pixman's 32-bit formats to Pillow's layouts. The alpha forms differ in one masked field.
_LAYOUTS = {0x20020888: "BGRX", 0x20030888: "RGBX", 0x20080888: "XRGB", 0x20090888: "XBGR"}
_ALPHA_BITS = 0xF000
_PLACEHOLDER_SIZE = (640, 480)


@attrs.frozen
class _Rectangle:
    region: tuple[int, int, int, int]
    pixels: bytes
    stride: int
    layout: str

    def paint(self, buffer: FrameBuffer) -> None:
        x, y, width, height = self.region
        # One that does not fit is of a new resolution, whose whole screen is still to come.
        if width and height and x + width <= buffer.size[0] and y + height <= buffer.size[1]:
            buffer.update(self.region, self.pixels, self.stride, self.layout)


class DbusDisplay:
    """Two connections: the console's, which tells its size, and the listener's, with the pixels."""

    def __init__(self, qemu: QemuProcess, screendump: Screendump) -> None:
        self._qemu = qemu
        self._screendump = screendump
        self._open = contextlib.ExitStack()
        self._changed = threading.Condition()
        self._buffer = FrameBuffer((0, 0))
        self._console_size: dict[str, int] = {}
        self._shown_size = (0, 0)
        self._since_dump: list[_Rectangle] | None = None
        self._unanswered = 0
        self._ended = False

    def connect(self) -> None:
        try:
            self._register()
        except (OSError, EOFError) as error:
            raise self._qemu.failure(f"no D-Bus display: {error!r}", lost=True) from None
        # On threads, because QEMU queues without limit whatever is not read.
        for peer in (self._console, self._listener):
            reader = threading.Thread(None, self._read, "forkenv-qemu-display", [peer], daemon=True)
            reader.start()
            self._open.callback(reader.join)
            self._open.callback(peer.hang_up)
        self._await(lambda: self._buffer.size != (0, 0))
        # A VGA card draws only when asked, so this may be QEMU's "not initialized" notice.
        if self._buffer.size == _PLACEHOLDER_SIZE:
            self._start_over()
        self.frame()

    def frame(self) -> Frame:
        self._check()
        if self._is_outdated():
            self.catch_up()
            if self._is_outdated():
                self._start_over()
        with self._changed:
            frame = self._buffer.frame()
        self._shown_size = frame.size
        return frame

    def size(self) -> tuple[int, int]:
        """That of the last frame, in whose pixels an agent points."""
        return self._shown_size

    def catch_up(self) -> None:
        """Wait for all that QEMU has queued: the answers to these two calls come after it."""
        with self._changed:
            self._unanswered += 2
        properties = (_CONSOLE_PATH, "org.freedesktop.DBus.Properties", "GetAll")
        with contextlib.suppress(OSError):  # The readers report the end.
            self._console.send(Message(_QEMU, *properties, signature="s", body=[_CONSOLE]))
            self._listener.send(Message(_QEMU, "/", "org.freedesktop.DBus.Peer", "Ping"))
        self._await(lambda: not self._unanswered)

    def close(self) -> None:
        self._open.close()

    def _is_outdated(self) -> bool:
        width, height = self._buffer.size
        known = self._console_size
        return (known.get("Width", width), known.get("Height", height)) != (width, height)

    def _start_over(self) -> None:
        """On entering a text mode QEMU sends no whole screen, so one is taken by screendump."""
        self._since_dump = []
        dump = self._screendump.frame()
        self.catch_up()
        buffer = FrameBuffer(dump.size)
        buffer.update((0, 0, *dump.size), dump.image().tobytes(), 3 * dump.size[0], "RGB")
        with self._changed:
            for rectangle in self._since_dump:
                rectangle.paint(buffer)
            self._buffer, self._since_dump = buffer, None

    def _register(self) -> None:
        self._console, theirs = self._pair()
        with theirs:
            self._qemu.hand_over("display", theirs.fileno())
        self._qemu.call("add_client", {"protocol": "@dbus-display", "fdname": "display"})
        self._console.authenticate()
        self._listener, theirs = self._pair()
        with theirs:
            call = (_QEMU, _CONSOLE_PATH, _CONSOLE, "RegisterListener")
            self._console.send(Message(*call, signature="h", body=[0], unix_fds=[theirs.fileno()]))
        while not (reply := self._console.receive()).reply_serial:
            pass
        if reply.message_type is MessageType.ERROR:
            raise ConnectionError(*reply.body)
        self._listener.authenticate()  # QEMU answers nothing else until this is done.

    def _pair(self) -> tuple[Peer, socket.socket]:
        ours, theirs = socket.socketpair()
        ours.settimeout(self._qemu.timeout)
        peer = self._open.enter_context(contextlib.closing(Peer(ours)))
        return peer, self._open.enter_context(theirs)

    def _read(self, peer: Peer) -> None:
        try:
            for message in peer.messages():
                with self._changed:
                    self._take(message)
                    self._changed.notify_all()
                if message.member == "GetAll":  # The listener has no optional interface.
                    peer.send(Message.new_method_return(message, "a{sv}", [{}]))
                elif message.message_type is MessageType.METHOD_CALL:
                    peer.send(Message.new_method_return(message))
        except (OSError, EOFError):
            pass  # The next use of the display reports it, with what QEMU said.
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify_all()

    def _take(self, message: Message) -> None:
        if message.reply_serial:
            self._unanswered -= 1
        if message.member in ("Scanout", "Update"):
            *region, stride, pixel_format, pixels = message.body
            x, y, width, height = region if message.member == "Update" else (0, 0, *region)
            if message.member == "Scanout":
                self._buffer = FrameBuffer((width, height))
            layout = _LAYOUTS[pixel_format & ~_ALPHA_BITS]
            rectangle = _Rectangle((x, y, width, height), pixels, stride, layout)
            rectangle.paint(self._buffer)
            if self._since_dump is not None:
                self._since_dump.append(rectangle)
            return
        # The console's properties, in the answer to GetAll or in the signal of a change.
        for properties in (part for part in message.body if isinstance(part, dict)):
            for name in properties.keys() & {"Width", "Height"}:
                self._console_size[name] = properties[name].value

    def _await(self, condition: Callable[[], bool]) -> None:
        timeout = self._qemu.timeout
        with self._changed:
            in_time = self._changed.wait_for(lambda: self._ended or condition(), timeout)
        self._check()
        if not in_time:
            raise self._qemu.failure(f"the D-Bus display was silent for {timeout:g} s")

    def _check(self) -> None:
        self._qemu.check()
        if self._ended:
            raise self._qemu.failure("the D-Bus display ended", lost=True)
