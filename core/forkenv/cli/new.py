"""Write an installable plugin package in ./NAME, with a task and a test."""

from __future__ import annotations

import argparse
import re
import string
from importlib import resources
from pathlib import Path

from forkenv.plumbing.errors import InputError
from forkenv.plumbing.plugins import plugin_names

_DRIVER_KINDS = ("custom", "browser", "computer")
_OTHER_KINDS = ("verifier", "intervention", "agent")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the plugin's name, such as my-app")
    parser.add_argument(
        "--kind",
        choices=(*_DRIVER_KINDS, *_OTHER_KINDS),
        default="custom",
        help="the first three are drivers (default: custom)",
    )


def run(arguments: argparse.Namespace) -> int:
    name, kind, folder = arguments.name, arguments.kind, Path(arguments.name)
    role = "driver" if kind in _DRIVER_KINDS else kind
    _check_name(name, role)
    words = [*re.split("[_-]", name.lower()), role]
    module = "_".join(words)
    names = {"name": name, "role": role, "module": module, "cls": "".join(map(str.title, words))}
    sources = {
        "pyproject.toml": "pyproject.toml",
        f"{module}.py": f"{kind}/{role}.py",
        "task.toml": f"{kind}/task.toml",
        f"test_{module}.py": "test.py" if role == "driver" else f"{kind}/test.py",
    }
    folder.mkdir()
    for file, source in sources.items():
        template = resources.files("forkenv").joinpath(f"templates/{source}.in").read_text("utf-8")
        (folder / file).write_text(string.Template(template).substitute(names), encoding="utf-8")
    first_try = "integrate check" if role == "driver" else "forkenv run"
    print(f"Wrote {', '.join(str(folder / file) for file in sources)}. Next:\n")
    print(f"  {first_try} {folder / 'task.toml'}\n  pip install -e ./{folder}")
    return 0


def _check_name(name: str, role: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise InputError(
            f"{name!r} cannot name a package: use letters, digits and dashes, as in my-app"
        )
    if Path(name).exists() or Path(name).is_symlink():
        raise InputError(f"{Path(name).absolute()} already exists, and nothing is overwritten")
    if name in plugin_names(f"{role}s"):
        raise InputError(f'the {role} "{name}" is already installed; choose another name')
