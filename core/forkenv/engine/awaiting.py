"""How the blocking loop of `play` waits for an `async def` agent, and how it is cancelled."""

from __future__ import annotations

import inspect
import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from forkenv.plumbing.loop import LoopThread


class Cancelled(BaseException):
    """Ends `play` between two steps. Like Ctrl-C, it is not the agent's failure."""


class Awaiter:
    """For one episode. Coroutines run on `loop`, or else on a loop that starts with the first."""

    def __init__(self, loop: AbstractEventLoop | None = None) -> None:
        self._loop = loop
        self._own_loop: LoopThread | None = None
        self._lock = threading.Lock()
        self._cancelled = False
        self._pending: Future[Any] | None = None
        self._errands: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def result(self, value: Any, is_cleanup: bool = False) -> Any:
        """The value or, if it is awaitable, its result. A cleanup also runs after `cancel`."""
        if not inspect.isawaitable(value):
            return value
        import asyncio  # Here, because it is slow to import and most agents do without.

        with self._lock:
            pending = asyncio.run_coroutine_threadsafe(_awaited(value), self._event_loop())
            self._pending = pending
            if self._cancelled and not is_cleanup:
                pending.cancel()
        pending.add_done_callback(lambda _: self._errands.put(None))
        try:
            while errand := self._errands.get():
                errand()
        finally:
            with self._lock:
                self._pending = None
            pending.cancel()  # After Ctrl-C it would still be running.
            self._run_late_errands()
        if pending.cancelled():
            raise Cancelled
        return pending.result()

    def on_this_thread(self, function: Callable[[Any], None]) -> Callable[[Any], None]:
        """For a coroutine to call the driver through, since some drivers belong to one thread."""
        home = threading.current_thread()

        def call(argument: Any) -> None:
            done: Future[None] = Future()

            def errand() -> None:
                try:
                    function(argument)
                    done.set_result(None)
                except BaseException as error:
                    done.set_exception(error)

            with self._lock:
                hands_over = self._pending is not None and threading.current_thread() is not home
                if hands_over:
                    self._errands.put(errand)
            return done.result() if hands_over else function(argument)

        return call

    def cancel(self) -> None:
        """From another thread: stop the agent's coroutine, and let no further step begin."""
        with self._lock:
            self._cancelled = True
            if self._pending:
                self._pending.cancel()

    def check(self) -> None:
        if self._cancelled:
            raise Cancelled

    def close(self) -> None:
        if self._own_loop:
            self._own_loop.close()

    def _event_loop(self) -> AbstractEventLoop:
        if self._loop is None:
            from forkenv.plumbing.loop import LoopThread

            self._own_loop = LoopThread("forkenv-agent")
            self._loop = self._own_loop.loop
        return self._loop

    def _run_late_errands(self) -> None:
        while not self._errands.empty():
            if errand := self._errands.get():
                errand()


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable
