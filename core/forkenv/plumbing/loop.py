"""An asyncio loop on its own thread, for drivers whose library is asynchronous."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from forkenv.plumbing.descriptors import keep_from_forks

T = TypeVar("T")


class _Loop(asyncio.SelectorEventLoop):
    """Keeps the pipes of a library's subprocesses out of forked copies of this process."""

    async def connect_read_pipe(self, protocol_factory: Any, pipe: Any) -> Any:
        keep_from_forks(pipe)
        return await super().connect_read_pipe(protocol_factory, pipe)

    async def connect_write_pipe(self, protocol_factory: Any, pipe: Any) -> Any:
        keep_from_forks(pipe)
        return await super().connect_write_pipe(protocol_factory, pipe)


class LoopThread:
    """Runs coroutines for synchronous hooks, whether or not the caller has a loop of its own.

    The loop keeps serving sockets between calls, while the agent thinks.
    """

    def __init__(self, name: str) -> None:
        self.loop: asyncio.AbstractEventLoop = _Loop()
        self._stopping = asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name=name, daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T], timeout: float | None = None) -> T:
        """Wait for a coroutine's result. A time-out or Ctrl-C cancels it."""
        future = asyncio.run_coroutine_threadsafe(coroutine, self.loop)
        try:
            return future.result(timeout)
        finally:
            future.cancel()

    def close(self) -> None:
        """Cancel what is left and end the thread. Safe twice."""
        if self._thread.is_alive():
            self.loop.call_soon_threadsafe(self._stopping.set)
            self._thread.join()

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self.loop) as runner:
            runner.run(self._stopping.wait())
