"""The `modal` driver.

It has no `snapshot_restore`. Modal's filesystem snapshots bring back no running program. Taking a
memory snapshot ends the sandbox, it expires after 7 days, and the SDK offers it only through
private calls.
"""

from __future__ import annotations

import logging
import secrets
import sys
import time
from contextlib import AbstractContextManager
from typing import Any

import attrs
import modal
from websockets.sync.client import ClientConnection

from forkenv import (
    CommandResult,
    DriverError,
    Input,
    Observation,
    RequirementError,
    Settling,
    Setup,
    Task,
    Traits,
    hookimpl,
)
from forkenv.kit import hide
from forkenv_modal import wire
from forkenv_modal.image import SetupCache, build_image
from forkenv_modal.link import Link
from forkenv_modal.options import ModalOptions
from forkenv_modal.pixels import Receiver, Update
from forkenv_modal.sandbox import Sandbox, modal_errors, require_credentials
from forkenv_modal.vnc import ViewerPort
from forkenv_x11.desktop import NOT_COVERED, SETTLE_TIMEOUT_S

log = logging.getLogger(__name__)

# The frame that came with an action serves the `observe` that follows at once, and no later one.
_FRESH_S = 0.01


@attrs.define(eq=False, kw_only=True)
class Modal(ModalOptions):
    """The `x11` desktop in a Modal sandbox, which is new at each reset."""

    vnc_password: str = attrs.field(
        init=False, factory=lambda: secrets.token_urlsafe(6), repr=False
    )
    _viewers: ViewerPort | None = attrs.field(init=False, default=None)
    _built: tuple[modal.App, modal.Image] | None = attrs.field(init=False, default=None)
    _sandbox: Sandbox | None = attrs.field(init=False, default=None)
    _pixels: Receiver = attrs.field(init=False)
    _fresh_until: float = attrs.field(init=False, default=0.0)

    @hookimpl
    def capabilities(self) -> set[str]:
        # Not "snapshot_restore": Modal's snapshots bring back files, but no running program.
        return {"visual_observation", "pointer_action", "keyboard_action", "shell"}

    @hookimpl
    def traits(self, machine: str = "local") -> Traits:
        # Here and not in `preflight`, which a machine with an image of its own runs only inside.
        if machine != "local":
            raise RequirementError(
                f'the desktop runs at Modal, which the machine "{machine}" can neither reach nor'
                ' save. Set machine = "local", or use the driver "x11".'
            )
        return Traits(
            modalities=("screen",),
            restore=None if self.network else "replay",
            side_effects="the sandbox has network access" if self.network else None,
            settle_timeout_s=SETTLE_TIMEOUT_S,
            not_covered=NOT_COVERED,
            any_thread=True,
        )

    @hookimpl
    def preflight(self) -> None:
        require_credentials()

    @hookimpl
    def reset(self, task: Task, setup: Setup) -> None:
        self._end_sandbox()
        if self.vnc and not self._viewers:
            self._viewers = ViewerPort(self.vnc_port, self._connect_viewer)
            host, port = self._viewers.address
            print(f"VNC view at {host}:{port}, password {self.vnc_password}", file=sys.stderr)
        with modal_errors():
            if not self._built:
                app = modal.App.lookup(self.app, create_if_missing=True)
                self._built = app, build_image(self, app)
            app, image = self._built
            cache = SetupCache(image, self, setup.key) if self._may_cache(task, setup) else None
            if not (cache and self._start_from(cache, app)):
                sandbox = self._start(app, image)
                setup()
                if cache and self._link.call("only_files_changed"):
                    cache.keep(sandbox.remote)
        self._link.call("launch", takes=self.start_timeout_s)

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        if not modalities:
            return {}
        if time.monotonic() > self._fresh_until:
            self._take(self._link.call("frame"))
        self._fresh_until = 0.0
        return {"screen": self._pixels.frame()}

    @hookimpl
    def act(self, action: Input, hurried: bool = False) -> None:
        self._fresh_until = 0.0
        if update := self._link.call("act", wire.plain_events(action), hurried):
            self._take(update)

    @hookimpl
    def settle(self, timeout: float, patient: bool = False) -> Settling:
        settling, update = self._link.call("settle", timeout, patient, takes=timeout)
        self._take(update)
        return Settling(*settling)

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        self._fresh_until = 0.0
        return CommandResult(*self._link.call("execute", command, timeout, takes=timeout))

    @hookimpl
    def read_file(self, path: str) -> bytes:
        return bytes(self._link.call("read_file", path))

    @hookimpl
    def write_file(self, path: str, data: bytes) -> None:
        self._link.call("write_file", path, data)

    @hookimpl
    def close(self) -> None:
        viewers, self._viewers = self._viewers, None
        try:
            self._end_sandbox()
        finally:
            if viewers:
                viewers.close()

    @property
    def vnc_address(self) -> tuple[str, int] | None:
        return self._viewers.address if self._viewers else None

    @property
    def _link(self) -> Link:
        if not (self._sandbox and self._sandbox.link):
            raise DriverError("the sandbox is not running")
        return self._sandbox.link

    def _may_cache(self, task: Task, setup: Setup) -> bool:
        if not (self.cache_setup and task.setup and setup.is_cacheable):
            return False
        given = [*self.env.values(), *(step.run or "" for step in task.setup)]
        if any(hide(text) != text for text in given):
            log.warning("The set-up is given a secret, so no snapshot of it is left with Modal.")
            return False
        return True

    def _take(self, update: list[Any]) -> None:
        self._pixels.apply(Update(*update))
        self._fresh_until = time.monotonic() + _FRESH_S

    def _start(self, app: modal.App, image: modal.Image) -> Sandbox:
        self._pixels, self._fresh_until = Receiver(), 0.0
        sandbox = self._sandbox = Sandbox(app, image, self)
        sandbox.connect(self.vnc_password if self.vnc else None)
        return sandbox

    def _start_from(self, cache: SetupCache, app: modal.App) -> bool:
        if snapshot := cache.find():
            try:
                self._start(app, snapshot)
                return True
            except modal.exception.NotFoundError:
                log.info("The snapshot of the set-up has expired, so set-up runs again.")
                self._end_sandbox()
        return False

    def _connect_viewer(self) -> AbstractContextManager[ClientConnection]:
        sandbox = self._sandbox
        if not (sandbox and sandbox.link):
            raise ConnectionRefusedError("no sandbox is running")
        return sandbox.link.connect(wire.VNC_PATH)

    def _end_sandbox(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            with modal_errors():
                sandbox.close()
