"""Sending Python code to where forkenv is not installed: a sandbox, a VM or another interpreter."""

from __future__ import annotations

import base64
import importlib.util
import json
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path

from forkenv import kit

# The filter keeps a file that an agent left in the working folder from being imported.
_LOADER = """\
import sys; sys.path[:] = filter(None, sys.path)
import base64, json, zlib
for _name, _source in json.loads(zlib.decompress(base64.b64decode("{modules}"))):
    _module = sys.modules.setdefault(_name, type(sys)(_name))
    exec(compile(_source, _name, "exec"), vars(_module))
"""


class GuestCode:
    """A program, named by its module, with the code that it imports beyond what the guest has.

    `uses` are the names that it imports from `forkenv.kit`, which must be among those that need
    only the standard library. `packages` go whole, and the guest must have their libraries.
    """

    def __init__(self, main: str, uses: Sequence[str] = (), packages: Sequence[str] = ()) -> None:
        homes = {name: getattr(kit, name).__module__ for name in uses}
        for name, home in homes.items():
            if not home.startswith("forkenv.guest."):
                raise ValueError(f"forkenv.kit.{name} needs forkenv itself, which a guest lacks")
        self._packages = packages
        self._sources = {home: _source_of(home) for home in homes.values()}
        if homes:
            imports = (f"from {home} import {name}\n" for name, home in homes.items())
            self._sources["forkenv.kit"] = "".join(imports)
        self._sources["__main__"] = _source_of(main)

    def write(self, folder: Path) -> None:
        """Make a folder that `python FOLDER` runs."""
        for name, source in self._sources.items():
            file = folder.joinpath(*name.split(".")).with_suffix(".py")
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(source, encoding="utf-8")
        for name in self._packages:
            compiled = shutil.ignore_patterns("__pycache__")
            shutil.copytree(_file_of(name).parent, folder / name, ignore=compiled)

    def as_text(self) -> str:
        """A program for `python -c`, for a guest that has no files of ours.

        It is compressed, which also keeps a `pkill -f WORD` in the guest from matching its source.
        """
        if self._packages:
            raise ValueError("packages need a folder; use write")
        packed = zlib.compress(json.dumps(list(self._sources.items())).encode())
        return _LOADER.format(modules=base64.b64encode(packed).decode())


def _file_of(module: str) -> Path:
    """The module is not imported, since it may need libraries that only the guest has."""
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(f"there is no module {module} to send to a guest", name=module)
    return Path(spec.origin)


def _source_of(module: str) -> str:
    return _file_of(module).read_text(encoding="utf-8")
