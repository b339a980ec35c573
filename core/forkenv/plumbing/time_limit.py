"""A time limit on a user's function, which stays on the thread that called it."""

from __future__ import annotations

import contextlib
import ctypes
import signal
import threading
from collections.abc import Callable, Iterator

_TRY_AGAIN_S = 1.0


class _TimeIsUp(BaseException):
    """Not an `Exception`, so that a retry loop in the function does not swallow it."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `TimeoutError` from the block after `seconds`.

    On the main thread this also ends a blocking call. On any other, Python can only interrupt
    between two such calls.
    """
    finished, finishing = threading.Event(), threading.Lock()

    def watch(interrupt: Callable[[], object]) -> None:
        wait = seconds
        while not finished.wait(wait):
            with finishing:
                if not finished.is_set():
                    interrupt()
            wait = _TRY_AGAIN_S

    try:
        with _interrupter() as interrupt:
            watcher = threading.Thread(target=watch, args=[interrupt], daemon=True)
            watcher.start()
            try:
                yield
            finally:
                with finishing:
                    finished.set()
                watcher.join()
    except _TimeIsUp:
        finished.set()
        raise TimeoutError(f"it did not end within timeout_s = {seconds:g}") from None


@contextlib.contextmanager
def _interrupter() -> Iterator[Callable[[], object]]:
    """A function with which another thread raises `_TimeIsUp` in this one."""
    thread = threading.get_ident()
    if threading.current_thread() is not threading.main_thread() or not hasattr(signal, "SIGURG"):
        set_exception = ctypes.pythonapi.PyThreadState_SetAsyncExc
        yield lambda: set_exception(ctypes.c_ulong(thread), ctypes.py_object(_TimeIsUp))
        return

    def on_signal(*_: object) -> None:
        raise _TimeIsUp

    # SIGURG is ignored by default and hardly used, unlike SIGALRM, which the host may need.
    before = signal.signal(signal.SIGURG, on_signal)
    try:
        yield lambda: signal.pthread_kill(thread, signal.SIGURG)
    finally:
        signal.signal(signal.SIGURG, before or signal.SIG_DFL)
