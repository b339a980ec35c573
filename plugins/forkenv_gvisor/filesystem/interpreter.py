"""This Python inside an image, whose own libraries may be of another distribution or age.

It runs through this computer's loader and C library, as a virtual environment in /.forkenv.
"""

from __future__ import annotations

import os
import re
import shlex
import site
import sys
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


def write_environment(folder: Path) -> None:
    """Fill the folder that the sandbox sees as `VENV`."""
    version = f"python{sys.version_info.major}.{sys.version_info.minor}"
    packages = [f"{_PACKAGES}/{index}" for index in range(len(_package_folders()))]
    files = {
        "pyvenv.cfg": f"home = {os.path.dirname(_program())}\n",
        "bin/python": f'#!/bin/sh\nexec {shlex.join(command())} "$@"\n',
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
    if not real.is_relative_to(base):  # A virtual environment that was made with copies.
        real = base / "bin" / f"python{sys.version_info.major}.{sys.version_info.minor}"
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
