"""Write a manifest folder with a task for each MiniWoB++ page."""

from __future__ import annotations

import argparse
from pathlib import Path

from forkenv import InputError
from forkenv_miniwob.pages import page_names

_ENVIRONMENT = """\
[environment]
driver = "miniwob"

[task]
max_steps = 30

[[task.verify]]
type = "driver"
"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="a new or empty folder")


def run(arguments: argparse.Namespace) -> int:
    folder: Path = arguments.folder
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; name a new folder")
    (folder / "tasks").mkdir(parents=True)
    (folder / "env.toml").write_text(_ENVIRONMENT)
    for page in page_names():
        (folder / "tasks" / f"{page}.toml").write_text(f'[environment.options]\npage = "{page}"\n')
    print(f"wrote {len(page_names())} tasks to {folder}")
    return 0
