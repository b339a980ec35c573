"""Calls between two processes, over pipes or a socket. Nothing is pickled.

A value is anything that JSON holds, with bytes allowed anywhere in it. This file uses only the
standard library and imports nothing of ours, so its source can be sent into a guest.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import struct
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

Handlers = Mapping[str, Callable[..., Any]]

DEFAULT_LIMIT = 1 << 30
_LENGTH = struct.Struct(">I")
_MARK_BYTES = 16
_READ_AT_ONCE = 1 << 20


class RpcError(Exception):
    """A call has no answer, or its answer is an error."""


class Disconnected(RpcError):
    """The other side has closed the channel, or has ended."""


class NoReply(RpcError):
    """The time ran out. The channel is out of step from here on, so close it."""


class BadMessage(RpcError):
    """What arrived is malformed, or larger than the limit."""


class RemoteError(RpcError):
    """The handler raised. `kinds` names the exception's class and then its bases."""

    def __init__(self, message: str, kinds: tuple[str, ...] = ("Exception",)) -> None:
        super().__init__(message)
        self.kinds = kinds


def pack(value: Any) -> bytes:
    """A value as one message: a random mark, the length of its JSON, the JSON, and its bytes."""
    # Bytes are written as {mark: [start, length]}. No key of the value can guess the mark.
    mark = os.urandom(_MARK_BYTES // 2).hex()
    attachments: list[bytes] = []
    attached = 0

    def attach(item: Any) -> Any:
        nonlocal attached
        if not isinstance(item, (bytes, bytearray, memoryview)):
            raise TypeError(f"a {type(item).__name__} cannot be sent")
        attachments.append(bytes(item))
        start, attached = attached, attached + len(attachments[-1])
        return {mark: [start, attached - start]}

    text = json.dumps(value, default=attach, separators=(",", ":")).encode()
    return b"".join([mark.encode(), _LENGTH.pack(len(text)), text, *attachments])


def unpack(message: bytes) -> Any:
    """The value that `pack` was given, with lists for tuples. Raises `BadMessage`."""
    text_start = _MARK_BYTES + _LENGTH.size
    try:
        mark = message[:_MARK_BYTES].decode()
        text_end = position = text_start + _LENGTH.unpack_from(message, _MARK_BYTES)[0]

        def detach(table: dict[str, Any]) -> Any:
            nonlocal position
            if mark not in table:
                return table
            start, length = table[mark]
            # Each byte is handed out once, so that a small message cannot become a huge value.
            if text_end + start != position or not 0 <= length <= len(message) - position:
                raise ValueError("its bytes are not where it says")
            position += length
            return message[position - length : position]

        return json.loads(message[text_start:text_end], object_hook=detach)
    except (ValueError, TypeError, RecursionError, struct.error) as error:
        raise BadMessage(f"a malformed message ({error})") from None


class Channel:
    """Messages over two descriptors, or one that works both ways. The caller closes them.

    It reads no further than the message that it was asked for, so `select` works on it.
    """

    def __init__(self, reader: int, writer: int | None = None, limit: int = DEFAULT_LIMIT) -> None:
        self._reader = reader
        self._writer = reader if writer is None else writer
        self._limit = limit
        self._sending = threading.Lock()
        os.set_blocking(self._writer, False)  # So that a send, too, can time out.

    def fileno(self) -> int:
        return self._reader

    def send(self, value: Any, timeout: float | None = None) -> None:
        message = pack(value)
        if len(message) > self._limit:
            raise BadMessage(f"a message of {len(message)} bytes; the limit is {self._limit}")
        deadline = _deadline(timeout)
        unsent = memoryview(_LENGTH.pack(len(message)) + message)
        with self._sending:
            while unsent:
                try:
                    unsent = unsent[os.write(self._writer, unsent) :]
                except BlockingIOError:
                    _wait(self._writer, select.POLLOUT, deadline)
                except ConnectionError:
                    raise Disconnected("the other side has ended") from None

    def receive(self, timeout: float | None = None) -> Any:
        deadline = _deadline(timeout)
        (length,) = _LENGTH.unpack(self._read(_LENGTH.size, deadline))
        if length > self._limit:
            raise BadMessage(f"a message of {length} bytes; the limit is {self._limit}")
        return unpack(self._read(length, deadline))

    def _read(self, count: int, deadline: float | None) -> bytes:
        parts = []
        while count:
            _wait(self._reader, select.POLLIN, deadline)
            try:
                part = os.read(self._reader, min(count, _READ_AT_ONCE))
            except BlockingIOError:
                continue
            except ConnectionError:
                part = b""
            if not part:
                raise Disconnected("the other side has ended")
            parts.append(part)
            count -= len(part)
        return b"".join(parts)


def request(name: str, *arguments: Any) -> dict[str, Any]:
    """A call as a value. With `answer` and `result_of`, it works over any transport."""
    return {"call": name, "arguments": arguments}


def answer(handlers: Handlers, call: Mapping[str, Any]) -> dict[str, Any]:
    """Run a request. What the handler returns or raises is the reply."""
    try:
        return {"value": handlers[call["call"]](*call["arguments"])}
    except Exception as error:
        failure = {"message": str(error), "kinds": [kind.__name__ for kind in type(error).__mro__]}
        if isinstance(error, OSError) and error.errno:
            file = None if error.filename is None else str(error.filename)
            return {"error": {**failure, "os": [error.errno, error.strerror, file]}}
        return {"error": failure}


def result_of(reply: Any) -> Any:
    """A reply's value. An `OSError` or a `TimeoutError` is raised as such, else `RemoteError`."""
    failure: Exception
    try:
        if "error" not in reply:
            return reply["value"]
        error = reply["error"]
        message, kinds = str(error["message"]), tuple(map(str, error["kinds"]))
        if "os" in error:
            failure = OSError(*error["os"])
        elif kinds[0] in ("TimeoutError", "FileNotFoundError"):
            failure = (TimeoutError if kinds[0] == "TimeoutError" else FileNotFoundError)(message)
        else:
            failure = RemoteError(message, kinds)
    except (TypeError, LookupError):
        raise BadMessage("a message that is not a reply") from None
    raise failure


class Peer:
    """One end of a channel. While it waits for a reply, it answers the other end's calls."""

    def __init__(self, channel: Channel, handlers: Handlers | None = None) -> None:
        self.channel = channel
        self.handlers = dict(handlers or {})
        self._calling = threading.RLock()

    def call(self, name: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Call a handler of the other end. `timeout` leaves out the time of our own handlers."""
        with self._calling:
            deadline = _deadline(timeout)
            self.channel.send(request(name, *arguments), timeout)
            while _is_request(message := self.channel.receive(_left(deadline))):
                timeout = _left(deadline)
                self.channel.send(answer(self.handlers, message), timeout)
                deadline = _deadline(timeout)
            return result_of(message)

    def serve_one(self, timeout: float | None = None) -> None:
        """Wait for one call, and answer it."""
        message = self.channel.receive(timeout)
        if not _is_request(message):
            raise BadMessage("a reply to no call")
        self.channel.send(answer(self.handlers, message))

    def serve(self) -> None:
        """Answer calls until the other end goes away."""
        with contextlib.suppress(Disconnected):
            while True:
                self.serve_one()


def _is_request(message: Any) -> bool:
    return isinstance(message, dict) and "call" in message


def _deadline(timeout: float | None) -> float | None:
    return None if timeout is None else time.monotonic() + timeout


def _left(deadline: float | None) -> float | None:
    return None if deadline is None else max(0.0, deadline - time.monotonic())


def _wait(descriptor: int, event: int, deadline: float | None) -> None:
    waiting = select.poll()
    waiting.register(descriptor, event)
    left = _left(deadline)
    if not waiting.poll(None if left is None else min(left * 1000, 2**31 - 1)):
        raise NoReply("no answer came in time")
