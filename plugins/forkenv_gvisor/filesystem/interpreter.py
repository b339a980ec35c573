"""This Python inside an image, whose own libraries may be of another distribution or age.

It runs through this computer's loader and C library, as a virtual environment in /.forkenv.
"""

from __future__ import annotations

import os
import re
import shlex
import site
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from forkenv import RequirementError
from forkenv_gvisor.filesystem.system import C_LIBRARY, Bind, prefix_binds

_PYTHON, _LIBRARIES, _PACKAGES = "/.forkenv/python", "/.forkenv/libraries", "/.forkenv/packages"
VENV = "/.forkenv/venv"
EXECUTABLE = f"{VENV}/bin/python"


def binds() -> list[Bind]:
    python = prefix_binds("Python", sys.base_prefix, _PYTHON)
    found = [
        *(one for one in python if one.role in ("Python/bin", "Python/lib", "Python/lib64")),
        Bind(C_LIBRARY, _mapped(r"libc\.so.*|libc-.*\.so|ld-musl.*").parent, _LIBRARIES),
    ]
    for index, folder in enumerate(_package_folders()):
        found.append(Bind(f"Python's packages {index + 1}", folder, f"{_PACKAGES}/{index}"))
    return found


def command() -> list[str]:
    loader = _mapped(r"ld-.*\.so.*").name
    search = f"{_PYTHON}/lib:{_LIBRARIES}"
    return [f"{_LIBRARIES}/{loader}", "--library-path", search, "--argv0", EXECUTABLE, _program()]


def write_environment(folder: Path, python: Sequence[str], targets: Iterable[str]) -> None:
    """Fill the folder that the sandbox sees as `VENV`. `python` is a result of `command`."""
    home, version = os.path.split(python[-1])
    packages = [target for target in targets if target.startswith(f"{_PACKAGES}/")]
    files = {
        "pyvenv.cfg": f"home = {home}\n",
        "bin/python": f'#!/bin/sh\nexec {shlex.join(python)} "$@"\n',
        f"lib/{version}/site-packages/outside.pth": "".join(
            f"import site; site.addsitedir({path!r})\n" for path in packages
        ),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755)


def _program() -> str:
    real = Path(sys.executable).resolve()
    base = Path(sys.base_prefix).resolve()
    name = f"python{sys.version_info.major}.{sys.version_info.minor}"
    if not real.is_relative_to(base) or real.name != name:  # As in an environment made with copies.
        real = base / "bin" / name
    return f"{_PYTHON}/{real.relative_to(base)}"


def _package_folders() -> list[Path]:
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders if folder in sys.path]


def _mapped(name: str) -> Path:
    for line in Path("/proc/self/maps").read_text().splitlines():
        path = Path(line[line.find("/") :].removesuffix(" (deleted)"))
        if re.fullmatch(name, path.name):
            return path
    raise RequirementError("an image needs a Python that is linked dynamically, and this is not")
