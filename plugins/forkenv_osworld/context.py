"""What a task's steps and getters work with: the world, and a folder on this machine."""

from __future__ import annotations

import contextlib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated

import attrs

from forkenv import CommandResult, World
from forkenv.kit import Scratch
from forkenv_osworld.capability import service_of
from forkenv_osworld.sdk.client import Installation, Sdk

COMMAND_TIMEOUT_S = 120.0
"""That of OSWorld's service."""
_PROGRAM_NAME = re.compile(r"\w[\w.+-]*")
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
        return ["/bin/sh", "-c", *self.command] if self.shell else list(self.command)


def quote_path(word: str) -> str:
    """A word for the shell, in which only a leading "~/" means anything."""
    return f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word)


@attrs.define
class Context:
    world: World
    folder: Path
    _own_sdk: Sdk | None = None

    @classmethod
    @contextlib.contextmanager
    def of(cls, world: World) -> Iterator[Context]:
        scratch = Scratch()
        context = cls(world, scratch.path)
        try:
            yield context
        finally:
            if context._own_sdk:
                context._own_sdk.close()
            scratch.remove()

    def run(self, command: Command) -> CommandResult:
        return self.world.execute(self.shell_text(command), COMMAND_TIMEOUT_S)

    def missing_program(self, command: Command) -> str | None:
        """What a command that has failed starts with, if this world does not have it at all."""
        words = command.words[2].split() if command.shell else command.words
        # A path may be something that the agent was to make.
        if not (words and _PROGRAM_NAME.fullmatch(words[0])):
            return None
        return words[0] if self.world.execute(f"command -v {words[0]}").returncode else None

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

    def start_sdk(self) -> Sdk:
        """The driver's, if it has a guest for the SDK. Otherwise one that can only run metrics."""
        service = service_of(self.world)
        of_driver = service.sdk_python if service else None
        installation = Installation(self.world.task.metadata.get("sdk_python", of_driver))
        if service:
            return service.attached_sdk(installation)
        self._own_sdk = self._own_sdk or Sdk(installation)
        return self._own_sdk

    def _value(self, name: str) -> str:
        service = service_of(self.world)
        if name == "CLIENT_PASSWORD":
            usual = service.guest_password() if service else "password"
            return str(self.world.task.metadata.get("client_password", usual))
        if service:
            width, height = service.guest_screen_size()
        else:
            width, height = self.world.observe(("screen",))["screen"].size
        pixels = width if "WIDTH" in name else height
        return str(pixels // 2 if name.endswith("_HALF") else pixels)
