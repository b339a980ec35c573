"""A running desktop: its processes, screen and devices. `modal` serves this same class."""

from __future__ import annotations

import contextlib
import logging
import re
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import attrs
from Xlib import error

from forkenv import Between, DriverError, Forfeit, Frame, Input, Move, Settling
from forkenv.kit import Mount, ProcessWatch, Regex, Settler, Size, TimedInput
from forkenv_x11.input import Devices
from forkenv_x11.keymap import Keymap
from forkenv_x11.sandbox import home_in_a_machine, is_in_a_machine
from forkenv_x11.screen import Screen
from forkenv_x11.supervisor_client import SupervisorClient
from forkenv_x11.windows import TopWindow, Windows

SETTLE_TIMEOUT_S = 10.0
NOT_COVERED = ("what programs keep only in memory", "files that the state does not read")
_INPUT_READ_TIMEOUT_S = 10
_SERVER_EXIT_S = 5  # It closes its connections before it ends.
_START_REST_S = 0.1
_WINDOW_POLL_S = 0.05
_log = logging.getLogger(__name__)


@attrs.define(eq=False, kw_only=True)
class DesktopOptions:
    size: Size = (1280, 800)
    launch: tuple[str, ...] = ()
    """Shell text for each program, started in order after set-up."""
    wait_for: tuple[Regex, ...] = ()
    """Window titles that must be there before the episode starts."""
    env: dict[str, str] = attrs.field(factory=dict)
    display: str | None = None
    sandbox: bool = True
    network: bool = False
    mounts: tuple[Mount, ...] = ()
    quiet_ms: Annotated[float, Between(1, 10_000)] = 40.0
    """How long the desktop must be seen at rest each time that it is settled."""
    timer_ms: Annotated[float, Between(0, 60_000)] = 300.0
    """How long it must have rested since the last input or change: its programs' longest timer."""
    start_timeout_s: Annotated[float, Between(0.1, 3600)] = 30.0

    @property
    def is_sandboxed(self) -> bool:
        return self.sandbox and not self.display and not is_in_a_machine()


class Desktop:
    """Construct it, `start` it, and `close` it whether or not it started."""

    def __init__(
        self,
        options: DesktopOptions,
        vnc: tuple[socket.socket, str] | None = None,
        home: Path | None = None,
    ) -> None:
        self._options, self._vnc = options, vnc
        self._cleanup = contextlib.ExitStack()
        self._has_launched = False
        self._is_reacting = False
        """Whether the agent has given input since the desktop was last seen settled."""
        if is_in_a_machine() and not options.display:
            home = self._cleanup.enter_context(home_in_a_machine(options.mounts))
        self.supervisor = SupervisorClient(
            display=options.display,
            sandboxed=options.is_sandboxed,
            network=options.network,
            mounts=options.mounts,
            variables=options.env,
            home=home,
            viewers=vnc[0] if vnc else None,
        )
        self._cleanup.callback(self.supervisor.close)

    def start(self) -> None:
        options = self._options
        self._x = self.supervisor.connect(options.display, options.size, options.start_timeout_s)
        self._cleanup.callback(self._x.close)
        self.windows = Windows(self._x)
        self.screen = Screen(self._x)
        self._cleanup.callback(self.screen.close)
        # A screen of its own, so that taking frames and settling do not use up each other's damage.
        watched = Screen(self._x)
        self._cleanup.callback(watched.close)
        work = ProcessWatch(self.supervisor.pids)
        self._settler = Settler(
            watched.painted, work, options.quiet_ms / 1000, options.timer_ms / 1000
        )
        self._keymap = Keymap(self._x, not options.display, self.await_input_read)
        self._devices = Devices(self._x, self._keymap)
        self._input = TimedInput(self._devices.send, self._settler)
        if options.display:
            self._cleanup.callback(self._leave_as_found)
        if self._vnc:
            self.supervisor.serve_vnc(*self._vnc)

    def launch(self) -> None:
        """Start the manifest's programs. Set-up goes between `start` and this."""
        with self.explained():
            self._launch(time.monotonic() + self._options.start_timeout_s)
        self._has_launched = True

    def send(self, action: Input, hurried: bool = False) -> None:
        with self.explained():
            if self._has_launched and not self._is_reacting:
                self._x.sync()  # A server that has gone before the input is not the agent's doing.
                self._is_reacting = True
            self._input.perform(action, hurried)

    def await_input_read(self) -> None:
        """Wait until programs have dealt with the input so far, but not for their timers."""
        with self.explained():
            self._x.sync()
            if not self._settler.await_rest(self._options.quiet_ms / 1000, _INPUT_READ_TIMEOUT_S):
                _log.warning("The desktop does not rest, and may not have read all its input.")

    def frame(self) -> Frame:
        with self.explained():
            return self.screen.frame()

    def top_windows(self) -> list[TopWindow]:
        with self.explained():
            return self.windows.on_top()

    def settle(self, timeout: float, patient: bool) -> Settling:
        self._input.timing.end_step()
        with self.explained():
            settling = Settling(*self._settler.settle(timeout, patient))
        self.check_servers()
        self._is_reacting = False
        return settling

    def check_servers(self, wait_s: float = 0) -> None:
        """Raise `Forfeit` if one was killed while the desktop reacted to the agent's input."""
        if self._is_reacting and (name := self.supervisor.killed_server(wait_s)):
            raise Forfeit(f"the desktop's {name} was killed", reason="broke_world") from None

    def close(self) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except error.ConnectionClosedError as cause:
            self.check_servers(_SERVER_EXIT_S)
            message = f"the X server has gone. {self.supervisor.server_output()}"
            raise DriverError(message.strip()) from cause

    def _launch(self, deadline: float) -> None:
        programs: dict[int, str] = {}

        def check_programs() -> None:
            for pid, command in programs.items():
                status, output = self.supervisor.status(pid)
                if status:
                    raise DriverError(f"launch: {command!r} ended with status {status}: {output}")

        # One at a time, so that the windows always stack in the same order.
        for command in self._options.launch:
            each_s = self._options.start_timeout_s / 3 / len(self._options.launch)
            programs[self.supervisor.launch(command)] = command
            self._settler.await_rest(_START_REST_S, each_s)
            check_programs()
        for pattern in self._options.wait_for:
            while not any(re.search(pattern, title) for title in self.windows.titles()):
                check_programs()
                if time.monotonic() > deadline:
                    titles = self.windows.titles()
                    raise DriverError(
                        f"wait_for: no window matches {pattern!r}; there are {titles}"
                    )
                time.sleep(_WINDOW_POLL_S)
        if not self._options.display and not self.windows.have_a_manager():
            self._point_at_newest_window()

    def _point_at_newest_window(self) -> None:
        """Without a window manager, keys go to the window under the pointer."""
        if windows := self.windows.on_top():
            (left, top, width, height), (right, bottom) = windows[0].box, self.screen.size
            x = (max(left, 0) + min(left + width, right)) // 2
            y = (max(top, 0) + min(top + height, bottom)) // 2
            self.send(Input((Move(x, y),)))

    def _leave_as_found(self) -> None:
        with contextlib.suppress(error.ConnectionClosedError):
            self._x.recover()
            self._devices.release_all()
            self._x.sync()
            time.sleep(self._options.quiet_ms / 1000)  # For programs to read the last keys.
            self._keymap.restore()
            self._x.sync()
