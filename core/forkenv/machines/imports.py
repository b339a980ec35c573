"""Which modules a driver imports, so that they can go into its sandbox.

This process has imported much else, verifiers included. So a new one loads the driver alone, and
says what came with it. The answer is kept until one of those files changes.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import json
import site
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from forkenv.plumbing.errors import DriverError
from forkenv.plumbing.files import cache_dir, sha256, write_whole
from forkenv.plumbing.loading import load_source
from forkenv.plumbing.process import python_environment, spawn

Place = Mapping[str, str]
"""A `name`, and the `module` or the `file` that it is in."""


def find_class(place: Place) -> Any:
    if "file" in place:
        module = load_source(Path(place["file"]))
    else:
        module = importlib.import_module(place["module"])
    return functools.reduce(getattr, place["name"].split("."), module)


def code_imported_by(places: Sequence[Place]) -> list[Path]:
    """The packages and modules, but for those in Python's own folders, that loading these needs."""
    if all(_is_installed(_file_of(place)) for place in places):
        return []
    environment = python_environment()
    key = json.dumps([places, sys.executable, environment["PYTHONPATH"]])
    note = cache_dir("imports") / sha256(key.encode())
    with contextlib.suppress(OSError, ValueError):  # It is missing, or so is a file that it names.
        units, stamps = json.loads(note.read_bytes())
        if stamps == _stamps(stamps):
            return list(map(Path, units))
    command = [sys.executable, "-P", "-m", __name__, json.dumps(places)]
    pipe = subprocess.PIPE
    output, errors = spawn(command, env=environment, stdout=pipe, stderr=pipe).communicate()
    if not output.endswith(b"]\n"):
        said = errors.decode(errors="replace")[-2000:]
        raise DriverError(f"the driver cannot be loaded in a new process:\n{said}")
    found = output.splitlines()[-1]
    with contextlib.suppress(OSError):  # Another process is writing the same note.
        write_whole(note, found)
    return list(map(Path, json.loads(found)[0]))


def unit_of(source: Path) -> Path:
    """A module's file, or a package's folder."""
    return source.parent if source.name == "__init__.py" else source


def _file_of(place: Place) -> Path:
    return Path(place.get("file") or importlib.import_module(place["module"]).__file__ or "")


def _is_installed(path: Path) -> bool:
    own = [f"{sys.base_prefix}/lib", *site.getsitepackages(), site.getusersitepackages()]
    return any(path.is_relative_to(folder) for folder in own)


def _stamps(files: Sequence[str]) -> dict[str, int]:
    return {file: Path(file).stat().st_mtime_ns for file in files}


def _loaded() -> Iterator[tuple[Path, Path]]:
    """Each module's file, with the top-level module or package that it is a part of."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if file and name != "__main__" and Path(file).is_file() and not _is_installed(Path(file)):
            unit = unit_of(Path(file))
            yield Path(file), [unit, *unit.parents][name.count(".")]


def _report(places: Sequence[Place]) -> None:
    before = set(_loaded())  # Such as a `sitecustomize` that is no part of the driver.
    find_class(places[0])
    for place in places[1:]:
        with contextlib.suppress(ImportError):  # It may need what only an image has.
            find_class(place)
    loaded = sorted(set(_loaded()) - before)
    units = list(dict.fromkeys(str(unit) for _, unit in loaded))
    print("\n" + json.dumps([units, _stamps([str(file) for file, _ in loaded])]))


if __name__ == "__main__":
    _report(json.loads(sys.argv[1]))
