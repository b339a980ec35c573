"""A running desktop: its session, screen and devices. `modal` serves this same class."""

from __future__ import annotations

import contextlib
import re
import socket
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import attrs
from Xlib import X, Xatom, error

from forkenv import Between, DriverError, Frame, Input, Move
from forkenv.kit import Regex, Size
from forkenv_x11.input import Devices
from forkenv_x11.keymap import Keymap
from forkenv_x11.sandbox import Mount
from forkenv_x11.screen import Screen
from forkenv_x11.session import Session

_BARRIER_TIMEOUT_S = 30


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
    start_timeout_s: Annotated[float, Between(0.1, 3600)] = 30.0

    @property
    def is_sandboxed(self) -> bool:
        return self.sandbox and not self.display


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
        self.session = Session(
            display=options.display,
            sandboxed=options.is_sandboxed,
            network=options.network,
            mounts=options.mounts,
            variables=options.env,
            home=home,
            viewers=vnc[0] if vnc else None,
        )
        self._cleanup.callback(self.session.close)

    def start(self) -> None:
        options = self._options
        self._x = self.session.connect(options.display, options.size, options.start_timeout_s)
        self._cleanup.callback(self._x.close)
        self.screen = Screen(self._x)
        self._cleanup.callback(self.screen.close)
        self._keymap = Keymap(self._x, not options.display, lambda: self.settle(_BARRIER_TIMEOUT_S))
        self._devices = Devices(self._x, self._keymap)
        if options.display:
            self._cleanup.callback(self._leave_as_found)
        if self._vnc:
            self.session.serve_vnc(*self._vnc)

    def launch(self) -> None:
        """Start the manifest's programs. Set-up goes between `start` and this."""
        with self.explained():
            self._launch(time.monotonic() + self._options.start_timeout_s)

    def send(self, action: Input) -> None:
        with self.explained():
            self._devices.send(action)

    def frame(self) -> Frame:
        with self.explained():
            return self.screen.frame()

    def settle(self, timeout: float) -> bool:
        """Wait until nothing was drawn for `quiet_ms` and no program has work left.

        A program that is starved of the processor draws nothing either, hence the second test.
        """
        last_drawn = time.monotonic()
        deadline, was_idle = last_drawn + timeout, False
        with self.explained():
            while time.monotonic() < deadline:
                if not self.screen.stays_unchanged(self._options.quiet_ms / 2000):
                    last_drawn, was_idle = time.monotonic(), False
                elif self.session.call("is_busy"):
                    was_idle = False
                elif was_idle:
                    return True
                else:
                    was_idle = True
        # Something computes without end; the picture counts if it has long stood still.
        return time.monotonic() - last_drawn > timeout / 2

    def close(self) -> None:
        self._cleanup.close()

    @contextlib.contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except error.ConnectionClosedError as cause:
            message = f"the X server has gone. {self.session.server_output()}"
            raise DriverError(message.strip()) from cause

    def _launch(self, deadline: float) -> None:
        programs: dict[int, str] = {}

        def check_programs() -> None:
            for pid, command in programs.items():
                status, output = self.session.call("status", pid)
                if status:
                    raise DriverError(f"launch: {command!r} ended with status {status}: {output}")

        # One at a time, so that the windows always stack in the same order.
        for command in self._options.launch:
            programs[self.session.call("launch", ["/bin/bash", "-c", command])] = command
            self.settle(self._options.start_timeout_s / 3 / len(self._options.launch))
            check_programs()
        for pattern in self._options.wait_for:
            while not any(re.search(pattern, title) for title in self._titles(self._x.root)):
                check_programs()
                if time.monotonic() > deadline:
                    titles = list(self._titles(self._x.root))
                    raise DriverError(
                        f"wait_for: no window matches {pattern!r}; there are {titles}"
                    )
                self.screen.stays_unchanged(0.1)
        if not self._options.display:
            self._point_at_newest_window()

    def _point_at_newest_window(self) -> None:
        """Without a window manager, keys go to the window under the pointer."""
        if self._x.root.get_attributes().all_event_masks & X.SubstructureRedirectMask:
            return
        for window in self._visible(self._x.root)[-1:]:
            box, (width, height) = window.get_geometry(), self.screen.size
            x = (max(box.x, 0) + min(box.x + box.width, width)) // 2
            y = (max(box.y, 0) + min(box.y + box.height, height)) // 2
            self._devices.send(Input((Move(x, y),)))

    def _titles(self, parent: Any) -> Iterator[str]:
        names = self._x.display.get_atom("_NET_WM_NAME"), Xatom.WM_NAME
        with contextlib.suppress(error.BadWindow):  # It closed while we looked.
            for window in self._visible(parent):
                found = filter(
                    None, (window.get_full_property(n, X.AnyPropertyType) for n in names)
                )
                yield from (bytes(title.value).decode(errors="replace") for title in found)
                yield from self._titles(window)

    def _visible(self, parent: Any) -> list[Any]:
        children = parent.query_tree().children
        return [child for child in children if child.get_attributes().map_state == X.IsViewable]

    def _leave_as_found(self) -> None:
        with contextlib.suppress(error.ConnectionClosedError):
            self._x.recover()
            self._devices.release_all()
            self.screen.stays_unchanged(self._options.quiet_ms / 1000)
            self._keymap.give_back()
            self._x.sync()
