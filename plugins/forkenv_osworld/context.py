"""What a task's steps and getters work with: the world, and a folder on this machine."""

from __future__ import annotations

import re
import shlex
from pathlib import Path, PurePosixPath
from typing import Annotated

import attrs

from forkenv import CommandResult, DriverError, World
from forkenv_osworld.capability import service_of
from forkenv_osworld.sdk import Tools

COMMAND_TIMEOUT_S = 120.0
"""That of OSWorld's service."""
_PLACEHOLDER = re.compile(r"\{(CLIENT_PASSWORD|SCREEN_(?:WIDTH|HEIGHT)(?:_HALF)?)\}")


def _stays_inside(name: str) -> None:
    if not name or name.startswith("/") or ".." in PurePosixPath(name).parts:
        raise ValueError(f"{name!r} must be a relative path without '..'")


LocalName = Annotated[str, _stays_inside]


@attrs.frozen(kw_only=True)
class Command:
    command: str | tuple[str, ...]
    shell: bool | str = False
    """Some tasks write "true". OSWorld takes any text but "" for true."""

    def __attrs_post_init__(self) -> None:
        if not self.words:
            raise ValueError("the command is empty")

    @property
    def words(self) -> list[str]:
        """What OSWorld's service would execute."""
        if isinstance(self.command, str):
            return ["/bin/sh", "-c", self.command] if self.shell else shlex.split(self.command)
        return ["/bin/sh", "-c"] * bool(self.shell) + list(self.command)


def quote_path(word: str) -> str:
    """A word for the shell, in which only a leading "~/" means anything."""
    return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)


@attrs.frozen
class Context:
    world: World
    folder: Path

    def run(self, command: Command) -> CommandResult:
        return self.world.execute(self.shell_text(command), COMMAND_TIMEOUT_S)

    def shell_text(self, command: Command) -> str:
        words = (_PLACEHOLDER.sub(lambda m: self._value(m[1]), word) for word in command.words)
        return " ".join(map(quote_path, words))

    def keep(self, name: str, data: bytes) -> str:
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return str(path)

    def guest_path(self, path: str) -> str:
        """OSWorld's service expands variables in the paths of files."""
        if "$" not in path:
            return path
        variables = self.world.execute("env -0").stdout.split("\0")
        values = dict(variable.partition("=")[::2] for variable in variables)
        return re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda m: values.get(m[1] or m[2], m[0]), path)

    def sdk_tools(self) -> Tools:
        if not (service := service_of(self.world)):
            raise DriverError('this part of the task needs the driver "osworld"')
        return service.sdk_tools()

    def _value(self, name: str) -> str:
        service = service_of(self.world)
        if name == "CLIENT_PASSWORD":
            usual = service.guest_password() if service else "password"
            return str(self.world.task.metadata.get("client_password", usual))
        if service:
            width, height = service.guest_screen_size()
        else:
            width, height = self.world.observe(("screen",))["screen"].size
        return str((width if "WIDTH" in name else height) // (2 if "HALF" in name else 1))
