"""The WebSocket `/ws`: a session for each connection, within a limit, until it is abandoned."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from forkenv_openenv.catalogue import Catalogue
from forkenv_openenv.client_env import ClientEnv, error_message

OnItsThread = Callable[..., Awaitable[Any]]

# A client that closes a session and opens the next at once must not find the old one in its way.
_WAIT_FOR_A_SLOT_S = 2
_MOST_WAITING_MESSAGES = 16


class AtCapacity(Exception):
    """Every session is taken."""


class Connections:
    def __init__(self, catalogue: Catalogue, limit: int, idle_s: float, corrections: int) -> None:
        self._corrections = corrections
        self._catalogue = catalogue
        self._limit = limit
        self._idle_s = idle_s
        self._slots = asyncio.Semaphore(limit)
        self._sockets: set[web.WebSocketResponse] = set()

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator[tuple[ClientEnv, OnItsThread]]:
        """A session has one thread for life: drivers are blocking, and some belong to a thread."""
        try:
            await asyncio.wait_for(self._slots.acquire(), _WAIT_FOR_A_SLOT_S)
        except TimeoutError:
            raise AtCapacity(
                f"the server is at capacity: all {self._limit} sessions are taken"
            ) from None
        client = ClientEnv(self._catalogue, self._corrections)
        thread = ThreadPoolExecutor(1, "forkenv-session")
        on_its_thread = functools.partial(asyncio.get_running_loop().run_in_executor, thread)
        try:
            yield client, on_its_thread
        finally:
            closed = on_its_thread(client.close)
            closed.add_done_callback(lambda _: self._slots.release())
            thread.shutdown(wait=False)
            await asyncio.shield(closed)

    async def serve(self, request: web.Request) -> web.WebSocketResponse:
        socket = web.WebSocketResponse(compress=False)  # Deflating a PNG only costs time.
        await socket.prepare(request)
        self._sockets.add(socket)
        try:
            async with self.open() as (client, on_its_thread):
                await self._converse(socket, client, on_its_thread)
        except AtCapacity as full:
            counts = {"active_sessions": self._limit, "max_sessions": self._limit}
            with contextlib.suppress(ConnectionError):
                await socket.send_json(error_message("CAPACITY_REACHED", str(full), **counts))
        finally:
            self._sockets.discard(socket)
            await socket.close()
        return socket

    async def close_all(self, _: web.Application) -> None:
        closing = [socket.close(code=WSCloseCode.GOING_AWAY) for socket in self._sockets]
        await asyncio.gather(*closing)

    async def _converse(
        self, socket: web.WebSocketResponse, client: ClientEnv, on_its_thread: OnItsThread
    ) -> None:
        # The client's pings are answered only while we read, so we read during a long step too.
        inbox: asyncio.Queue[str | bytes | None] = asyncio.Queue(_MOST_WAITING_MESSAGES)
        reading = asyncio.create_task(_read(socket, inbox))
        try:
            with contextlib.suppress(ConnectionError):  # The client left before its reply.
                while (text := await self._next(socket, inbox)) is not None:
                    reply = await on_its_thread(client.answer, text)
                    if reply is None:
                        break
                    await socket.send_str(reply)
        finally:
            reading.cancel()

    async def _next(
        self, socket: web.WebSocketResponse, inbox: asyncio.Queue[str | bytes | None]
    ) -> str | bytes | None:
        try:
            async with asyncio.timeout(self._idle_s):
                return await inbox.get()
        except TimeoutError:
            words = f"the session was closed after {self._idle_s:g} s without a message"
            await socket.send_json(error_message("SESSION_ERROR", words))
            return None


async def _read(socket: web.WebSocketResponse, inbox: asyncio.Queue[str | bytes | None]) -> None:
    with contextlib.suppress(ConnectionError):  # It could not answer a ping.
        async for message in socket:
            if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                await inbox.put(message.data)
    await inbox.put(None)
