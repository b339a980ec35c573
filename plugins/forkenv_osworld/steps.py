"""OSWorld's set-up steps. The common ones are done through `shell`, and so on any driver."""

from __future__ import annotations

import logging
import posixpath
import shlex
import time
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import attrs

from forkenv import Between, CommandResult, SetupError, World
from forkenv.kit import brief, structure
from forkenv_osworld.context import COMMAND_TIMEOUT_S, Command, Context, LocalName, quote_path
from forkenv_osworld.downloads import Url, download

log = logging.getLogger(__name__)

_NOT_FOUND = 127
_LOOK_AGAIN_S = 0.3
_WAIT_TIMEOUT_S = 300


class Unsuccessful(SetupError):
    """A step ran, and failed. After an episode, that can be the agent's doing."""


class CannotRun(Unsuccessful):
    """The world lacks the step's program, or a library of it. That is not the agent's doing."""


@attrs.frozen
class _Until:
    returncode: int | None = None
    stdout: str | None = None
    stderr: str | None = None

    def holds(self, ran: CommandResult) -> bool:
        texts = (self.stdout, ran.stdout), (self.stderr, ran.stderr)
        found = any(part is not None and part in text for part, text in texts)
        return found or ran.returncode == self.returncode


@attrs.frozen(kw_only=True)
class Execute(Command):
    stdout: LocalName | None = None
    stderr: LocalName | None = None
    until: _Until = _Until()

    def run(self, context: Context) -> None:
        waits = self.until != _Until()
        for _ in _tries(f"{brief(self.command)} to meet its until"):
            ran = context.run(self)
            if not waits or self.until.holds(ran):
                break
        for name, text in ((self.stdout, ran.stdout), (self.stderr, ran.stderr)):
            if name:
                context.keep(name, text.encode())
        if ran.returncode and not waits:
            # Tasks save the agent's document with `python -c "import pyautogui; ..."`.
            lacks_a_module = "No module named 'pyautogui'" in ran.stderr
            kind = CannotRun if lacks_a_module or context.missing_program(self) else Unsuccessful
            raise kind(f"{brief(self.command)} ended with {ran.failure()}")


@attrs.frozen(kw_only=True)
class Launch(Command):
    def run(self, context: Context) -> None:
        _launch(context, self.words[0], context.shell_text(self))


@attrs.frozen
class Open:
    """Open a file, or start a program, and raise its window once that is there."""

    path: str

    def run(self, context: Context) -> None:
        path = quote_path(context.guest_path(self.path))
        if context.world.execute(f"test -e {path}").returncode:
            _launch(context, self.path, path)
        else:
            _launch(context, "xdg-open", f"xdg-open {path}")
        stem = posixpath.splitext(posixpath.basename(self.path.rstrip("/")))[0]
        for _ in _tries(f"a window with {stem!r} in its title"):
            for line in _wmctrl(context, "-l").stdout.splitlines():
                window, _desktop, _host, *title = line.split(None, 3)
                if stem in "".join(title):
                    _wmctrl(context, "-ia", window)
                    return


@attrs.frozen
class ActivateWindow:
    window_name: str
    strict: bool = False
    by_class: bool = False
    verb: ClassVar[str] = "a"

    def run(self, context: Context) -> None:
        # As in OSWorld, it is no error that no window matches: tasks use it just in case.
        flags = ["-x"] if self.by_class else []
        if self.strict:
            flags.append("-F")
        _wmctrl(context, *flags, f"-{self.verb}", self.window_name)


@attrs.frozen
class CloseWindow(ActivateWindow):
    verb: ClassVar[str] = "c"


@attrs.frozen
class Sleep:
    seconds: Annotated[float, Between(0, 3600)]

    def run(self, context: Context) -> None:
        time.sleep(self.seconds)


@attrs.frozen
class _Download:
    url: Url
    path: str


@attrs.frozen
class Download:
    files: tuple[_Download, ...]

    def run(self, context: Context) -> None:
        for file in self.files:
            context.world.write_file(context.guest_path(file.path), download(file.url).read_bytes())


Step = Execute | Launch | Open | ActivateWindow | Sleep | Download
STEPS: dict[str, type[Step]] = {
    "activate_window": ActivateWindow,
    "close_window": CloseWindow,
    "command": Execute,
    "download": Download,
    "execute": Execute,
    "launch": Launch,
    "open": Open,
    "sleep": Sleep,
}


def set_up(world: World, type: str, parameters: dict[str, Any], may_fail: bool = False) -> None:
    """One step of a task's `config`, as a `python` set-up step."""
    try:
        with Context.of(world) as context:
            run_step(context, type, parameters)
    except Unsuccessful as error:
        if not (may_fail or world.task.metadata.get("ignore_exit_status")):
            advice = "OSWorld would go on; so does --set task.metadata.ignore_exit_status=true"
            raise SetupError(f"{error}. {advice}") from None
        log.warning("Set-up goes on, as it does in OSWorld, although %s", error)


def run_step(context: Context, kind: str, parameters: dict[str, Any]) -> None:
    if kind in STEPS:
        structure(parameters, STEPS[kind]).run(context)
    elif not context.start_sdk().call("run_step", kind, parameters, str(context.folder)):
        raise SetupError(f'the SDK could not reach the guest for the step "{kind}"')


def _launch(context: Context, program: str, shell_text: str) -> None:
    ran = context.world.execute(
        f"command -v {quote_path(program)} || exit; setsid --fork {shell_text} >/dev/null 2>&1"
    )
    if ran.returncode:
        raise SetupError(f"cannot launch {program}: it is not in the environment")


def _wmctrl(context: Context, *arguments: str) -> CommandResult:
    ran = context.world.execute(shlex.join(["wmctrl", *arguments]), COMMAND_TIMEOUT_S)
    if ran.returncode == _NOT_FOUND:
        raise SetupError("steps on windows need wmctrl and a window manager in the environment")
    return ran


def _tries(awaited: str) -> Iterator[None]:
    deadline = time.monotonic() + _WAIT_TIMEOUT_S
    while time.monotonic() < deadline:
        yield
        time.sleep(_LOOK_AGAIN_S)
    raise Unsuccessful(f"waited {_WAIT_TIMEOUT_S} s for {awaited}")
