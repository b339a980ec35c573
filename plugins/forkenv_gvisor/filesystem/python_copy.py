"""A copy of this Python and of the driver's packages, which a run with an image keeps.

The guest goes on importing after a restore: Pillow at its first screen, say. On a computer with
another Python or other packages, the copy is laid over that computer's own.
"""

from __future__ import annotations

import importlib.metadata
import itertools
import json
import os
import platform
import re
import subprocess
import sys
import sysconfig
import tarfile
import threading
import urllib.parse
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import attrs
import xxhash

from forkenv.kit import Cache, Scratch, file_digest, light_scratch, structure, unstructure
from forkenv_gvisor.filesystem.system import Bind, open_to_all

_ARCHIVE, _DESCRIPTION = "python.tar", "python.json"
_NEVER_IMPORTED = re.compile(r"__pycache__|(site|dist)-packages|config-3.*|test|idlelib|ensurepip")
_cache = Cache("gvisor")
_unpacked: weakref.WeakValueDictionary[str, Scratch] = weakref.WeakValueDictionary()
_unpacking = threading.Lock()


@attrs.frozen
class PythonCopy:
    sha256: str
    """Of a tar file, with a folder for each role."""
    build: str
    marks: tuple[tuple[str, str], ...]
    """The role and path of each package's metadata, whose name has its version."""

    def is_the_same_as(self, sources: Mapping[str, Path]) -> bool:
        return self.build == _this_build() and all(
            role in sources and (sources[role] / path).exists() for role, path in self.marks
        )

    def unpacked(self, archive: Path) -> tuple[Scratch, dict[str, Path]]:
        """A folder that lasts while it is held, and in it that of each role."""
        with _unpacking:
            if (folder := _unpacked.get(self.sha256)) is None:
                with tarfile.open(archive) as files:
                    files.extractall((folder := light_scratch()).path, filter="data")
                open_to_all(folder.path)
                _unpacked[self.sha256] = folder
        return folder, {urllib.parse.unquote(part.name): part for part in folder.path.iterdir()}


def copy_of(requirements: Sequence[str], binds: Sequence[Bind]) -> tuple[PythonCopy, Path]:
    """It is made once for each set of versions. Returns it, and its file."""
    packages = _required_by(requirements)
    notes = [file for one in packages for file in _files_of(one) if file.name == "METADATA"]
    marks = tuple(sorted(_placed(notes, binds)))
    key = xxhash.xxh3_64_hexdigest(repr((_this_build(), marks)).encode())
    entry = _cache.section("pythons") / key
    with _cache.locked(entry):
        if not entry.exists():
            about = f"Python {sys.version.split()[0]} and {len(marks)} packages, for runs to keep"
            with _cache.writing(entry, about) as folder:
                _pack(folder / _ARCHIVE, packages, binds)
                copy = PythonCopy(file_digest(folder / _ARCHIVE), _this_build(), marks)
                (folder / _DESCRIPTION).write_text(json.dumps(unstructure(copy)))
        described = json.loads((entry / _DESCRIPTION).read_text())
    return structure(described, PythonCopy), entry / _ARCHIVE


def _this_build() -> str:
    return f"{sys.version} on {' '.join(platform.libc_ver())}"


def _required_by(requirements: Iterable[str]) -> list[importlib.metadata.Distribution]:
    """Those that are installed, with all that they require."""
    from packaging.requirements import Requirement  # Restores do without it.

    found, seen, waiting = {}, set(), list(map(Requirement, requirements))
    while waiting:
        wanted = waiting.pop()
        for package in itertools.islice(importlib.metadata.distributions(name=wanted.name), 1):
            found[package.name] = package
            for extra in {"", *wanted.extras}:
                if (package.name, extra) not in seen:
                    seen.add((package.name, extra))
                    further = map(Requirement, package.requires or ())
                    waiting += [
                        one
                        for one in further
                        if not one.marker or one.marker.evaluate({"extra": extra})
                    ]
    return list(found.values())


def _files_of(package: importlib.metadata.Distribution) -> list[Path]:
    return [Path(str(package.locate_file(file))) for file in package.files or ()]


def _standard_library() -> Iterator[Path]:
    for folder, below, names in os.walk(sysconfig.get_path("stdlib")):
        below[:] = [name for name in below if not _NEVER_IMPORTED.fullmatch(name)]
        yield from (Path(folder, name) for name in names)


def _placed(files: Iterable[Path], binds: Sequence[Bind]) -> dict[tuple[str, str], Path]:
    """By role and path, those that a bind shows. The innermost counts."""
    inner_first = sorted(binds, key=lambda bind: len(bind.source.parts), reverse=True)
    placed = {}
    for file in files:
        path = file.parent.resolve() / file.name
        if bind := next((one for one in inner_first if path.is_relative_to(one.source)), None):
            placed[bind.role, str(path.relative_to(bind.source))] = path
    return placed


def _pack(
    archive: Path, packages: Sequence[importlib.metadata.Distribution], binds: Sequence[Bind]
) -> None:
    files = [Path(sys.executable).resolve(), *_standard_library()]
    files += [file for one in packages for file in _files_of(one) if file.suffix != ".pyc"]
    binaries = [file for file in files if re.search(r"\.so(\.|$)", file.name)]
    linked = subprocess.run(["ldd", files[0], *binaries], capture_output=True, text=True).stdout
    files += map(Path, set(re.findall(r"^\t(?:\S+ => )?(/.*) \(0x", linked, re.MULTILINE)))
    with tarfile.open(archive, "w", dereference=True) as packed:
        for (role, path), file in _placed(files, binds).items():
            if file.is_file():
                packed.add(file, f"{urllib.parse.quote(role, safe='')}/{path}")
