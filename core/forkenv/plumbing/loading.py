"""The one loader of users' own Python files. It leaves `sys.path` alone."""

from __future__ import annotations

import contextlib
import importlib.machinery
import os
import sys
import threading
import types
from collections.abc import Iterator, Sequence
from pathlib import Path

from forkenv.plumbing.files import sha256

_lock = threading.RLock()
_loaded: dict[tuple[Path, bytes], types.ModuleType] = {}
_neighbours: dict[str, Path] = {}
"""The top-level modules that were found beside a user's file, and the folder of each."""
_forgotten: set[str] = set()


class _NeighbourFinder(threading.local):
    """Finds modules in `folders`, which each thread has for itself."""

    folders: tuple[Path, ...] = ()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        if path is not None:
            return None
        for folder in self.folders:
            spec = importlib.machinery.PathFinder.find_spec(name, [str(folder)])
            if spec is None:
                continue
            if spec.origin is None:  # A bare folder, which gives way to anything installed.
                if importlib.machinery.PathFinder.find_spec(name):
                    continue
                spec.submodule_search_locations = [str(folder / name)]
            _neighbours[name] = folder
            return spec
        return None


_finder = _NeighbourFinder()


def _renew_lock() -> None:
    # In a forked child, the thread that held it is gone.
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


def load_source(file: Path) -> types.ModuleType:
    """Run a Python file as a module, once for each content. It may import its neighbours."""
    file = file.resolve()
    source = file.read_bytes()
    with _lock:
        if (file, source) not in _loaded:
            _loaded[file, source] = _run(file, source)
        return _loaded[file, source]


@contextlib.contextmanager
def importing_from(*folders: Path) -> Iterator[None]:
    """Let this thread import from `folders`, and never another manifest's module of that name."""
    with _lock:
        if _finder not in sys.meta_path:
            # Where a first entry of sys.path would count: after the built-in modules.
            sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), _finder)
        outer = _finder.folders
        _finder.folders = (*folders, *outer)
        _forget_neighbours(but_in=_finder.folders)
        try:
            yield
        finally:
            _finder.folders = outer


def imported_files() -> set[Path]:
    """Of every module so far, also of those that have made way for another manifest's."""
    modules = (module for name, module in list(sys.modules.items()) if name != "__main__")
    files = {getattr(module, "__dict__", {}).get("__file__") for module in modules} | _forgotten
    return {Path(file).resolve() for file in files if file and os.path.isfile(file)}


def _forget_neighbours(but_in: Sequence[Path]) -> None:
    strangers = {name for name, folder in _neighbours.items() if folder not in but_in}
    for name in [one for one in list(sys.modules) if one.partition(".")[0] in strangers]:
        if file := getattr(sys.modules.pop(name), "__file__", None):
            _forgotten.add(file)
    for name in strangers:
        del _neighbours[name]


def _run(file: Path, source: bytes) -> types.ModuleType:
    is_package = file.name == "__init__.py"
    home = file.parent if is_package else file
    imported = sys.modules.get(home.stem)
    if imported and getattr(imported, "__file__", None) == str(file):
        return imported
    # The name is unique, so that two manifests may each have a driver.py.
    module = types.ModuleType(f"{home.stem}_{sha256(bytes(file) + source)[:8]}")
    module.__file__ = str(file)
    if is_package:
        module.__path__, module.__package__ = [str(home)], module.__name__
    sys.modules[module.__name__] = module
    with importing_from(home.parent):
        exec(compile(source, file, "exec", dont_inherit=True), vars(module))
    return module
