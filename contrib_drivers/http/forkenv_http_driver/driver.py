"""The `http` driver: each hook is one POST."""

from __future__ import annotations

import base64
import functools
import multiprocessing.connection
import subprocess
import uuid
from pathlib import Path
from typing import Annotated, Any, TypeVar

import attrs

from forkenv import (
    ActionResult,
    Between,
    DriverError,
    Frame,
    Input,
    Observation,
    RequirementError,
    Traits,
    Unreadable,
    Verdict,
    Volatile,
    hookimpl,
    spawn,
)
from forkenv.actions import Back, ClickElement, Fill, Goto
from forkenv.kit import Child, unstructure
from forkenv_http_driver.client import Client
from forkenv_http_driver.protocol import Description, Inspected, Saved, Started

T = TypeVar("T")
_BROWSER_ACTIONS = {Goto: "goto", Back: "back", ClickElement: "click_element", Fill: "fill"}
_NOT_CARRIED = {"shell", "navigation_response"}


@attrs.define(eq=False, slots=False)
class Http:
    """A server that runs at `url`, or one that `command` starts for each environment."""

    url: str | None = None
    command: tuple[str, ...] = ()
    script: Path | None = None
    headers: dict[str, str] = attrs.field(factory=dict)
    timeout_s: Annotated[float, Between(0.001, 1e6)] = 30.0
    _server: Child | None = attrs.field(init=False, default=None)
    _client: Client | None = attrs.field(init=False, default=None)
    _session: str | None = attrs.field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        if self.url and not self.url.startswith(("http://", "https://")):
            raise ValueError(f"url must start with http:// or https://, and is {self.url!r}")

    @hookimpl
    def capabilities(self) -> frozenset[str]:
        declared = self._description.capabilities
        if beyond := declared & _NOT_CARRIED:
            raise RequirementError(f"the protocol cannot carry {' or '.join(sorted(beyond))}")
        return declared

    @hookimpl
    def actions(self) -> dict[str, type]:
        return {name: action.as_class(name) for name, action in self._description.actions.items()}

    @hookimpl
    def traits(self) -> Traits:
        described = self._description
        return Traits(
            side_effects=described.side_effects, not_covered=described.not_covered, any_thread=True
        )

    @hookimpl
    def volatile(self) -> tuple[Volatile, ...]:
        return self._description.volatile

    @hookimpl
    def reset(self, seed: int) -> str | None:
        return self._post("reset", Started, seed=seed).instruction

    @hookimpl
    def observe(self, modalities: tuple[str, ...]) -> Observation:
        seen = self._post("observe", dict[str, Any], modalities=modalities)
        if "screen" in seen:
            seen["screen"] = Frame.from_png(base64.b64decode(seen["screen"]))
        return seen

    @hookimpl
    def act(self, action: Any) -> ActionResult:
        if isinstance(action, Input):
            events = [{"type": type(e).__name__.lower(), **unstructure(e)} for e in action.events]
            return self._post("act", ActionResult, action={"type": "input", "events": events})
        name = _BROWSER_ACTIONS.get(type(action)) or action.wire_name
        return self._post("act", ActionResult, action={"type": name, **unstructure(action)})

    @hookimpl
    def state(self) -> Any:
        if "state_inspection" not in self._description.capabilities:
            return None
        reply = self._post("state", Inspected)
        if not reply.unreadable:
            return reply.state
        return reply.state | {key: Unreadable(why) for key, why in reply.unreadable.items()}

    @hookimpl
    def evaluate(self) -> Verdict:
        return self._post("evaluate", Verdict)

    @hookimpl
    def checkpoint(self) -> Any:
        return self._post("checkpoint", Saved).checkpoint

    @hookimpl
    def restore(self, checkpoint: Any) -> None:
        self._post("restore", dict[str, Any], checkpoint=checkpoint)

    @hookimpl
    def close(self) -> None:
        try:
            if self._session and not self._server:  # A server of our own is simply stopped.
                self._post("close", dict[str, Any])
        finally:
            if self._server:
                self._server.stop()
            self._server = self._client = self._session = None

    @functools.cached_property
    def _description(self) -> Description:
        """Asked during the preflight, which must leave nothing running."""
        try:
            return self._connect().post("describe", {}, Description)
        finally:
            if self._session is None:
                self.close()

    def _post(self, call: str, reply: type[T], **body: Any) -> T:
        self._session = self._session or uuid.uuid4().hex
        return self._connect().post(call, {"session": self._session, **body}, reply)

    def _connect(self) -> Client:
        if bool(self.url) == bool(self.command):
            raise RequirementError(
                'driver "http" needs either the option url or the option command'
            )
        if self._client is None:
            self._client = Client(self.url or self._start(), self.headers, self.timeout_s)
        return self._client

    def _start(self) -> str:
        command = [*self.command, str(self.script)] if self.script else list(self.command)
        try:
            self._server = server = spawn(command, stdout=subprocess.PIPE, text=True)
        except OSError as error:
            raise RequirementError(f"cannot start {command[0]}: {error.strerror}") from error
        assert server.stdout
        ready = multiprocessing.connection.wait([server.stdout.fileno()], self.timeout_s)
        url: str = server.stdout.readline().strip() if ready else ""
        if not url.startswith("http"):
            raise DriverError(f"{' '.join(command)} must first print its URL, and printed {url!r}")
        return url
