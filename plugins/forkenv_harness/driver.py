"""The driver's hooks. A step ends when the program asks its model something, or exits."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar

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
from forkenv_shell.accounts import find_account
from forkenv_shell.interpreter import Interpreter
from forkenv_shell.workspace import Seconds, Workspace

_NO_KEY = "forkenv-keeps-the-real-key-outside"


@attrs.frozen
class Reply:
    """Answer the program's request, with the JSON that its API gives when it does not stream."""

    body: Json | str
    """Text is sent as it is, as the events of a stream."""
    status: Annotated[int, Between(200, 599)] = 200


@attrs.frozen
class Run:
    """A person's command beside the program, whose request goes on waiting."""

    command: Annotated[str, Between(0, 1_000_000)]
    for_agents: ClassVar[bool] = False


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
    _interpreter: Interpreter | None = attrs.field(init=False, default=None)
    _printed: str = attrs.field(init=False, default="")
    _ending: Json = attrs.field(init=False, factory=dict)

    @hookimpl
    def traits(self, machine: str) -> Traits:
        return attrs.evolve(super().traits(machine), agent="relay", park_after_s=self.park_after_s)

    @hookimpl
    def actions(self) -> dict[str, type]:
        return {"reply": Reply, "run": Run}

    @hookimpl
    def reset(self, workdir: Path, setup: Setup) -> None:
        self._open(workdir)
        self._program = self._request = self._interpreter = None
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
    def validate(self, action: Reply | Run) -> None:
        if isinstance(action, Run):
            if "\0" in action.command:
                raise InvalidAction("invalid run: a command cannot hold the character NUL")
        elif self._request:
            _answer(self._request, action)

    @hookimpl
    def act(self, action: Reply | Run, opens_step: bool) -> ActionResult:
        if isinstance(action, Run):
            return self._run_beside(action.command)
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
        with self._program_awake():
            return super().execute(command, timeout)

    @contextlib.contextmanager
    def _program_awake(self) -> Iterator[None]:
        """A command may ask a server that the program has started."""
        with contextlib.ExitStack() as after:
            if self._program and self._program.is_paused:
                self._program.resume()
                after.callback(self._program.pause)
            yield

    def _run_beside(self, command: str) -> ActionResult:
        commands, output = self._running.commands, self._running.output
        if self._interpreter is None:
            where = commands.folder, commands.environment or {}, commands.launcher
            shell = Interpreter(*where, output.writer, find_account(None))
            self._interpreter = self._closing(shell)
        with self._program_awake():
            ended = self._interpreter.run(command, self.timeout_s)
        self._printed = output.take()[0]
        return ActionResult(info={"exit_status": ended.status})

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
