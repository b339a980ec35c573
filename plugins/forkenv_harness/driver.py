"""The driver's hooks. A step ends when the program asks its model something, or exits."""

from __future__ import annotations

import json
import threading
import time
from pathlib import Path
from typing import Annotated, Any

import attrs

from forkenv import (
    ActionResult,
    Between,
    CommandResult,
    DriverError,
    InvalidAction,
    Observation,
    Setup,
    Traits,
    hookimpl,
)
from forkenv_harness.apis import Json
from forkenv_harness.program import Program
from forkenv_harness.server import Answer, ModelServer, Request
from forkenv_harness.streams import as_stream
from forkenv_shell.workspace import Seconds, Workspace

_NO_KEY = "forkenv-keeps-the-real-key-outside"


@attrs.frozen
class Reply:
    """Answer the program's request, with the JSON that its API gives when it does not stream."""

    body: Json | str
    """Text is sent as it is, as the events of a stream."""
    status: Annotated[int, Between(200, 599)] = 200


@attrs.define(eq=False, kw_only=True)
class Harness(Workspace):
    """Runs an installed agent's `command`, and shows each request that it sends to its model."""

    command: str
    timeout_s: Seconds = 900.0
    park_after_s: Seconds = 8.0
    _changed: threading.Event = attrs.field(init=False, factory=threading.Event)
    _server: ModelServer = attrs.field(init=False)
    _program: Program | None = attrs.field(init=False, default=None)
    _request: Request | None = attrs.field(init=False, default=None)
    _printed: str = attrs.field(init=False, default="")
    _ending: Json = attrs.field(init=False, factory=dict)

    @hookimpl
    def traits(self, machine: str) -> Traits:
        return attrs.evolve(super().traits(machine), agent="relay", park_after_s=self.park_after_s)

    @hookimpl
    def actions(self) -> dict[str, type]:
        return {"reply": Reply}

    @hookimpl
    def reset(self, workdir: Path, setup: Setup) -> None:
        self._open(workdir)
        self._program = self._request = None
        self._printed, self._ending = "", {"exit_status": None}
        setup()
        self._server = self._closing(ModelServer(self._changed))

    @hookimpl
    def instruct(self, instruction: str) -> None:
        running, url = self._running, self._server.url
        variables = {
            "INSTRUCTION": instruction,
            **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{url}/v1"),
            **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), url),
            **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "CODEX_API_KEY"), _NO_KEY),
        }
        self._program = self._closing(
            Program(self.command, running.commands, variables, running.output.writer, self._changed)
        )
        self._run_on()
        if self._request is None and (status := self._ending["exit_status"]) != 0:
            how = f"ended with status {status}" if status else f"ran for {self.timeout_s:g} s"
            raise DriverError(f"the command {how}, and asked no model:\n{self._printed[-3000:]}")

    @hookimpl
    def validate(self, action: Reply) -> None:
        if self._request:
            _answer(self._request, action)

    @hookimpl
    def act(self, action: Reply, opens_step: bool) -> ActionResult:
        if not opens_step:
            return ActionResult(ok=False, error="a step answers the one request that it was shown")
        if self._request is None:
            return ActionResult(ok=False, error="the program has ended", terminated=True)
        self._request.answer.put(_answer(self._request, action))
        self._server.waiting.popleft()
        self._run_on()
        return ActionResult(terminated=self._request is None)

    @hookimpl
    def observe(self) -> Observation:
        request = self._request.as_observed() if self._request else None
        return {"text": self._printed, "structured": {"request": request, **self._ending}}

    @hookimpl
    def state(self) -> dict[str, Any]:
        return self._files()

    @hookimpl
    def execute(self, command: str, timeout: float) -> CommandResult:
        if not (self._program and self._program.is_paused):
            return super().execute(command, timeout)
        self._program.resume()  # A verifier may ask a server that the program has started.
        try:
            return super().execute(command, timeout)
        finally:
            self._program.pause()

    def _run_on(self) -> None:
        """Until the next request or the program's end. After `timeout_s`, it has ended."""
        program, waiting = self._program, self._server.waiting
        assert program
        deadline = time.monotonic() + self.timeout_s
        program.resume()
        while program.exit_status is None and not waiting and time.monotonic() < deadline:
            self._changed.wait(deadline - time.monotonic())
            self._changed.clear()
        self._ending = {"exit_status": program.exit_status}
        self._request = waiting[0] if waiting and program.exit_status is None else None
        if self._request:
            program.pause()
        elif program.exit_status is None:
            self._ending["timed_out_after_s"] = self.timeout_s
        self._printed = self._running.output.take()[0]


def _answer(request: Request, reply: Reply) -> Answer:
    if isinstance(reply.body, str):
        return Answer(reply.status, reply.body, is_stream=True)
    try:
        if request.body.get("stream") and reply.status == 200:
            return Answer(200, as_stream(request.api, reply.body), is_stream=True)
        return Answer(reply.status, json.dumps(reply.body))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise InvalidAction(
            f"invalid reply: its body is not what {request.path} answers ({error!r})"
        ) from None
