"""A manifest's merged data, which remembers the file that set each key."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import attrs

from forkenv.contract.task_format import Layer
from forkenv.plumbing.errors import InputError, ManifestError, expect_argument
from forkenv.plumbing.secrets import remember
from forkenv.plumbing.structuring import Invalid, Keys, Located, dotted, structure

T = TypeVar("T")

MAX_DEPTH = 64
MAX_NUMBER_BITS = 1000
OVERRIDES = "overrides"
_MACHINE = ("environment", "machine")
_SECRET = re.compile(r"\$(\$?)\{env:(\w+)\}")


class Verbatim(str):
    """Text that is already filled in, and in which nothing more is expanded."""


@attrs.frozen
class Document:
    """`data` is as it was written, with references to secrets unexpanded, and so can be stored."""

    data: dict[str, Any] = attrs.field(factory=dict)
    origins: dict[Keys, Path] = attrs.field(factory=dict)
    filled: dict[str, Any] | None = None
    """`data` with the parameters of one seed in it. If there is one, `get` reads that."""

    @property
    def folder(self) -> Path:
        return self.origins[()].parent

    def with_layer(self, layer: Layer) -> Document:
        """Tables merge, None removes a key, and any other value replaces, lists included."""
        origins = {(): layer.file, **self.origins}

        def merge(under: Mapping[str, Any], over: Mapping[str, Any], at: Keys) -> dict[str, Any]:
            merged = dict(under)
            for key, value in over.items():
                here = (*at, key)
                if isinstance(value, dict) and isinstance(under.get(key), dict):
                    merged[key] = merge(under[key], value, here)
                    continue
                if here == _MACHINE and _is_table_of_type(under.get(key), value):
                    continue  # Naming the same machine again keeps its image and mounts.
                for stale in [keys for keys in origins if keys[: len(here)] == here]:
                    del origins[stale]
                merged[key], origins[here] = value, layer.file
                if value is None:
                    del merged[key]
            return merged

        return Document(merge(self.data, _storable(layer.data, layer, 0), ()), origins)

    def with_overrides(self, overrides: Mapping[str, Any] | None) -> Document:
        """Paths in overrides are relative to the working directory."""
        expect_argument(overrides, Mapping | None, "overrides is a nested dict")
        return self.with_layer(Layer(Path.cwd() / OVERRIDES, overrides)) if overrides else self

    def with_options_for(self, driver: str) -> Document:
        """Fill in the options that `environment.options_for` gives this driver."""
        environment, source = self.data["environment"], ("environment", "options_for", driver)
        filled = self
        for key, value in environment.get("options_for", {}).get(driver, {}).items():
            if key not in environment.get("options", {}):
                data = {"environment": {"options": {key: value}}}
                filled = filled.with_layer(Layer(self._origin((*source, key)), data))
        return filled

    def with_copy(self, keys: Keys, name: str) -> Document:
        """With the table at `keys` also as the top-level table `name`, in place of any there."""
        table: Any = self.filled or self.data
        for key in keys:
            table = table[key]
        emptied = self.with_layer(Layer(self._origin(keys), {name: None}))
        return emptied.with_layer(Layer(self._origin(keys), {name: table}))

    def get(self, keys: Keys, cls: type[T], only: Collection[str] | None = None) -> T:
        """Structure the value at `keys`, or `only` those keys of it, as `cls`."""
        value: Any = self.filled or self.data
        for key in keys:
            value = value.get(key, {}) if isinstance(value, dict) else value[key]
        if only is not None:
            value = {key: item for key, item in value.items() if key in only}
        try:
            return structure(self._expanded(value, keys), cls)
        except Invalid as error:
            lines = (f"{self.where((*keys, *at))}: {why}" for at, why in error.problems)
            raise ManifestError("\n".join(lines)) from None

    def as_written(self, keys: Keys) -> Any:
        """The value at `keys`, with its secrets and parameters still as references."""
        value: Any = self.data
        for key in keys:
            value = value[key]
        return value

    def secrets(self, *keys: str) -> dict[str, str]:
        """The value of each secret that the manifest, or its table at `keys`, refers to."""
        table = self.data
        for key in keys:
            table = table.get(key, {})
        names = (name for escape, name in _SECRET.findall(repr(table)) if not escape)
        return {name: os.environ[name] for name in names if name in os.environ}

    def where(self, keys: Keys) -> str:
        """The file and the key path, as a message starts."""
        file, here = self._origin(keys), Path.cwd()
        shown = file.relative_to(here) if file.is_relative_to(here) else file
        return f"{shown}: {dotted(keys)}" if keys else str(shown)

    @contextlib.contextmanager
    def blaming(self, *keys: str | int) -> Iterator[None]:
        """Start the message of any `InputError` from the block with this place."""
        try:
            yield
        except InputError as error:
            if not isinstance(error, ManifestError):
                error.args = (f"{self.where(keys)}: {error}",)
            raise

    def _origin(self, keys: Keys) -> Path:
        prefixes = (keys[:length] for length in range(len(keys), -1, -1))
        return next(self.origins[prefix] for prefix in prefixes if prefix in self.origins)

    def _expanded(self, value: Any, at: Keys) -> Any:
        if isinstance(value, dict):
            return {key: self._expanded(item, (*at, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item, (*at, index)) for index, item in enumerate(value)]
        if not isinstance(value, str):
            return value
        text = Located(value if isinstance(value, Verbatim) else self.with_secrets(value, at))
        text.folders = (self._origin(at).parent, self.folder)
        return text

    def with_secrets(self, text: str, at: Keys) -> str:
        def expand(match: re.Match[str]) -> str:
            escape, name = match.groups()
            if escape:
                return match[0][1:]
            if name not in os.environ:
                raise ManifestError(f"{self.where(at)}: the environment variable {name} is not set")
            remember(name, os.environ[name])
            return os.environ[name]

        return _SECRET.sub(expand, text)


def _is_table_of_type(table: Any, name: Any) -> bool:
    return isinstance(name, str) and isinstance(table, dict) and table.get("type") == name


def _storable(value: Any, layer: Layer, depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ManifestError(f"{layer.file}: values are nested more than {MAX_DEPTH} deep")
    if isinstance(value, Mapping):
        return {key: _storable(item, layer, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item, layer, depth + 1) for item in value]
    if isinstance(value, int) and value.bit_length() > MAX_NUMBER_BITS:
        raise ManifestError(f"{layer.file}: a number has more than 300 digits")
    if isinstance(value, str) and layer.literal:
        return re.sub(r"\$(?=\{env:\w+\})", "$$", value)
    return os.fspath(value) if isinstance(value, os.PathLike) else value
