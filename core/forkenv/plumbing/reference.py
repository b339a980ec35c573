"""`module:name` in a manifest: the user's own code, beside the manifest or installed."""

from __future__ import annotations

import functools
import importlib
import inspect
import types
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs

from forkenv.plumbing.errors import BrokenPlugin, InputError, describe, suggest
from forkenv.plumbing.loading import load_source
from forkenv.plumbing.structuring import folders_of


@attrs.frozen(slots=False)
class Reference:
    """A field type for "module:name" or "path/to/file.py:name". Nothing runs until `load`."""

    module: str
    name: str
    folders: tuple[Path, ...]

    @classmethod
    def from_text(cls, text: str) -> Reference:
        module, _, name = text.rpartition(":")
        if not (module and name):
            raise ValueError(f'expected "module:name" or "file.py:name", found {text!r}')
        return cls(module, name, folders_of(text))

    def __str__(self) -> str:
        return f"{self.module}:{self.name}"

    @property
    def file(self) -> Path | None:
        """The source file, if it lies beside the manifest."""
        stem = self.module.replace(".", "/")
        names = (
            [self.module] if self.module.endswith(".py") else [f"{stem}.py", f"{stem}/__init__.py"]
        )
        paths = (folder / name for folder in self.folders for name in names)
        return next((path.resolve() for path in paths if path.is_file()), None)

    def load(self) -> Any:
        try:
            file = self.file
            module = load_source(file) if file else self._import()
        except (Exception, SystemExit) as error:
            raise BrokenPlugin(f'cannot load "{self}": {describe(error)}') from error
        if not hasattr(module, self.name):
            public = [name for name in vars(module) if not name.startswith("_")]
            raise BrokenPlugin(f'{self.module} has no "{self.name}". {suggest(self.name, public)}')
        return getattr(module, self.name)

    def check_parameters(self, offered: Collection[str], positional: int = 0) -> None:
        """Refuse a function that needs an argument which `call` will not have."""
        parameters = list(inspect.signature(self.load()).parameters.items())
        for name, parameter in parameters[positional:]:
            gathers = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if name not in offered and parameter.default is parameter.empty and not gathers:
                raise InputError(f'{self} takes "{name}"; it may take {", ".join(offered)}')

    def takes(self, name: str) -> bool:
        """Whether the function names this parameter."""
        return name in inspect.signature(self._function).parameters

    def would_be_given(self, name: str) -> bool:
        """Whether `call` would pass this on: the function names it, or takes any keyword."""
        parameters = inspect.signature(self._function).parameters.values()
        return self.takes(name) or any(one.kind is one.VAR_KEYWORD for one in parameters)

    def call(self, offered: Mapping[str, Any], *positional: Any) -> Any:
        return call_by_name(self._function, offered, *positional)

    @functools.cached_property
    def _function(self) -> Any:
        return self.load()

    def _import(self) -> types.ModuleType:
        if self.module.endswith(".py"):
            raise FileNotFoundError(self.folders[0] / self.module)
        return importlib.import_module(self.module)


def call_by_name(function: Any, offered: Mapping[str, Any], *positional: Any) -> Any:
    """Call with `positional`, then with those of `offered` that the function names."""
    parameters = list(inspect.signature(function).parameters.values())[len(positional) :]
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    names = offered if takes_all else [p.name for p in parameters if p.name in offered]
    return function(*positional, **{name: offered[name] for name in names})
