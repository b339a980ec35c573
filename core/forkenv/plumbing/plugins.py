"""Find plugins through entry points: listed without import, and loaded only by name."""

from __future__ import annotations

import ast
import functools
import importlib.util
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING, Any

from forkenv.plumbing.errors import (
    BrokenPlugin,
    DuplicatePlugin,
    MissingExtra,
    PluginError,
    UnknownPlugin,
    describe,
    suggest,
)

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint, EntryPoints


def plugin_names(kind: str) -> list[str]:
    """The names in the entry-point group `forkenv.KIND`, such as "drivers". Imports nothing."""
    return sorted(_installed(tuple(sys.path)).select(group=f"forkenv.{kind}").names)


def load_plugin(kind: str, name: str) -> Any:
    """Import one plugin, or raise the `PluginError` that says why not."""
    entry = find_plugin(kind, name)
    try:
        return entry.load()
    except (Exception, SystemExit) as error:
        label = f'{_singular(kind)} "{name}"'
        if (library := _missing_library(entry, error)) and entry.extras:
            requirement = f"{_distribution(entry)}[{','.join(entry.extras)}]"
            raise MissingExtra(
                f'{label} needs {library}, which is not installed. Run: pip install "{requirement}"'
            ) from error
        raise BrokenPlugin(
            f"{label} ({entry.value}, from {_distribution(entry)}) is installed but fails to"
            f" load: {describe(error)}"
        ) from error


def plugin_summary(kind: str, name: str) -> str:
    """The first line of a module's docstring, read without the seconds that importing may take."""
    try:
        first, *below = find_plugin(kind, name).module.split(".")
    except PluginError as error:
        return str(error)
    found = importlib.util.find_spec(first)
    for part in below:
        places = found.submodule_search_locations if found else None
        found = PathFinder.find_spec(part, places) if places else None
    try:
        source = Path(found.origin).read_bytes() if found and found.origin else b""
        return (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
    except (OSError, SyntaxError, ValueError) as error:
        return describe(error)


def find_plugin(kind: str, name: str) -> EntryPoint:
    if name not in plugin_names(kind):
        _installed.cache_clear()  # It may have been installed since we last looked.
    entries = _installed(tuple(sys.path)).select(group=f"forkenv.{kind}", name=name)
    if not entries:
        raise UnknownPlugin(
            f'unknown {_singular(kind)} "{name}". {suggest(name, plugin_names(kind))}'
        )
    if len(entries) > 1:
        owners = " and ".join(sorted(f"{_distribution(e)} ({e.value})" for e in entries))
        raise DuplicatePlugin(
            f'{_singular(kind)} "{name}" is a duplicate name: {owners} claim it. Uninstall one.'
        )
    return entries[name]


@functools.lru_cache(maxsize=1)
def _installed(search_path: tuple[str, ...]) -> EntryPoints:
    from importlib.metadata import EntryPoints, entry_points

    everything: Any = entry_points()
    groups = [group for group in everything.groups if group.startswith("forkenv.")]
    return EntryPoints(entry for group in groups for entry in everything.select(group=group))


def _missing_library(entry: EntryPoint, error: BaseException) -> str | None:
    if not isinstance(error, ModuleNotFoundError) or not error.name:
        return None
    library = error.name.partition(".")[0]
    return None if library == entry.module.partition(".")[0] else library


def _distribution(entry: EntryPoint) -> str:
    return entry.dist.name if entry.dist else "an unknown distribution"


def _singular(kind: str) -> str:
    return "capability" if kind == "capabilities" else kind.removesuffix("s")
