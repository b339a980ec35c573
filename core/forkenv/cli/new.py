"""Write an installable driver package in ./NAME, with a task and a test."""

from __future__ import annotations

import argparse
import re
import string
from importlib import resources
from pathlib import Path

from forkenv.plumbing.errors import InputError
from forkenv.plumbing.plugins import plugin_names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the driver's name, such as my-app")
    parser.add_argument("--kind", choices=("custom", "browser", "computer"), default="custom")


def run(arguments: argparse.Namespace) -> int:
    name, folder = arguments.name, Path(arguments.name)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*", name):
        raise InputError(
            f"{name!r} cannot name a package: use letters, digits and dashes, as in my-app"
        )
    if folder.exists() or folder.is_symlink():
        raise InputError(f"{folder.absolute()} already exists, and nothing is overwritten")
    if name in plugin_names("drivers"):
        raise InputError(f'a driver named "{name}" is already installed; choose another name')
    words = re.split("[_-]", name.lower())
    module = "_".join([*words, "driver"])
    names = {"name": name, "module": module, "cls": "".join(map(str.title, [*words, "driver"]))}
    sources = {
        "pyproject.toml": "pyproject.toml",
        f"{module}.py": f"{arguments.kind}/driver.py",
        "task.toml": f"{arguments.kind}/task.toml",
        f"test_{module}.py": "test.py",
    }
    folder.mkdir()
    for file, source in sources.items():
        template = resources.files("forkenv").joinpath(f"templates/{source}.in").read_text("utf-8")
        (folder / file).write_text(string.Template(template).substitute(names), encoding="utf-8")
    print(f"Wrote {', '.join(str(folder / file) for file in sources)}. Next:\n")
    print(f"  integrate check {folder / 'task.toml'}\n  pip install -e ./{folder}")
    return 0
