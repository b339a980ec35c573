"""Tables that configure a plugin: its attrs init fields are the table's keys."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, TypeVar

import attrs

from forkenv.manifest.document import Document
from forkenv.plumbing.errors import BrokenPlugin, InputError, ManifestError, describe, suggest
from forkenv.plumbing.plugins import load_plugin
from forkenv.plumbing.reference import Reference
from forkenv.plumbing.structuring import Keys, init_fields

T = TypeVar("T")


@attrs.frozen
class _Typed:
    type: str


def find_class(document: Document, keys: Keys, kind: str, name: str) -> Any:
    """An installed plugin, or "module:Class" beside the manifest. `keys` is where it is named."""
    with document.blaming(*keys):
        return document.get(keys, Reference).load() if ":" in name else load_plugin(kind, name)


def build_plugin(
    document: Document, keys: Keys, kind: str, base: type, common: type[T]
) -> tuple[str, Any, T]:
    """Split a table into its `type`, that plugin, and the `common` keys of all of its kind."""
    name = document.get(keys, _Typed, only=["type"]).type
    cls = find_class(document, (*keys, "type"), kind, name)
    with document.blaming(*keys, "type"):
        if not isinstance(cls, type):
            raise BrokenPlugin(f'"{name}" is {cls!r}, and must be a forkenv.{base.__name__} class')
        if missing := _missing_methods(cls, base):
            raise BrokenPlugin(
                f'"{name}" has no {" or ".join(missing)}. Derive it from forkenv.{base.__name__},'
                " and write the methods that are abstract there."
            )
    plugin = configure(document, keys, cls, also=["type", *key_names(common)])
    return name, plugin, document.get(keys, common, only=key_names(common))


def _missing_methods(cls: type, base: type) -> list[str]:
    absent = [name for name in vars(base) if not name.startswith("_") and not hasattr(cls, name)]
    return sorted([*absent, *getattr(cls, "__abstractmethods__", ())])


def configure(document: Document, keys: Keys, cls: Any, also: Collection[str] = ()) -> Any:
    """Construct `cls` from the table at `keys`, which may `also` hold keys meant for another."""
    with document.blaming(*keys):
        try:
            own = key_names(cls)
        except NameError as error:
            raise BrokenPlugin(f"an annotation of {cls.__name__} is wrong: {error}") from error
        for key in document.get(keys, dict[str, Any]):
            if key not in own and key not in also:
                hint = suggest(key, [*own, *also])
                raise ManifestError(f"{document.where((*keys, key))}: unknown key. {hint}")
        if attrs.has(cls):
            return document.get(keys, cls, only=own)
        try:
            return cls()
        except TypeError as error:
            why = f"{cls.__name__} must be an attrs class to take options: {describe(error)}"
            raise InputError(why) from error


def key_names(cls: type) -> list[str]:
    return [str(field.alias) for field in init_fields(cls)]
