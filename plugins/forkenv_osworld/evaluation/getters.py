"""OSWorld's getters, which fetch what a metric compares. A file is given as its local path."""

from __future__ import annotations

import abc
from typing import Any, ClassVar

import attrs

from forkenv import VerifierError
from forkenv.kit import structure
from forkenv_osworld.context import Command, Context, LocalName
from forkenv_osworld.downloads import download, require_web_address


@attrs.frozen
class Rule:
    rules: Any

    def get(self, context: Context) -> Any:
        return self.rules


@attrs.frozen(kw_only=True)
class CommandLine(Command):
    stream: ClassVar[str] = "stdout"

    def get(self, context: Context) -> str:
        ran = context.run(self)
        # Whoever reads the errors may be looking for that very one.
        if ran.returncode and self.stream == "stdout" and (lacks := context.missing_program(self)):
            raise VerifierError(f"the evaluator runs {lacks}, which is not in the environment")
        # OSWorld reads it in text mode, and its tasks expect the newlines which that gives.
        text: str = getattr(ran, self.stream)
        return text.replace("\r\n", "\n").replace("\r", "\n")


@attrs.frozen(kw_only=True)
class CommandError(CommandLine):
    stream: ClassVar[str] = "stderr"


@attrs.frozen
class Files(abc.ABC):
    """One file, or with `multi` several, of which those at `gives` go to the metric."""

    path: str | tuple[str, ...]
    dest: LocalName | tuple[LocalName, ...]
    multi: bool | str = False
    gives: tuple[int, ...] = (0,)
    # These only vary the local name, against a stale cache. Our folder is new each time.
    time_suffix: bool = False
    time_format: str = ""

    def __attrs_post_init__(self) -> None:
        if len(_listed(self.path)) != len(self.names):
            raise ValueError("path and dest must be equally many")

    @property
    def names(self) -> tuple[str, ...]:
        return _listed(self.dest)

    def get(self, context: Context) -> str | list[str | None] | None:
        given = []
        for index, (path, name) in enumerate(zip(_listed(self.path), self.names, strict=True)):
            data = self.fetch(context, path)
            kept = None if data is None else context.keep(name, data)
            if index in self.gives:
                given.append(kept)
        return given[0] if len(given) == 1 else given

    @abc.abstractmethod
    def fetch(self, context: Context, path: str) -> bytes | None: ...


@attrs.frozen
class VmFile(Files):
    def fetch(self, context: Context, path: str) -> bytes | None:
        try:
            return context.world.read_file(context.guest_path(path))
        except FileNotFoundError:
            return None


@attrs.frozen
class CloudFile(Files):
    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        for url in _listed(self.path):
            require_web_address(url)

    def fetch(self, context: Context, path: str) -> bytes:
        return download(path).read_bytes()


@attrs.frozen
class CacheFile:
    """What a `postconfig` command wrote with `stdout` or `stderr`, or an earlier getter fetched."""

    path: LocalName

    def get(self, context: Context) -> str | None:
        file = context.folder / self.path
        return str(file) if file.exists() else None


Getter = Rule | CommandLine | Files | CacheFile
GETTERS: dict[str, type[Getter]] = {
    "cache_file": CacheFile,
    "cloud_file": CloudFile,
    "rule": Rule,
    "vm_command_error": CommandError,
    "vm_command_line": CommandLine,
    "vm_file": VmFile,
}


def native_getter(config: dict[str, Any]) -> Getter:
    cls = GETTERS[config["type"]]
    # OSWorld's getters read the keys that they know, and real tasks carry others.
    known = attrs.fields_dict(cls)
    getter: Getter = structure({key: v for key, v in config.items() if key in known}, cls)
    return getter


def get(context: Context, config: dict[str, Any]) -> Any:
    if config["type"] in GETTERS:
        return native_getter(config).get(context)
    fetched = context.start_sdk().get(config, context.folder)
    context.world.execute("true")  # The SDK's getters give None for a guest that has gone.
    return fetched


def _listed(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return (value,) if isinstance(value, str) else value
